#ifndef PROF_LIB_DIALECT_TRANSFORMS_SIMPLIFIER_H
#define PROF_LIB_DIALECT_TRANSFORMS_SIMPLIFIER_H

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {

/// What the simplifying rules share.
struct Simplifier {
  FusionMode mode;
  MergedSites &merged;

  /// The op of type `OpT` that defines `operand`, if `user` may absorb it.
  template <typename OpT>
  OpT getAbsorbable(Value operand, Operation *user) const {
    auto op = operand.getDefiningOp<OpT>();
    return op && mayMerge(mode, op, user) ? op : OpT();
  }

  void recordMerge(Operation *from, Operation *into) {
    std::optional<CallSiteId> source = getOrigin(from),
                              target = getOrigin(into);
    if (source && target && source != target)
      merged.try_emplace(*source, *target);
  }

  // LibraryFolds.cpp
  void foldOperands(ContractOp op);
  void foldOperands(ConvOp op);
  /// Has a matmul write its result as `view` wants it; null if it cannot.
  Value foldIntoProducer(ViewOp view);
};

} // namespace mlir::prof

#endif // PROF_LIB_DIALECT_TRANSFORMS_SIMPLIFIER_H
