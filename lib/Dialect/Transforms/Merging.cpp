#include "Merging.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::prof {

bool mayUpdateInPlace(Operation *op) {
  auto fusion = dyn_cast<FusionOp>(op);
  return isa<WhileOp, CaseOp, LoopNestOp>(op) ||
         (fusion && !fusion.getBody().getOps<ScatterOp>().empty());
}

SmallVector<Operation *> getReaders(Value value) {
  SmallVector<Operation *> readers;
  for (Operation *user : value.getUsers())
    if (isa<ReshapeOp>(user))
      readers.append(getReaders(user->getResult(0)));
    else
      readers.push_back(user);
  return readers;
}

Operation *outlineCompound(OpBuilder &builder, OperationState state,
                           ArrayRef<Operation *> parts,
                           ArrayRef<Operation *> shared) {
  auto *body = new Block;
  state.addRegion()->push_back(body);
  OpBuilder inside(builder.getContext());
  inside.setInsertionPointToEnd(body);
  IRMapping mapping;
  SmallVector<Value> replaced, yielded;
  for (Operation *part : parts) {
    for (Value operand : part->getOperands()) {
      Value root = skipReshapes(operand);
      if (!mapping.contains(root)) {
        state.addOperands(root);
        mapping.map(root, body->addArgument(root.getType(), state.location));
      }
      if (!mapping.contains(operand))
        mapping.map(operand,
                    ReshapeOp::create(inside, operand.getLoc(),
                                      operand.getType(), mapping.lookup(root)));
    }
    if (llvm::is_contained(shared, part)) {
      inside.clone(*part, mapping);
      continue;
    }
    // Taking a body is quicker than cloning it.
    for (auto [to, from] :
         llvm::zip(inside.cloneWithoutRegions(*part, mapping)->getRegions(),
                   part->getRegions()))
      to.takeBody(from);
    for (Value result : part->getResults())
      if (!llvm::all_of(getReaders(result), [&](Operation *reader) {
            return llvm::is_contained(parts, reader);
          })) {
        replaced.push_back(result);
        yielded.push_back(mapping.lookup(result));
      }
  }
  YieldOp::create(inside, state.location, yielded);
  state.addTypes(ValueRange(yielded).getTypes());
  Operation *compound = builder.create(state);
  for (auto [from, to] : llvm::zip(replaced, compound->getResults()))
    from.replaceAllUsesWith(to);

  for (Operation *part : llvm::reverse(parts)) {
    if (!part->use_empty())
      continue;
    llvm::SmallSetVector<Operation *, 4> reshapes;
    for (Value operand : part->getOperands())
      for (; auto reshape = operand.getDefiningOp<ReshapeOp>();
           operand = reshape.getInput())
        reshapes.insert(reshape);
    part->erase();
    // Erasing one may leave the one before it unused.
    while (reshapes.remove_if([](Operation *reshape) {
      bool isUnused = reshape->use_empty();
      if (isUnused)
        reshape->erase();
      return isUnused;
    }))
      continue;
  }
  return compound;
}

void mergeKernels(Block &body, FusionMode mode,
                  function_ref<bool(Operation *)> mayJoin) {
  for (Operation &op : body)
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        mergeKernels(region.front(), mode, mayJoin);
  mergeNorms(body, {mode, mayJoin});
  mergeMatmuls(body, {mode, mayJoin});
}

} // namespace mlir::prof
