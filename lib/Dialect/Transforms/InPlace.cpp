#include "prof/Dialect/IR/TensorBuilder.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {
namespace {

class InPlaceAssigner {
public:
  explicit InPlaceAssigner(function_ref<bool(unsigned)> donated)
      : donated(donated) {}

  void run(Block &block);

private:
  bool mayConsume(OpOperand &operand) const;
  void consumeOrCopy(OpOperand &operand, Operation *cause) const;

  function_ref<bool(unsigned)> donated;
};

} // namespace

/// Whether every use of `value`, besides `last`, is over before `last`'s op.
static bool hasNoLaterUse(Value value, OpOperand &last) {
  Operation *consumer = last.getOwner();
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (&use == &last)
      return true;
    if (isa<ReshapeOp, BarrierOp>(user))
      return hasNoLaterUse(user->getResult(0), last);
    return consumer->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(
        consumer);
  });
}

/// Whether the operand's op may take its memory over.
bool InPlaceAssigner::mayConsume(OpOperand &operand) const {
  Value storage = getStorage(operand.get());
  Block *block = operand.getOwner()->getBlock();
  if (storage.getParentBlock() != block)
    return false;
  if (auto argument = dyn_cast<BlockArgument>(storage)) {
    auto loop = dyn_cast<WhileOp>(block->getParentOp());
    if (loop ? block != &loop.getBody().front()
             : !donated(argument.getArgNumber()))
      return false;
  } else if (isa<ConstantOp, OpaqueOp, CollectiveOp, ShardOp>(
                 storage.getDefiningOp())) {
    // These are filled once, before the program runs.
    return false;
  }
  return hasNoLaterUse(storage, operand);
}

/// Whether the operand's op could take the memory over in a real run, in which
/// an op that prof does not run has just written it.
static bool isLastUseOfStandIn(OpOperand &operand) {
  Value storage = getStorage(operand.get());
  return isa_and_present<OpaqueOp, CollectiveOp, ShardOp>(
             storage.getDefiningOp()) &&
         storage.getParentBlock() == operand.getOwner()->getBlock() &&
         hasNoLaterUse(storage, operand);
}

static Value buildCopy(TensorBuilder &b, Value value) {
  auto copy = FusionOp::create(b, value.getType(), value, /*in_place=*/false);
  b.fillBody(copy.getBody(), value.getType(),
             [&](ImplicitLocOpBuilder &inner, ValueRange source) {
               return SmallVector<Value>{ViewOp::create(
                   inner, value.getType(), source[0],
                   inner.getMultiDimIdentityMap(getRank(value)))};
             });
  return copy.getResult(0);
}

/// A copy has no source op, so its time goes to that of the loop, branch or
/// nest that needs it. One that a real run would not make counts for none.
void InPlaceAssigner::consumeOrCopy(OpOperand &operand,
                                    Operation *cause) const {
  Value value = operand.get();
  if (!isSupportedTensor(value.getType()) || mayConsume(operand))
    return;
  Operation *user = operand.getOwner();
  TensorBuilder b(isLastUseOfStandIn(operand)
                      ? UnknownLoc::get(user->getContext())
                      : cause->getLoc(),
                  user);
  if (getNumElements(value) == 0 || value.getDefiningOp<UndefinedOp>())
    return operand.set(UndefinedOp::create(b, value.getType()));
  operand.set(buildCopy(b, value));
}

void InPlaceAssigner::run(Block &block) {
  for (Operation &op : block) {
    if (auto fusion = dyn_cast<FusionOp>(op)) {
      Block &body = fusion.getBody().front();
      auto scatter = body.back().getOperand(0).getDefiningOp<ScatterOp>();
      fusion.setInPlace(scatter && body.getNumArguments() > 0 &&
                        scatter.getInput() == body.getArgument(0) &&
                        body.getArgument(0).hasOneUse() &&
                        mayConsume(op.getOpOperand(0)));
    } else if (isa<LoopNestOp>(op)) {
      for (OpOperand &operand :
           op.getOpOperands().take_front(op.getNumResults()))
        consumeOrCopy(operand, &op);
    } else if (auto loop = dyn_cast<WhileOp>(op)) {
      Block &body = loop.getBody().front();
      for (BlockArgument carried : body.getArguments()) {
        consumeOrCopy(op.getOpOperand(carried.getArgNumber()), &op);
        consumeOrCopy(body.back().getOpOperand(carried.getArgNumber()), &op);
      }
      run(loop.getCondition().front());
      run(body);
    } else if (auto choice = dyn_cast<CaseOp>(op)) {
      for (Region &branch : choice.getBranches()) {
        for (OpOperand &operand : branch.front().back().getOpOperands())
          consumeOrCopy(operand, &op);
        run(branch.front());
      }
    }
  }
}

void copyMovedValues(Block &body, function_ref<bool(Operation *)> mayRewrite) {
  body.walk([&](WhileOp loop) {
    Block &trip = loop.getBody().front();
    // One whose ops all have given times is not prof's to compile.
    if (llvm::none_of(trip, [](Operation &op) {
          return isKernel(&op) && !isa<OpaqueOp>(op);
        }))
      return;
    TensorBuilder b(loop.getLoc(), &trip.back());
    for (OpOperand &next : trip.back().getOpOperands()) {
      auto source = dyn_cast<BlockArgument>(getStorage(next.get()));
      if (source && source.getOwner() == &trip &&
          source.getArgNumber() != next.getOperandNumber() &&
          isSupportedTensor(source.getType()) && getNumElements(source) > 0 &&
          mayRewrite(loop))
        next.set(buildCopy(b, next.get()));
    }
  });
}

bool isMarkedDonated(FunctionOpInterface function, unsigned position) {
  return function.getArgAttr(position, "tf.aliasing_output") ||
         function.getArgAttr(position, "jax.buffer_donor");
}

void assignInPlaceUpdates(Block &body, function_ref<bool(unsigned)> donated) {
  InPlaceAssigner(donated).run(body);
}

} // namespace mlir::prof
