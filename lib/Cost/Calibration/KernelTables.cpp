// Tables of kernels' times, in the forms that their publishers use. Each form
// says what its harness timed: which kernels, whose, and with what timer.

#include "../CsvTable.h"
#include "Routing.h"
#include "prof/Cost/Calibration.h"
#include "prof/Cost/Peaks.h"
#include "prof/Support/Error.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <numeric>

namespace mlir::prof {

using SampleTable = std::vector<KernelSample>;

static int64_t toCount(double value) {
  if (!(value < 1e18))
    throw Error("the kernel is too large");
  return std::llround(value);
}

static int64_t multiply(std::initializer_list<int64_t> sizes) {
  double product = 1;
  for (int64_t size : sizes)
    product *= static_cast<double>(size);
  return toCount(product);
}

static std::string join(std::initializer_list<int64_t> sizes) {
  std::string text;
  for (int64_t size : sizes)
    text += std::to_string(size) + " ";
  return text;
}

/// A benchmark runs a kernel again and again, so a small one finds its tensors
/// in the cache.
static KernelKey makeKey(KernelKind kind, const std::string &type, double flops,
                         int64_t read, int64_t written) {
  int64_t size = MatmulShape::getTypeBytes(type),
          bytes = multiply({read + written, size});
  return {.kind = kind,
          .operandType = type,
          .flops = toCount(flops),
          .bytes = bytes,
          .shape = {Traffic::ofLoneKernel(bytes, written * size),
                    {.elementBytes = size}}};
}

namespace {
/// What a generated kernel does for each of its elements.
struct PerElement {
  int64_t reads, operations, slowOperations = 0;
};
} // namespace

static KernelKey makeMap(const std::string &type, int64_t elements,
                         PerElement each) {
  KernelKey key = makeKey(KernelKind::Elementwise, type, 0,
                          each.reads * elements, elements);
  key.shape.loops.operations = multiply({elements, each.operations});
  key.shape.loops.slowOperations = elements * each.slowOperations;
  return key;
}

static KernelKey makeRows(KernelKind kind, const std::string &type,
                          int64_t rows, int64_t length, PerElement each) {
  KernelKey key = makeMap(type, multiply({rows, length}), each);
  key.kind = kind;
  key.shape.loops.rows = rows;
  key.shape.loops.length = length;
  return key;
}

static KernelKey makeNorm(const std::string &type, int64_t rows, int64_t length,
                          bool isCentred, bool backward) {
  KernelKey key =
      makeRows(KernelKind::Norm, type, rows, length,
               {backward ? 2 : 1, (backward ? 9 : 4) + (isCentred ? 3 : 0)});
  key.shape.loops.rowSums = isCentred ? 2 : 1;
  key.shape.loops.columnSums = backward ? key.shape.loops.rowSums : 0;
  return key;
}

static KernelSample makeMatmul(const MatmulShape &shape, double timeUs,
                               const std::string &kernelSet = "") {
  if (!shape.isValid())
    throw Error("the matmul is too large");
  return {{KernelKey::ofMatmul(shape)},
          timeUs,
          join({shape.n, shape.k}),
          kernelSet};
}

static std::string getGpu(const CsvRow &row) {
  for (const char *column : {"gpu", "gpu_name", "device"})
    if (row.has(column))
      return row.getText(column);
  return "";
}

static void readMatmul(const CsvRow &row, SampleTable &samples) {
  samples.push_back(makeMatmul(row.getMatmul(), row.getNumber("time_us")));
}

static void readAttention(const CsvRow &row, SampleTable &samples) {
  AttentionShape shape{row.getSize("batch"),
                       row.getSize("heads"),
                       row.getSize("kv_heads", row.getText("heads")),
                       row.getSize("q_len"),
                       row.getSize("kv_len"),
                       row.getSize("head_dim"),
                       row.getSize("head_dim_v", row.getText("head_dim"))};
  int64_t window = row.getCount("window");
  // The queries are the last tokens, so a lone one sees every key.
  shape.causal = row.getFlag("causal") && shape.queries > 1;
  shape.windowed = window > 0;
  shape.pairs =
      AttentionShape::countPairs(shape.queries, shape.keys, shape.causal,
                                 shape.keys - shape.queries, window);
  std::string type = row.getType("dtype"),
              group = join({shape.heads, shape.kvHeads, shape.headDim});
  int64_t depth = shape.headDim + shape.valueDim,
          ofQueries =
              multiply({shape.batch, shape.queries, shape.heads, depth}),
          ofKeys = multiply({shape.batch, shape.keys, shape.kvHeads, depth}),
          result = ofQueries / depth * shape.valueDim;
  auto add = [&](const char *column, int64_t read, int64_t written) {
    KernelKey key =
        makeKey(KernelKind::Attention, type, shape.getFlops(), read, written);
    key.shape.attention = shape;
    samples.push_back({{key}, row.getNumber(column), group});
  };
  add("fwd_us", ofQueries - result + ofKeys, result);
  // A server also writes the new tokens' keys and values to its cache.
  if (row.getText("phase", "train") != "train")
    samples.back().others.push_back(
        makeMap(type, ofKeys / shape.keys * shape.queries, {1, 0}));

  // Deterministic gradients take a slower kernel than the default one.
  shape.backward = true;
  if (row.has("bwd_us") && !row.getText("bwd_us").empty() &&
      !row.getText("kernel", "-").ends_with("deterministic"))
    add("bwd_us", ofQueries + result + ofKeys, ofQueries - result + ofKeys);
}

static double readExponent(const std::string &distribution) {
  constexpr std::string_view kPrefix = "power_law_";
  double exponent = 0;
  if (distribution.starts_with(kPrefix))
    std::from_chars(distribution.data() + kPrefix.size(),
                    distribution.data() + distribution.size(), exponent);
  if (distribution != "balanced" &&
      !(exponent > 0 && exponent < 10 && exponent != 1))
    throw Error("distribution is '" + distribution +
                "', and must be balanced or such as power_law_1.2");
  return exponent;
}

/// A layer of experts on its busiest rank. vLLM's kernels run the activation
/// and the sum over all routed rows, even those of other ranks' experts. On
/// Blackwell it takes TensorRT-LLM's, which go over the rank's own rows, or
/// each token once.
static void readExperts(const CsvRow &row, SampleTable &samples) {
  int64_t tokens = row.getSize("num_tokens"), chosen = row.getSize("topk"),
          hidden = row.getSize("hidden_size"),
          experts = row.getSize("num_experts"),
          rows = multiply({tokens, chosen}),
          inner = std::max<int64_t>(
              row.getSize("inter_size") / row.getSize("moe_tp_size", "1"), 1),
          matrices = row.getFlag("gated") ? 2 : 1;
  if (experts > 1 << 16)
    throw Error("num_experts is above 65536");
  std::vector<int64_t> sizes = getTypicalGroupSizes(
      tokens, chosen, experts, row.getSize("moe_ep_size", "1"),
      readExponent(row.getText("distribution")));
  if (DeviceDescription::Pointer chip =
          DeviceDescription::findSameChip(getGpu(row));
      chip && chip->figures.computeCapability >= 100) {
    rows = std::max<int64_t>(
        std::accumulate(sizes.begin(), sizes.end(), int64_t{0}), tokens);
    chosen = (rows + tokens - 1) / tokens;
  }
  std::string type = row.getType("dtype", "bf16");
  KernelSample &sample = samples.emplace_back(
      KernelSample{{},
                   row.getNumber("time_us"),
                   join({hidden, row.getSize("inter_size"), experts})});
  for (auto [n, k] : {std::pair(matrices * inner, hidden), {hidden, inner}}) {
    GroupedShape shape = GroupedShape::of(rows, n, k, sizes);
    sample.kernels.push_back(makeKey(
        KernelKind::GroupedMatmul, type, shape.getFlops(),
        toCount(shape.getReadElements()), toCount(shape.getWrittenElements())));
    sample.kernels.back().shape.groups = shape;
  }
  KernelKey sum = makeKey(KernelKind::Reduce, type, 0,
                          multiply({tokens, chosen, hidden}), tokens * hidden);
  sum.shape.loops = {.operations = tokens * chosen * hidden,
                     .rows = tokens * hidden,
                     .length = chosen,
                     .elementBytes = sum.shape.loops.elementBytes,
                     .isStrided = true};
  sample.others = {
      makeMap(type, multiply({rows, inner}), {matrices, 2 + matrices, 2}), sum};
}

static void readNorm(const CsvRow &row, SampleTable &samples) {
  if (row.has("success") && !row.getFlag("success"))
    return;
  std::string norm = row.getText("norm_type"),
              backend = row.getText("backend", "torch_compile");
  if (norm != "rms_norm" && norm != "layer_norm")
    throw Error("norm_type is '" + norm +
                "', and must be rms_norm or layer_norm");
  if (backend.find_first_of("/:") != std::string::npos)
    throw Error("backend is '" + backend + "', and must be a plain name");
  int64_t length = row.getSize("c");
  for (bool backward : {false, true})
    if (const char *column = backward ? "bwd_time_ms" : "fwd_time_ms";
        row.has(column))
      samples.push_back({{makeNorm(row.getType("data_type"), row.getSize("n"),
                                   length, norm == "layer_norm", backward)},
                         1e3 * row.getNumber(column),
                         join({row.getSize("n"), length}),
                         backend == "torch_compile" ? "" : backend});
}

/// A Llama layer in f16 on Sarathi-Serve's kernels, timed by a profiler while
/// the layer keeps the GPU busy.
static void readLayer(const CsvRow &row, SampleTable &samples) {
  const std::string type = "f16", kernelSet = "sarathi";
  int64_t tokens = row.getSize("num_tokens"), hidden = row.getSize("n_embd"),
          ranks = row.getSize("num_tensor_parallel_workers"),
          headDim = hidden / row.getSize("n_head"),
          ofQueries = multiply({row.getSize("n_head") / ranks, headDim}),
          ofKeys =
              multiply({std::max<int64_t>(row.getSize("n_kv_head") / ranks, 1),
                        headDim}),
          inner = row.getSize("n_expanded_embd") / ranks,
          matrices = row.getFlag("use_gated_mlp") ? 2 : 1;
  for (auto [column, n, k] :
       {std::tuple("attn_pre_proj_ms", ofQueries + 2 * ofKeys, hidden),
        {"attn_post_proj_ms", hidden, ofQueries},
        {"mlp_up_proj_ms", matrices * inner, hidden},
        {"mlp_down_proj_ms", hidden, inner}})
    samples.push_back(makeMatmul({type, 1, tokens, n, k},
                                 1e3 * row.getNumber(column), kernelSet));

  auto add = [&](const char *column, const KernelKey &key) {
    samples.push_back(
        {{key}, 1e3 * row.getNumber(column), join({hidden, ranks}), kernelSet});
  };
  add("emb_ms", makeRows(KernelKind::Gather, type, tokens, hidden, {1, 0}));
  for (const char *column :
       {"input_layernorm_ms", "post_attention_layernorm_ms"})
    add(column, makeNorm(type, tokens, hidden, /*isCentred=*/false,
                         /*backward=*/false));
  add("attn_rope_ms",
      makeMap(type, multiply({tokens, ofQueries + ofKeys}), {1, 3}));
  add("mlp_act_ms",
      makeMap(type, multiply({tokens, inner}), {matrices, 2 + matrices, 2}));
  add("add_ms", makeMap(type, multiply({tokens, hidden}), {2, 1}));
}

/// PyTorch's ops in f32, each between two CUDA events.
static void readTorchOp(const CsvRow &row, SampleTable &samples) {
  // The events also time the launch. This is where the times of elementwise ops
  // meet zero bytes, less a kernel's own launch.
  constexpr double kEventsUs = 16;
  double timeUs = 1e3 * row.getNumber("latency") - kEventsUs;
  if (timeUs <= 0)
    throw Error("the latency is below the 16 us that CUDA events add");
  std::string op = row.getText("opname");
  int64_t rows = row.getSize("b");
  if (op == "bmm" || op == "linear") {
    samples.push_back(makeMatmul(
        {"f32", rows, row.getSize("m"), row.getSize("n"), row.getSize("k")},
        timeUs));
    return;
  }
  int64_t length = row.getSize("h");
  if (op == "ln" || op == "softmax") {
    KernelKey key =
        makeNorm("f32", rows, length, /*isCentred=*/true, /*backward=*/false);
    if (op == "softmax")
      key.shape.loops.slowOperations = 2 * rows * length;
    samples.push_back({{key}, timeUs, join({length}), "pytorch"});
    return;
  }
  // With a "u", the second operand is a scalar.
  static const std::map<std::string, PerElement> kMaps{
      {"add", {2, 1}},     {"mul", {2, 1}},     {"div", {2, 0, 1}},
      {"pow", {2, 0, 1}},  {"addu", {1, 1}},    {"mulu", {1, 1}},
      {"divu", {1, 0, 1}}, {"powu", {1, 0, 1}}, {"relu", {1, 1}},
      {"gelu", {1, 4, 1}}, {"tanh", {1, 0, 1}}};
  if (!kMaps.contains(op))
    throw Error("the op '" + op + "' is unknown");
  samples.push_back({{makeMap("f32", multiply({rows, length}), kMaps.at(op))},
                     timeUs,
                     join({length})});
}

namespace {
struct TableForm {
  /// A column that only this form has, and all that it may have.
  const char *mark, *columns;
  /// Null for a table of something other than kernels.
  void (*read)(const CsvRow &, SampleTable &);
};
} // namespace

static constexpr std::array<TableForm, 8> kForms{
    {{"lhs_type",
      "source, gpu, lhs_type, rhs_type, result_type, batch, m, n, k, time_us",
      readMatmul},
     {"q_len",
      "source, gpu, kernel, phase, dtype, causal, batch, q_len, kv_len, heads, "
      "kv_heads, head_dim, head_dim_v, window, fwd_us, bwd_us",
      readAttention},
     {"num_experts",
      "source, gpu, dtype, num_tokens, hidden_size, inter_size, topk, "
      "num_experts, moe_tp_size, moe_ep_size, distribution, gated, time_us",
      readExperts},
     {"norm_type",
      "gpu_name, config_name, norm_name, norm_type, backend, data_type, n, c, "
      "epsilon, has_bias, profile_pass, fwd_time_ms, bwd_time_ms, fwd_gbps, "
      "bwd_gbps, num_iterations, success, error_message, cudnn_version, "
      "cudnn_backend_version",
      readNorm},
     {"attn_rope_ms",
      "gpu, model, emb_ms, input_layernorm_ms, attn_pre_proj_ms, attn_rope_ms, "
      "attn_post_proj_ms, post_attention_layernorm_ms, mlp_up_proj_ms, "
      "mlp_act_ms, mlp_down_proj_ms, add_ms, n_head, n_kv_head, n_embd, "
      "n_expanded_embd, vocab_size, use_gated_mlp, num_tokens, "
      "num_tensor_parallel_workers",
      readLayer},
     {"opname", "device, opname, b, m, n, k, h, latency", readTorchOp},
     {"step_ms", nullptr, nullptr},
     {"collective", nullptr, nullptr}}};

static bool isSameGpu(const std::string &cell, std::string gpu) {
  std::ranges::transform(gpu, gpu.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  });
  DeviceDescription::Pointer alike = DeviceDescription::findAlike(cell);
  return cell.empty() || cell == gpu || (alike && alike->name == gpu);
}

SampleTable readKernelTable(const std::string &path, const std::string &gpu,
                            const DeviceDescription &device,
                            Diagnostics &diagnostics) {
  Peaks peaks = device.figures.isDatasheet
                    ? Peaks{"the " + device.model + "'s", device.figures}
                    : Peaks::find("");
  const TableForm *form = nullptr;
  std::map<std::string, bool> isWanted;
  SampleTable samples;
  readCsvTable(
      path,
      [&](const CsvRow::Cells &header) {
        for (const TableForm &each : kForms)
          if (!form && std::ranges::count(header, each.mark) > 0) {
            form = &each;
            if (each.read)
              checkColumns(header, each.columns);
            return true;
          }
        return false;
      },
      [&](const CsvRow &row, const std::string &) {
        auto [wanted, isNew] = isWanted.try_emplace(getGpu(row));
        if (isNew)
          wanted->second = isSameGpu(wanted->first, gpu);
        if (!form->read || !wanted->second)
          return;
        size_t first = samples.size();
        form->read(row, samples);
        for (KernelSample &sample : std::span(samples).subspan(first)) {
          sample.source = std::filesystem::path(path).filename();
          // The work of experts is only a guess from their routing.
          double slack = sample.kernels[0].shape.groups ? 4 : 1;
          if (std::string why = peaks.explainImpossible(sample.kernels[0],
                                                        slack * sample.timeUs);
              !why.empty())
            throw Error(why);
        }
      });
  if (!form)
    throw Error("'" + path +
                "' is no database, and no table that prof knows; "
                "docs/devices.md lists their columns");
  std::string others;
  for (const auto &[name, wanted] : isWanted)
    others += (others.empty() ? "; it has " : ", ") + name;
  if (!form->read)
    diagnostics.note("'" + path +
                     "' is left out, since its times are not of kernels");
  else if (samples.empty())
    diagnostics.note("'" + path + "' has no rows for '" + gpu + "'" + others +
                     (others.empty() ? "" : ", which --gpu chooses among"));
  return samples;
}

} // namespace mlir::prof
