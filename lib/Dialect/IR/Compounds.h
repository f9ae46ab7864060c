#ifndef PROF_LIB_DIALECT_IR_COMPOUNDS_H
#define PROF_LIB_DIALECT_IR_COMPOUNDS_H

#include "prof/Dialect/IR/Fusions.h"

namespace mlir::prof {

/// Checks what all compounds share: the body takes the operands, holds only
/// kernels and reshapes, and yields distinct results of its kernels.
inline LogicalResult verifyCompound(Operation *op) {
  Block &body = op->getRegion(0).front();
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.getArgumentTypes() != op->getOperandTypes() ||
      body.back().getOperandTypes() != op->getResultTypes())
    return op->emitOpError(
        "needs a body that takes its operands and yields its results");
  for (Operation &part : body.without_terminator())
    if (!isa<FusionOp, ContractOp, ReshapeOp>(part) ||
        (isKernel(&part) && getInPlaceCount(&part) > 0))
      return op->emitOpError("cannot hold ") << part.getName();
  OperandRange yielded = body.back().getOperands();
  if (yielded.empty() || llvm::any_of(yielded, [&](Value value) {
        return llvm::count(yielded, value) != 1 ||
               !value.getDefiningOp<KernelOpInterface>();
      }))
    return op->emitOpError("must yield distinct results of its kernels");
  return success();
}

} // namespace mlir::prof

#endif // PROF_LIB_DIALECT_IR_COMPOUNDS_H
