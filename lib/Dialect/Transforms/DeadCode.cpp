#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {

static bool hasEffects(Operation *op) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return opaque.getSideEffects();
  auto collective = dyn_cast<CollectiveOp>(op);
  return collective &&
         llvm::is_contained({CollectiveKind::Send, CollectiveKind::Recv},
                            collective.getKind());
}

namespace {

class Liveness {
public:
  explicit Liveness(Block &body) {
    markRoots(body);
    mark(body.getTerminator());
    while (!pending.empty())
      propagate(pending.pop_back_val());
  }

  bool isLive(Operation *op) const { return ops.contains(op); }
  bool isLive(Value value) const { return values.contains(value); }

private:
  void markRoots(Block &block) {
    for (Operation &op : block) {
      if (hasEffects(&op))
        mark(&op);
      if (isa<WhileOp, CaseOp>(op))
        for (Region &region : op.getRegions())
          markRoots(region.front());
    }
  }

  void mark(Value value) {
    if (values.insert(value).second)
      pending.push_back(value);
  }

  void mark(Operation *op) {
    if (!ops.insert(op).second)
      return;
    if (isa<WhileOp, CaseOp>(op->getParentOp()))
      mark(op->getParentOp());
    if (auto loop = dyn_cast<WhileOp>(op))
      return mark(loop.getCondition().front().back().getOperand(0));
    for (Value operand : op->getOperands())
      mark(operand);
  }

  void propagate(Value value) {
    auto result = dyn_cast<OpResult>(value);
    Operation *owner =
        result ? result.getOwner() : value.getParentBlock()->getParentOp();
    if (!result && !isa<WhileOp>(owner))
      return;
    mark(owner);
    unsigned position = result ? result.getResultNumber()
                               : cast<BlockArgument>(value).getArgNumber();
    if (auto loop = dyn_cast<WhileOp>(owner)) {
      mark(loop.getResult(position));
      mark(loop.getOperand(position));
      mark(loop.getBody().front().back().getOperand(position));
    } else if (auto choice = dyn_cast<CaseOp>(owner)) {
      for (Region &branch : choice.getBranches())
        mark(branch.front().back().getOperand(position));
    }
  }

  DenseSet<Operation *> ops;
  DenseSet<Value> values;
  SmallVector<Value> pending;
};

} // namespace

static void sweep(Block &block, const Liveness &liveness);

/// Sweeps a live loop or conditional, and drops its dead results.
static void sweepControlFlow(Operation *op, const Liveness &liveness) {
  BitVector dead(op->getNumResults());
  SmallVector<Value> kept;
  for (OpResult result : op->getResults()) {
    if (liveness.isLive(result))
      kept.push_back(result);
    else
      dead.set(result.getResultNumber());
  }
  bool isLoop = isa<WhileOp>(op);
  for (Region &region : op->getRegions()) {
    if (!isLoop || region.getRegionNumber() == 1)
      region.front().back().eraseOperands(dead);
    sweep(region.front(), liveness);
    if (isLoop)
      region.front().eraseArguments(dead);
  }
  if (dead.none())
    return;
  if (isLoop)
    op->eraseOperands(dead);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       ValueRange(kept).getTypes(),
                       op->getAttrDictionary().getValue());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *narrowed = OpBuilder(op).create(state);
  for (auto [from, to] : llvm::zip(kept, narrowed->getResults()))
    from.replaceAllUsesWith(to);
  op->erase();
}

static void sweep(Block &block, const Liveness &liveness) {
  SmallVector<Operation *> ops =
      llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  for (Operation *op : llvm::reverse(ops)) {
    if (!liveness.isLive(op))
      op->erase();
    else if (isa<WhileOp, CaseOp>(op))
      sweepControlFlow(op, liveness);
  }
}

void eliminateDeadCode(Block &body) {
  // An op's users come after it, so one pass backwards is enough, unless values
  // go round loops or through branches.
  for (Operation &op :
       llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(body)))) {
    if (isa<WhileOp, CaseOp>(op))
      return sweep(body, Liveness(body));
    if (op.use_empty() && !hasEffects(&op))
      op.erase();
  }
}

} // namespace mlir::prof
