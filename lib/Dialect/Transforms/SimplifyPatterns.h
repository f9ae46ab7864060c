#ifndef PROF_LIB_DIALECT_TRANSFORMS_SIMPLIFYPATTERNS_H
#define PROF_LIB_DIALECT_TRANSFORMS_SIMPLIFYPATTERNS_H

#include "prof/Dialect/Transforms/Rewrites.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::prof {

/// What the simplifying patterns share.
struct SimplifyState {
  /// The op of type `OpT` that defines `operand`, if `user` may absorb it.
  template <typename OpT>
  OpT getAbsorbable(Value operand, Operation *user) const {
    auto op = operand.getDefiningOp<OpT>();
    return op && mayMerge(mode, op, user) ? op : OpT();
  }

  FusionMode mode;
  MergedSites merged;
};

template <typename OpT>
struct SimplifyPattern : OpRewritePattern<OpT> {
  SimplifyPattern(MLIRContext *context, SimplifyState &state)
      : OpRewritePattern<OpT>(context), state(state) {}

  SimplifyState &state;
};

/// Transposes, reversals and padding go into matmuls and convolutions.
void populateLibraryFoldPatterns(RewritePatternSet &patterns,
                                 SimplifyState &state);

} // namespace mlir::prof

#endif // PROF_LIB_DIALECT_TRANSFORMS_SIMPLIFYPATTERNS_H
