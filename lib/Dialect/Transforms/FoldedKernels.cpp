// The rules are those of XLA's constant folding.

#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {

static bool isKnownAtCompileTime(Value value,
                                 const DenseSet<Operation *> &folded) {
  Operation *op = skipReshapes(value).getDefiningOp();
  return op && (isa<ConstantOp>(op) ? !op->hasAttr(kVariesAttr)
                                    : folded.contains(op));
}

/// A fill, an iota or a broadcast is cheaper to compute than to store.
static bool isWorthStoring(Operation *kernel) {
  constexpr int64_t kMaxNewElements = 45'000'000;
  int64_t read = 0, written = 0;
  for (Value operand : kernel->getOperands())
    read += getSplatValue(operand) ? 0 : getNumElements(operand);
  for (Value result : kernel->getResults())
    written = std::max(written, getNumElements(result));
  auto fusion = dyn_cast<FusionOp>(kernel);
  if (fusion && !fusion.getBody().getOps<IotaOp>().empty())
    return false;
  return read > 0 &&
         (written <= read || (!fusion && written <= kMaxNewElements));
}

DenseSet<Operation *> findFoldedKernels(Block &body) {
  DenseSet<Operation *> folded;
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<FusionOp, ContractOp, ConvOp>(op) &&
        llvm::all_of(op->getOperands(),
                     [&](Value operand) {
                       return isKnownAtCompileTime(operand, folded);
                     }) &&
        isWorthStoring(op))
      folded.insert(op);
    return isa<WhileOp, CaseOp>(op) ? WalkResult::advance()
                                    : WalkResult::skip();
  });
  return folded;
}

} // namespace mlir::prof
