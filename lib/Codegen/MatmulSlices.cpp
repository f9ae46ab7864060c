#include "prof/Codegen/LibraryCalls.h"
#include "prof/Dialect/IR/Work.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof::codegen {

static void resize(Value tensor, int64_t dim, int64_t size) {
  Shape shape(getShape(tensor));
  shape[dim] = size;
  tensor.setType(getTensorType(tensor).clone(shape));
}

static int64_t halve(int64_t size) { return (size + 1) / 2; }

/// Halves a batch dimension, which changes no matrix, or else the longest side.
static bool shrinkOnce(ContractOp op) {
  std::array<std::pair<Value, ArrayRef<int64_t>>, 3> tensors{
      {{op.getLhs(), op.getLhsLabels()},
       {op.getRhs(), op.getRhsLabels()},
       {op, op.getResultLabels()}}};
  constexpr int64_t kBatchForAllThreads = 16;
  std::tuple<bool, int64_t, int64_t> best{false, 1, 0};
  for (auto [tensor, labels] : tensors)
    for (auto [label, size] : llvm::zip(labels, getShape(tensor))) {
      bool isBatch = llvm::all_of(tensors, [&](auto &other) {
        return llvm::is_contained(other.second, label);
      });
      best =
          std::max(best, {isBatch && size > kBatchForAllThreads, size, label});
    }
  auto [isBatch, size, chosen] = best;
  for (auto [tensor, labels] : tensors)
    if (const int64_t *found = llvm::find(labels, chosen);
        found != labels.end())
      resize(tensor, found - labels.begin(), halve(size));
  return size > 1;
}

/// Halves the examples, or else the longest spatial dimension.
static bool shrinkOnce(ConvOp op) {
  Value input = op.getInput(), filter = op.getFilter(), result = op;
  ArrayRef<int64_t> in = op.getInputDims(), weights = op.getFilterDims(),
                    out = op.getResultDims();
  // In a weight gradient, the features are the examples and the filter slides.
  bool isWeightGradient = in[1] < in[0] && op.getFeatureGroups() == 1;
  Value other = isWeightGradient ? filter : result;
  ArrayRef<int64_t> otherDims = isWeightGradient ? weights : out;
  int64_t role = isWeightGradient, examples = getShape(other)[otherDims[role]];
  if (examples > 1) {
    resize(input, in[role],
           getShape(input)[in[role]] / examples * halve(examples));
    resize(other, otherDims[role], halve(examples));
    return true;
  }
  for (size_t i = 0; i + 2 < in.size(); ++i) {
    int64_t size = getShape(other)[otherDims[i + 2]],
            dilation = op.getInputDilations()[i];
    int64_t step =
        (isWeightGradient ? op.getFilterDilations() : op.getStrides())[i];
    int64_t cut = size / 2 / dilation;
    if (cut == 0 || cut * step >= getShape(input)[in[i + 2]])
      continue;
    resize(other, otherDims[i + 2], size - cut * dilation);
    resize(input, in[i + 2], getShape(input)[in[i + 2]] - cut * step);
    return true;
  }
  return false;
}

/// Halves the longer side of the matrices, which leaves the routing as it is.
static bool shrinkOnce(GroupedMatmulOp op) {
  GroupedShape shape = op.getGroupedShape();
  if (shape.n >= shape.k) {
    resize(op.getRhs(), op.getTransposed() ? 1 : getRank(op.getRhs()) - 1,
           halve(shape.n));
    resize(op, getRank(op) - 1, halve(shape.n));
  } else {
    resize(op.getLhs(), 1, halve(shape.k));
    resize(shape.sumsRows ? Value(op) : op.getRhs(), op.getTransposed() ? 2 : 1,
           halve(shape.k));
  }
  return std::max(shape.n, shape.k) > 1;
}

void shrinkMatmul(Operation *op, double fraction) {
  double target = static_cast<double>(getFlops(op)) * fraction;
  while (static_cast<double>(getFlops(op)) > target &&
         llvm::TypeSwitch<Operation *, bool>(op)
             .Case<ContractOp, ConvOp, GroupedMatmulOp>(
                 [](auto own) { return shrinkOnce(own); }))
    continue;
}

} // namespace mlir::prof::codegen
