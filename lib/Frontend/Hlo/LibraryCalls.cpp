// XLA's calls of cuBLAS and of cuDNN's convolutions, as the ops that they were
// made from. The algorithm that a call names is left out: without a GPU, XLA
// has not chosen it.

#include "Importer.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::xla {

using llvm::json::Object;

/// Its first result's.
static const HloShape &getResultShape(const Call &call) {
  if (call.shape.leafCount == 0)
    call.instruction.fail("needs a result");
  return *call.shape.getLeaves()[0];
}

/// The object under `name`; before such names, the settings themselves.
static Object getSettings(const Call &call, StringRef name) {
  llvm::json::Value config = call.getBackendConfig();
  Object *all = config.getAsObject();
  if (!all)
    call.instruction.fail("needs its backend_config");
  return std::move(all->getObject(name) ? *all->getObject(name) : *all);
}

static Integers getDims(const Call &call, const Object *numbers,
                        StringRef name) {
  Integers dims;
  if (const llvm::json::Array *list =
          numbers ? numbers->getArray(name) : nullptr)
    for (const llvm::json::Value &dim : *list)
      if (int64_t &own = dims.emplace_back(dim.getAsInteger().value_or(-1));
          dim.getAsString() && dim.getAsString()->getAsInteger(10, own))
        call.instruction.fail("has a dimension that is no number");
  return dims;
}

namespace {

/// What a library does to a result as it writes it.
class Epilogue {
public:
  Epilogue(Importer &importer, Value value)
      : importer(importer), value(value) {}

  Value apply(StringRef op, ValueRange operands) {
    return importer.create(op, value.getType(), operands)->getResult(0);
  }
  /// `addend` is like the result, or has a value for each index along `dim`.
  void add(Value addend, int64_t dim) {
    auto type = dyn_cast<ShapedType>(addend.getType());
    if (!type)
      return;
    if (Type element = getElementTypeOrSelf(value);
        type.getElementType() != element)
      addend =
          importer.create("convert", type.clone(element), addend)->getResult(0);
    if (addend.getType() != value.getType())
      addend = importer
                   .create("broadcast_in_dim", value.getType(), addend,
                           importer.makeList("broadcast_dimensions", dim))
                   ->getResult(0);
    value = apply("add", {value, addend});
  }
  /// Every smooth activation costs about what SiLU does.
  void activate(StringRef name) {
    if (name.contains_insensitive("relu"))
      value = apply("maximum", {value, importer.makeSplat(value.getType(), 0)});
    else if (name.contains_insensitive("elu") ||
             name.contains_insensitive("silu"))
      value = apply("multiply", {value, apply("logistic", value)});
  }

  Importer &importer;
  Value value;
};

} // namespace

static Values importMatmul(Importer &importer, const Call &call) {
  Object config = getSettings(call, "gemm_backend_config");
  const Object *numbers = config.getObject("dot_dimension_numbers");
  std::array<Integers, 2> batch{getDims(call, numbers, "lhs_batch_dimensions"),
                                getDims(call, numbers, "rhs_batch_dimensions")},
      summed{getDims(call, numbers, "lhs_contracting_dimensions"),
             getDims(call, numbers, "rhs_contracting_dimensions")};
  if (summed[0].empty())
    call.instruction.fail("needs its dot_dimension_numbers");
  // An operand that all of a batch shares has no batch dimensions.
  if (batch[0].empty() || batch[1].empty())
    batch = {};
  Integers sizes;
  for (size_t side : {0, 1})
    for (auto [dim, size] : llvm::enumerate(call.getOperandShape(side).sizes))
      if (!llvm::is_contained(summed[side], dim) &&
          !llvm::is_contained(batch[side], dim))
        sizes.push_back(size);
  for (int64_t dim : llvm::reverse(batch[0]))
    if (ArrayRef<int64_t> lhs = call.getOperandShape(0).sizes;
        static_cast<size_t>(dim) < lhs.size())
      sizes.insert(sizes.begin(), lhs[dim]);

  std::string precision;
  if (const llvm::json::Value *own = config.get("precision_config"))
    llvm::raw_string_ostream(precision) << *own;
  precision = StringRef(precision).lower();
  SmallVector<NamedAttribute> attributes = describePrecision(
      importer, precision,
      StringRef(precision).split("\"alg_").second.split('"').first);
  attributes.push_back(importer.makeOpaque(
      "dot_dimension_numbers",
      "dot<" +
          formatLists({{"lhs_batching_dimensions", batch[0]},
                       {"rhs_batching_dimensions", batch[1]},
                       {"lhs_contracting_dimensions", summed[0]},
                       {"rhs_contracting_dimensions", summed[1]}}) +
          ">"));
  const HloShape &shape = getResultShape(call);
  Type type = importer.getType(shape, /*isScheduled=*/false);
  Epilogue result(
      importer,
      importer
          .create("dot_general",
                  RankedTensorType::get(sizes, getElementTypeOrSelf(type)),
                  ArrayRef(call.operands).take_front(2), attributes)
          ->getResult(0));
  if (result.value.getType() != type)
    result.value = importer.create("reshape", type, result.value)->getResult(0);

  // After the matrices come one to add, fp8's scales, and a bias.
  ArrayRef<Value> rest = ArrayRef(call.operands).drop_front(2);
  StringRef epilogue = config.getString("epilogue").value_or("");
  if (config.getNumber("beta").value_or(0) != 0 && !rest.empty())
    result.add(rest.consume_front(), 0);
  for (Value operand : rest)
    if (auto bias = dyn_cast<ShapedType>(operand.getType());
        epilogue.contains("BIAS") && bias && bias.getRank() == 1 &&
        !shape.sizes.empty() &&
        bias.getDimSize(0) == shape.sizes[shape.getMajorToMinor().back()])
      result.add(operand, shape.getMajorToMinor().back());
  Value before = result.value;
  result.activate(epilogue);
  if (epilogue.ends_with("AUX"))
    return {result.value, before};
  return {result.value};
}

/// Exchanges two of a tensor's labels.
static std::string relabel(std::string labels, StringRef from, StringRef to) {
  for (char &label : labels)
    if (size_t at = from.find(label); at != StringRef::npos)
      label = to[at];
  return labels;
}

/// The size along each of the spatial dimensions.
static Integers getSpatialSizes(const Call &call, const HloShape &shape,
                                StringRef labels) {
  if (shape.sizes.size() != labels.size())
    call.instruction.fail("has dim_labels that do not fit its arrays");
  Integers sizes(labels.size() - 2);
  for (auto [label, size] : llvm::zip(labels, shape.sizes))
    if (llvm::isDigit(label))
      sizes[label - '0'] = std::min<int64_t>(size, 1 << 28);
  return sizes;
}

/// Chooses the padding at the far end that gives the result its size.
static void padToFit(Window &window, ArrayRef<int64_t> input,
                     ArrayRef<int64_t> filter, ArrayRef<int64_t> result) {
  for (auto [dim, high] : llvm::enumerate(window.high))
    high = (result[dim] - 1) * window.strides[dim] +
           (filter[dim] - 1) * window.rhsDilations[dim] -
           (input[dim] - 1) * window.lhsDilations[dim] - window.low[dim];
}

/// A gradient's call has the window and the labels of its forward convolution.
static Values importConvolution(Importer &importer, const Call &call,
                                StringRef kind) {
  const HloShape &shape = getResultShape(call);
  DimLabels forward(call.instruction), labels = forward;
  Window window(call.instruction, labels.input.size() - 2);
  int64_t featureGroups =
              call.instruction.attributes.getInteger("feature_group_count", 1),
          batchGroups = 1;
  if (kind == "BackwardInput") {
    labels.input = forward.result;
    labels.filter = relabel(forward.filter, "io", "oi");
    labels.result = forward.input;
    for (auto [dim, low] : llvm::enumerate(window.low))
      low = (window.sizes[dim] - 1) * window.rhsDilations[dim] - low;
    std::swap(window.strides, window.lhsDilations);
    llvm::fill(window.reversals, 1);
  } else if (kind == "BackwardFilter") {
    labels.input = relabel(forward.input, "bf", "fb");
    labels.filter = relabel(forward.result, "bf", "io");
    labels.result = relabel(forward.filter, "io", "bf");
    std::swap(window.strides, window.rhsDilations);
    std::swap(featureGroups, batchGroups);
  }
  if (kind.starts_with("Backward"))
    padToFit(window,
             getSpatialSizes(call, call.getOperandShape(0), labels.input),
             getSpatialSizes(call, call.getOperandShape(1), labels.filter),
             getSpatialSizes(call, shape, labels.result));

  Integers sizes = call.getOperandShape(1).sizes;
  Values operands(ArrayRef(call.operands).take_front(2));
  // The groups move from the filter's outputs to its inputs. cuDNN needs no
  // copy for that, and a reshape costs none.
  if (kind == "BackwardInput" && featureGroups > 1 &&
      sizes[labels.filter.find('i')] % featureGroups == 0) {
    sizes[labels.filter.find('i')] /= featureGroups;
    sizes[labels.filter.find('o')] *= featureGroups;
    operands[1] = importer
                      .create("reshape",
                              RankedTensorType::get(
                                  sizes, getElementTypeOrSelf(operands[1])),
                              operands[1])
                      ->getResult(0);
  }
  SmallVector<NamedAttribute> attributes =
      describeConvolution(importer, labels, window, featureGroups, batchGroups);
  attributes.append(
      describePrecision(importer, call.get("operand_precision"), ""));
  Epilogue result(importer,
                  importer
                      .create("convolution",
                              importer.getType(shape, /*isScheduled=*/false),
                              operands, attributes)
                      ->getResult(0));
  if (kind == "BiasActivationForward") {
    for (Value addend : llvm::drop_begin(call.operands, 2))
      result.add(addend, static_cast<int64_t>(labels.result.find('f')));
    result.activate(getSettings(call, "cudnn_conv_backend_config")
                        .getString("activation_mode")
                        .value_or(""));
  }
  return {result.value};
}

Values Importer::importLibraryCall(const Call &call) {
  std::string target = call.instruction.getTarget();
  if (StringRef kind = target;
      kind.consume_front("__cudnn$conv") &&
      (kind.contains("Forward") || kind.contains("Backward")))
    return importConvolution(*this, call, kind);
  if (llvm::is_contained(
          {"__cublas$gemm", "__cublas$lt$matmul", "__cublas$lt$matmul$f8"},
          target))
    return importMatmul(*this, call);
  return {};
}

} // namespace mlir::prof::xla
