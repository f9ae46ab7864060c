// The kernels that calibrate a device. Sizes are drawn at random over what
// models have, which shows more of each model's constants than a grid of as
// many would.

#include "prof/Cost/Calibration.h"

#include <cmath>
#include <numeric>
#include <random>

namespace mlir::prof {

namespace {

using Sizes = std::vector<int64_t>;

struct Tensor {
  std::string getType() const {
    std::string text = "tensor<";
    for (int64_t size : sizes)
      text += std::to_string(size) + "x";
    return text + element + ">";
  }

  std::string name;
  Sizes sizes;
  std::string element;
};

/// Writes one function of independent kernels.
class ProbeWriter {
public:
  /// No tensor has many more than `mostElements`, and no matmul `mostFlops`.
  ProbeWriter(bool isGpu, double mostElements, double mostFlops, unsigned seed)
      : isGpu(isGpu), mostElements(mostElements), mostFlops(mostFlops),
        random(seed) {}

  void addMatmul();
  void addConv();
  void addAttention();
  void addGroupedMatmul();
  void addMap();
  void addRandomBits();
  void addCopy();
  void addReduce();
  void addPairwiseReduce();
  void addPooling();
  void addNorm();
  void addGather();
  void addScatter();
  void addScan();
  void addSort();
  std::string finish() const;

private:
  // The standard distributions differ between libraries; the engine does not.
  double drawShare() { return static_cast<double>(random() % 10000) / 10000; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }
  /// Evenly on a logarithmic scale, and of the form that models' sizes have.
  int64_t drawSize(double least, double most);
  /// Rows and their length.
  Sizes drawMatrix(double mostLength = 16384, double scale = 1);
  std::string drawElement() {
    return isGpu ? pick({"bf16", "bf16", "f32"}) : "f32";
  }

  Tensor addArgument(const Sizes &sizes, const std::string &element);
  Tensor add(const std::string &op, const std::vector<Tensor> &operands,
             const Sizes &sizes, const std::string &attributes = "",
             const std::string &regions = "");
  Tensor add(const std::string &op, const std::vector<Tensor> &operands) {
    return add(op, operands, operands[0].sizes);
  }
  Tensor addSplat(const Sizes &sizes, const std::string &element, int value);
  Tensor addZero(const std::string &element) {
    return addSplat({}, element, 0);
  }
  Tensor reduce(const Tensor &matrix, int dim, const std::string &op = "add");
  Tensor spread(const Tensor &vector, int dim, const Sizes &sizes);

  bool isGpu;
  double mostElements, mostFlops;
  std::mt19937 random;
  std::vector<Tensor> arguments, results;
  std::string body;
  int values = 0;
};

} // namespace

static std::string list(const Sizes &sizes) {
  std::string text;
  for (int64_t size : sizes)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return text;
}

static std::string array(const Sizes &sizes) {
  return "array<i64: " + list(sizes) + ">";
}

static std::string list(const std::vector<Tensor> &tensors, bool names,
                        bool types) {
  std::string text;
  for (const Tensor &tensor : tensors)
    text += (text.empty() ? "" : ", ") + (names ? tensor.name : "") +
            (names && types ? ": " : "") + (types ? tensor.getType() : "");
  return text;
}

/// A region that applies `op` to two scalars, or with "compare" compares them.
static std::string makeRegion(const std::string &op, const std::string &element,
                              const std::string &direction = "") {
  std::string scalar = "tensor<" + element + ">",
              result = direction.empty() ? scalar : "tensor<i1>";
  return "{^bb0(%a: " + scalar + ", %b: " + scalar + "): %c = stablehlo." + op +
         " " + (direction.empty() ? "" : direction + ", ") + "%a, %b : (" +
         scalar + ", " + scalar + ") -> " + result +
         "\n stablehlo.return %c : " + result + "}";
}

int64_t ProbeWriter::drawSize(double least, double most) {
  double size = least * std::pow(std::max(most / least, 1.0), drawShare());
  double step = std::max(std::exp2(std::floor(std::log2(size)) - 1), 1.0);
  return std::llround(std::round(size / step) * step);
}

Sizes ProbeWriter::drawMatrix(double mostLength, double scale) {
  double most = mostElements * scale;
  int64_t elements = drawSize(most / 512, most),
          length =
              drawSize(16, std::min(mostLength, static_cast<double>(elements)));
  return {std::max<int64_t>(elements / length, 2), length};
}

Tensor ProbeWriter::addArgument(const Sizes &sizes,
                                const std::string &element) {
  return arguments.emplace_back(
      Tensor{"%v" + std::to_string(values++), sizes, element});
}

Tensor ProbeWriter::add(const std::string &op,
                        const std::vector<Tensor> &operands, const Sizes &sizes,
                        const std::string &attributes,
                        const std::string &regions) {
  Tensor result{"%v" + std::to_string(values++), sizes, operands[0].element};
  body += result.name + " = \"" +
          (op.starts_with("chlo.") ? op : "stablehlo." + op) + "\"(" +
          list(operands, true, false) + ") " +
          (regions.empty() ? "" : "(" + regions + ") ") + "{" + attributes +
          "} : (" + list(operands, false, true) + ") -> " + result.getType() +
          "\n";
  return result;
}

Tensor ProbeWriter::addSplat(const Sizes &sizes, const std::string &element,
                             int value) {
  Tensor splat{"%v" + std::to_string(values++), sizes, element};
  body += splat.name + " = stablehlo.constant dense<" + std::to_string(value) +
          (element == "i32" ? "" : ".0") + "> : " + splat.getType() + "\n";
  return splat;
}

Tensor ProbeWriter::reduce(const Tensor &matrix, int dim,
                           const std::string &op) {
  return add("reduce", {matrix, addZero(matrix.element)},
             {matrix.sizes[1 - dim]}, "dimensions = " + array({dim}),
             makeRegion(op, matrix.element));
}

Tensor ProbeWriter::spread(const Tensor &vector, int dim, const Sizes &sizes) {
  return add("broadcast_in_dim", {vector}, sizes,
             "broadcast_dimensions = " + array({dim}));
}

void ProbeWriter::addMatmul() {
  int64_t batch = 0, m = 0, n = 0, k = 0;
  do {
    bool isBatched = random() % 4 == 0;
    batch = isBatched ? drawSize(4, 256) : 1;
    m = drawSize(isBatched ? 32 : 2, isBatched ? 2048 : 32768);
    n = drawSize(32, isBatched ? 2048 : 32768);
    k = drawSize(32, isBatched ? 2048 : 32768);
  } while (2 * static_cast<double>(batch * m * n * k) > mostFlops ||
           static_cast<double>(batch * std::max({m * k, k * n, m * n})) >
               mostElements);
  // The three layouts of a layer: forward, and the two gradients.
  std::string element = drawElement();
  auto [lhsDepth, rhsDepth] =
      pick<std::pair<int, int>>({{2, 1}, {2, 2}, {1, 1}});
  results.push_back(
      add("dot_general",
          {addArgument(lhsDepth == 2 ? Sizes{batch, m, k} : Sizes{batch, k, m},
                       element),
           addArgument(rhsDepth == 1 ? Sizes{batch, k, n} : Sizes{batch, n, k},
                       element)},
          {batch, m, n},
          "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = "
          "[0], rhs_batching_dimensions = [0], "
          "lhs_contracting_dimensions = [" +
              list({lhsDepth}) + "], rhs_contracting_dimensions = [" +
              list({rhsDepth}) + "]>"));
  // A residual's sum, or an optimizer's update.
  if (Tensor &product = results.back(); random() % 4 == 0)
    product = add("subtract", {addArgument(product.sizes, element), product});
}

void ProbeWriter::addConv() {
  int64_t batch = 0, side = 0, inputs = 0, outputs = 0, taps = 0, stride = 0;
  do {
    batch = drawSize(2, isGpu ? 256 : 32);
    side = pick({7, 14, 28, 56, 112});
    inputs = random() % 10 == 0 ? 3 : drawSize(32, 2048);
    outputs = drawSize(32, 2048);
    taps = inputs == 3 ? 7 : pick({1, 3, 3, 5});
    stride = inputs == 3 ? 2 : pick({1, 1, 1, 2});
  } while (
      2 * static_cast<double>(batch * side * side * inputs * outputs * taps *
                              taps) >
          mostFlops ||
      static_cast<double>(std::max(
          {batch * side * side * std::max(inputs * stride * stride, outputs),
           inputs * outputs * taps * taps})) > mostElements);
  std::string element = drawElement();
  Sizes image{batch, side * stride, side * stride, inputs},
      filter{taps, taps, inputs, outputs}, result{batch, side, side, outputs};
  auto convolve = [&](const Sizes &lhs, const Sizes &rhs, const Sizes &sizes,
                      const std::string &layout, const std::string &dilated,
                      int64_t low, int64_t high) {
    results.push_back(
        add("convolution",
            {addArgument(lhs, element), addArgument(rhs, element)}, sizes,
            "dimension_numbers = #stablehlo.conv<" + layout + ">, " + dilated +
                " = " + array({stride, stride}) + ", padding = dense<[[" +
                list({low, high}) + "], [" + list({low, high}) +
                "]]> : tensor<2x2xi64>" +
                (dilated == "lhs_dilation"
                     ? ", window_reversal = array<i1: true, true>"
                     : "")));
  };
  int64_t low = taps / 2, high = taps - stride - low;
  // Forward, or the gradient of the weights or of the image.
  if (auto direction = random() % 3; direction == 0)
    convolve(image, filter, result, "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]",
             "window_strides", low, low);
  else if (direction == 1)
    convolve(image, result, filter, "[f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f]",
             "rhs_dilation", low, high);
  else
    convolve(result, filter, image, "[b, 0, 1, f]x[0, 1, o, i]->[b, 0, 1, f]",
             "lhs_dilation", low, low + stride - 1);
}

void ProbeWriter::addAttention() {
  int64_t batch = 0, queries = 0, keys = 0, heads = 0, kvHeads = 0, depth = 0;
  do {
    bool isDecoding = random() % 3 == 0;
    batch = drawSize(1, isDecoding ? 128 : 16);
    keys = drawSize(128, 16384);
    queries = isDecoding ? 1 : keys;
    kvHeads = drawSize(1, 32);
    heads = kvHeads * pick({1, 4, 8});
    depth = pick({64, 128});
  } while (4 * static_cast<double>(batch * heads * queries * keys * depth) >
               mostFlops ||
           static_cast<double>(
               batch * std::max(heads * queries, kvHeads * keys) * depth) >
               mostElements);
  Tensor q = addArgument({batch, heads, queries, depth}, "bf16"),
         k = addArgument({batch, kvHeads, keys, depth}, "bf16"),
         v = addArgument(k.sizes, "bf16");
  Tensor result{"%v" + std::to_string(values++), q.sizes, "bf16"};
  body +=
      result.name + " = prof.attention(" + list({q, k, v}, true, false) +
      ") {" + (queries > 1 && random() % 3 != 0 ? "causal, " : "") +
      R"(roles = ["q", "k", "v", "o"], scale = 0.1 : f64, dropout = 0.0 : f64, window = 0} : ()" +
      list({q, k, v}, false, true) + ") -> " + result.getType() + "\n";
  results.push_back(result);
}

void ProbeWriter::addGroupedMatmul() {
  int64_t groups = 0, rows = 0, n = 0, k = 0;
  do {
    groups = drawSize(4, 128);
    rows = groups * drawSize(1, 2048);
    n = drawSize(256, 8192);
    k = drawSize(256, 8192);
  } while (2 * static_cast<double>(rows * n * k) > mostFlops ||
           static_cast<double>(std::max({groups * n * k, rows * n, rows * k})) >
               mostElements);
  std::string element = isGpu ? "bf16" : "f32";
  // Even, or falling so that the last groups are nearly empty.
  Sizes sizes(groups, rows / groups);
  if (random() % 2 == 0)
    for (int64_t i = 0; i < groups; ++i)
      sizes[i] = sizes[i] * (2 * (groups - i) - 1) / groups;
  results.push_back(
      add("chlo.ragged_dot",
          {addArgument({rows, k}, element),
           addArgument({groups, k, n}, element), addArgument({groups}, "i32")},
          {rows, n},
          "prof.group_sizes = " + array(sizes) +
              ", ragged_dot_dimension_numbers = "
              "#chlo.ragged_dot<lhs_contracting_dimensions = [1], "
              "rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], "
              "rhs_group_dimensions = [0]>"));
}

void ProbeWriter::addMap() {
  Sizes sizes = drawMatrix();
  Tensor first = addArgument(sizes, drawElement()), value = first;
  for (int64_t inputs = pick({0, 0, 1, 1, 2, 3}); inputs > 0; --inputs)
    value = add("add", {value, addArgument(sizes, first.element)});
  for (int64_t cheap = drawSize(1, 16); cheap > 0; --cheap)
    value = add(pick({"multiply", "add"}), {value, first});
  // A maximum takes a CPU several instructions, and a formula seldom has two.
  if (random() % 4 == 0)
    value = add("maximum", {value, first});
  for (int slow = pick({0, 0, 0, 1, 2}); slow > 0; --slow)
    value = random() % 3 == 0 ? add("divide", {value, first})
                              : add(pick({"tanh", "exponential"}), {value});
  results.push_back(value);
}

/// Rounds of Threefry, which draws dropout's masks and noise.
void ProbeWriter::addRandomBits() {
  Sizes sizes = drawMatrix(16384, 0.25);
  Tensor x = addArgument(sizes, "i32"), y = addArgument(sizes, "i32");
  auto addBits = [&](int count) { return addSplat(sizes, "i32", count); };
  for (int64_t rounds = drawSize(4, 20); rounds > 0; --rounds) {
    int bits = pick({13, 15, 26, 6});
    x = add("add", {x, y});
    Tensor high = add("shift_left", {y, addBits(bits)}),
           low = add("shift_right_logical", {y, addBits(32 - bits)});
    y = add("xor", {x, add("or", {high, low})});
  }
  results.push_back(y);
}

void ProbeWriter::addCopy() {
  Sizes sizes = drawMatrix();
  if (random() % 2 == 0) {
    results.push_back(add("transpose", {addArgument(sizes, drawElement())},
                          {sizes[1], sizes[0]},
                          "permutation = " + array({1, 0})));
    return;
  }
  int64_t run = pick({2, 4, 8}), rows = sizes[0] * sizes[1] / 32;
  results.push_back(
      add("slice", {addArgument({rows, 32}, drawElement())}, {rows, run},
          "start_indices = " + array({0, 0}) + ", limit_indices = " +
              array({rows, run}) + ", strides = " + array({1, 1})));
}

void ProbeWriter::addReduce() {
  Tensor matrix = addArgument(
      drawMatrix(random() % 4 == 0 ? mostElements : 16384), drawElement());
  if (random() % 2 == 0)
    matrix =
        add("multiply", {matrix, addArgument(matrix.sizes, matrix.element)});
  results.push_back(reduce(matrix, pick({0, 1})));
}

/// Distances or per-example norms, which only arithmetic bounds.
void ProbeWriter::addPairwiseReduce() {
  Sizes sizes = drawMatrix();
  std::string element = drawElement();
  Tensor down = spread(addArgument({sizes[0]}, element), 0, sizes),
         across = spread(addArgument({sizes[1]}, element), 1, sizes),
         pairs = add(pick({"multiply", "subtract"}), {down, across});
  results.push_back(reduce(add("multiply", {pairs, pairs}), pick({0, 1})));
}

void ProbeWriter::addPooling() {
  Sizes matrix = drawMatrix(256);
  int64_t side = pick({6, 13, 27}),
          batch = std::max<int64_t>(matrix[0] / (4 * side * side), 1);
  Tensor image = addArgument({batch, 2 * side + 1, 2 * side + 1, matrix[1]},
                             drawElement());
  results.push_back(add("reduce_window", {image, addZero(image.element)},
                        {batch, side, side, matrix[1]},
                        "window_dimensions = " + array({1, 3, 3, 1}) +
                            ", window_strides = " + array({1, 2, 2, 1}),
                        makeRegion("maximum", image.element)));
}

void ProbeWriter::addNorm() {
  Sizes sizes = drawMatrix();
  Tensor x = addArgument(sizes, drawElement());
  auto combine = [&](const char *op, const Tensor &matrix,
                     const Tensor &ofRows) {
    return add(op, {matrix, spread(ofRows, 0, sizes)});
  };
  // A softmax, an RMS norm, or a norm's gradient.
  if (auto kind = random() % 3; kind == 0) {
    Tensor powers =
        add("exponential", {combine("subtract", x, reduce(x, 1, "maximum"))});
    results.push_back(combine("divide", powers, reduce(powers, 1)));
  } else if (kind == 1) {
    results.push_back(combine(
        "multiply", x, add("rsqrt", {reduce(add("multiply", {x, x}), 1)})));
  } else {
    Tensor gradient = addArgument(sizes, x.element),
           product = add("multiply", {x, gradient});
    results.push_back(add(
        "subtract", {gradient, combine("multiply", x, reduce(product, 1))}));
    if (random() % 2 == 0)
      results.push_back(reduce(product, 0));
  }
}

void ProbeWriter::addGather() {
  int64_t length = pick({1, 8, 128, 1024}),
          rows = drawSize(mostElements / 256, mostElements / 4) / length + 2;
  results.push_back(
      add("gather",
          {addArgument({2 * rows, length}, drawElement()),
           addArgument({rows, 1}, "i32")},
          {rows, length},
          "dimension_numbers = #stablehlo.gather<offset_dims = [1], "
          "collapsed_slice_dims = [0], "
          "start_index_map = [0], index_vector_dim = 1>, slice_sizes = " +
              array({1, length})));
}

void ProbeWriter::addScatter() {
  int64_t length = pick({1, 8, 128, 1024}),
          rows = drawSize(mostElements / 1024, mostElements / 16) / length + 2;
  Tensor table = addArgument({rows * pick({1, 8}), length}, drawElement());
  results.push_back(
      add("scatter",
          {table, addArgument({rows, 1}, "i32"),
           addArgument({rows, length}, table.element)},
          table.sizes,
          "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = "
          "[1], "
          "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "
          "index_vector_dim = 1>",
          makeRegion("add", table.element)));
}

void ProbeWriter::addScan() {
  Tensor matrix = addArgument(drawMatrix(1 << 20, 0.25), "f32");
  results.push_back(add("reduce_window", {matrix, addZero("f32")}, matrix.sizes,
                        "window_dimensions = " + array({1, matrix.sizes[1]}) +
                            ", padding = dense<[[0, 0], [" +
                            list({matrix.sizes[1] - 1, 0}) +
                            "]]> : tensor<2x2xi64>",
                        makeRegion("add", "f32")));
}

void ProbeWriter::addSort() {
  Tensor matrix = addArgument(drawMatrix(1 << 20, 1.0 / 32), "f32");
  results.push_back(add("sort", {matrix}, matrix.sizes, "dimension = 1",
                        makeRegion("compare", "f32", "LT")));
}

std::string ProbeWriter::finish() const {
  return "func.func @main(" + list(arguments, true, true) + ") -> (" +
         list(results, false, true) + ") {\n" + body + "return " +
         list(results, true, false) + " : " + list(results, false, true) +
         "\n}\n";
}

/// `share` scales the count of each kind.
static std::string makeModule(ProbeWriter writer, double share) {
  for (auto [add, count] : {std::pair(&ProbeWriter::addMatmul, 160),
                            {&ProbeWriter::addConv, 100},
                            {&ProbeWriter::addAttention, 36},
                            {&ProbeWriter::addGroupedMatmul, 16},
                            {&ProbeWriter::addMap, 70},
                            {&ProbeWriter::addRandomBits, 12},
                            {&ProbeWriter::addCopy, 16},
                            {&ProbeWriter::addReduce, 36},
                            {&ProbeWriter::addPairwiseReduce, 12},
                            {&ProbeWriter::addPooling, 8},
                            {&ProbeWriter::addNorm, 30},
                            {&ProbeWriter::addGather, 12},
                            {&ProbeWriter::addScatter, 12},
                            {&ProbeWriter::addScan, 8},
                            {&ProbeWriter::addSort, 10}})
    for (int i = 0; i < count * share; ++i)
      (writer.*add)();
  return writer.finish();
}

ProbeModules makeProbeModules(bool isGpu, unsigned round) {
  return {makeModule({isGpu, isGpu ? 0x1p28 : 0x1p25, isGpu ? 4e12 : 8e9,
                      2 * round + 1},
                     0.5),
          makeModule({isGpu, 0x1p20, isGpu ? 1e10 : 1e9, 2 * round + 2}, 0.25)};
}

} // namespace mlir::prof
