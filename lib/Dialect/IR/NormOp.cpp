#include "Compounds.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof {

static ReduceOp getSum(FusionOp fusion) {
  auto reduce =
      fusion.getBody().front().back().getOperand(0).getDefiningOp<ReduceOp>();
  return reduce && !reduce.getOrdered() && getCombinerIdentity(reduce.getBody())
             ? reduce
             : ReduceOp();
}

/// Whether the dimensions that it folds all come after the others, or with
/// `areFirst` before them.
static bool foldsAtOneEnd(ReduceOp reduce, bool areFirst) {
  SmallVector<bool> isFolded;
  for (auto [dim, size] : llvm::enumerate(getShape(reduce.getInputs().front())))
    if (size > 1)
      isFolded.push_back(llvm::is_contained(reduce.getDimensions(),
                                            static_cast<int64_t>(dim)) !=
                         areFirst);
  return llvm::is_sorted(isFolded);
}

std::optional<std::pair<int64_t, int64_t>> matchRowSum(FusionOp fusion) {
  ReduceOp reduce = getSum(fusion);
  if (!reduce || !foldsAtOneEnd(reduce, /*areFirst=*/false))
    return std::nullopt;
  int64_t rows = getNumElements(reduce.getResult(0));
  return std::pair(rows, getNumElements(reduce.getInputs().front()) /
                             std::max<int64_t>(rows, 1));
}

/// Whether it repeats each element of its input along a row.
static bool spreadsOverRows(ViewOp view, int64_t rows, int64_t length) {
  std::optional<LinearForm> form =
      getFlatForm(view.getMap(), getShape(view.getInput()));
  if (!form || form->constant != 0 || getNumElements(view.getInput()) != rows ||
      getNumElements(view) != rows * length)
    return false;
  for (auto [size, stride, step] : llvm::zip(
           getShape(view), getStrides(getShape(view)), form->coefficients))
    if (size > 1 &&
        (stride * size <= length ? step != 0 : step * length != stride))
      return false;
  return true;
}

RowRole getRowRole(FusionOp fusion, int64_t rows, int64_t length,
                   function_ref<bool(Value)> isOwn) {
  Block &body = fusion.getBody().front();
  ReduceOp sum = getSum(fusion);
  bool sumsRows = matchRowSum(fusion) == std::pair(rows, length);
  if (sum && !sumsRows)
    return getNumElements(sum.getInputs().front()) == rows * length &&
                   getNumElements(sum.getResult(0)) == length &&
                   foldsAtOneEnd(sum, /*areFirst=*/true)
               ? RowRole::ColumnSum
               : RowRole::None;

  llvm::SmallPtrSet<Value, 16> own;
  for (auto [operand, argument] :
       llvm::zip(fusion.getInputs(), body.getArguments()))
    if (isOwn(operand))
      own.insert(argument);
  for (Operation &op : body.without_terminator()) {
    if (&op != sum && isa<ReduceOp, ScanOp, ScatterOp, SortOp, ConcatOp>(op))
      return RowRole::None;
    if (llvm::none_of(op.getOperands(),
                      [&](Value operand) { return own.contains(operand); }))
      continue;
    auto view = dyn_cast<ViewOp>(op);
    if (!isa<MapOp, ReshapeOp, ReduceOp>(op) &&
        !(view && spreadsOverRows(view, rows, length)))
      return RowRole::None;
    own.insert(op.getResult(0));
  }
  if (transposes(fusion) ||
      llvm::any_of(fusion.getResults(), [&](Value result) {
        return getNumElements(result) != rows &&
               getNumElements(result) != rows * length;
      }))
    return RowRole::None;
  return sum ? RowRole::RowSum : RowRole::Map;
}

static bool isComputedInside(Value value) {
  return skipReshapes(value).getDefiningOp() != nullptr;
}

LogicalResult NormOp::verifyRegions() {
  if (failed(verifyCompound(*this)))
    return failure();
  auto rows = static_cast<int64_t>(getRows()),
       length = static_cast<int64_t>(getLength());
  if (rows < 1 || length < 2 || !isSupportedShape({rows, length}) ||
      !getBody().getOps<ContractOp>().empty())
    return emitOpError("needs fusions over rows of at least two elements");
  for (FusionOp part : getBody().getOps<FusionOp>()) {
    RowRole role = getRowRole(part, rows, length, isComputedInside);
    if (role == RowRole::None ||
        (role == RowRole::ColumnSum &&
         !llvm::all_of(part->getUsers(), llvm::IsaPred<YieldOp>)))
      return emitOpError("has a part that needs more than its own row");
  }
  return success();
}

int64_t NormOp::getFlops() { return getKernelWork(*this).flops; }

void NormOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Norm;
  key.fusedOps = getFusedOps(*this);
  LoopShape &loops = key.shape.loops;
  loops.rows = static_cast<int64_t>(getRows());
  loops.length = static_cast<int64_t>(getLength());
  for (Value tensor : llvm::concat<Value>(getInputs(), getResults()))
    if (getNumElements(tensor) >= loops.rows * loops.length)
      loops.elementBytes =
          std::max(loops.elementBytes, getElementBytes(getElementType(tensor)));
  for (FusionOp part : getBody().getOps<FusionOp>()) {
    countOperations(part, loops);
    RowRole role = getRowRole(part, loops.rows, loops.length, isComputedInside);
    loops.rowSums += role == RowRole::RowSum;
    loops.columnSums += role == RowRole::ColumnSum;
  }
}

} // namespace mlir::prof
