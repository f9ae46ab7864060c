// What merging kernels into norms and into matmuls shares.

#ifndef PROF_LIB_DIALECT_TRANSFORMS_MERGING_H
#define PROF_LIB_DIALECT_TRANSFORMS_MERGING_H

#include "prof/Dialect/IR/Fusions.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {

struct MergeRules {
  /// Whether `other` may be a part of the compound around `main`.
  bool allow(Operation *main, Operation *other) const {
    return mayJoin(other) &&
           (mayMerge(mode, other, main) && mayMerge(mode, main, other));
  }

  FusionMode mode;
  function_ref<bool(Operation *)> mayJoin;
};

/// Whether the op may write over an operand, or has regions that may. A read
/// that moved past it would keep it from working in place.
bool mayUpdateInPlace(Operation *op);

/// The kernels and other ops that use the value, through any reshapes.
SmallVector<Operation *> getReaders(Value value);

/// Builds a compound around `parts`, which are in program order, at the
/// builder's position. The `shared` ones are copied into it, and the others
/// moved.
Operation *outlineCompound(OpBuilder &builder, OperationState state,
                           ArrayRef<Operation *> parts,
                           ArrayRef<Operation *> shared = {});

void mergeNorms(Block &block, const MergeRules &rules);
void mergeMatmuls(Block &block, const MergeRules &rules);

} // namespace mlir::prof

#endif // PROF_LIB_DIALECT_TRANSFORMS_MERGING_H
