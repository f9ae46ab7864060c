// The steps from freshly converted ops to a program of kernels. Each takes the
// body of a function of `prof` ops.

#ifndef PROF_DIALECT_TRANSFORMS_REWRITES_H
#define PROF_DIALECT_TRANSFORMS_REWRITES_H

#include "prof/Dialect/IR/Origin.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::prof {

enum class FusionMode : uint8_t {
  Default,
  /// Only ops with the same origin, or from one op of a framework, are merged.
  None,
};

/// Whether one kernel may do the work of both ops.
bool mayMerge(FusionMode mode, Operation *producer, Operation *user);

/// Removes what no result or side effect needs, loop-carried values included.
void eliminateDeadCode(Block &body);

/// Merges equal ops, composes views, folds them into library calls, and takes
/// unchanged values out of loops. `refine` gets the simplified ops before the
/// dead ones go, and returns whether it has made more simplification possible.
void simplify(Block &body, FusionMode mode,
              function_ref<bool()> refine = nullptr);

/// Turns a matmul that sums over nothing into a multiplication, which its
/// readers can then compute for themselves. `mayRewrite` is asked last.
void expandOuterProducts(Block &body,
                         function_ref<bool(Operation *)> mayRewrite);

/// Wraps every loop op in a `prof.fusion`.
void fuse(Block &body, FusionMode mode);

/// Removes the fusions that only multiply by one, as exporters do to a bias.
void dropIdentityKernels(Block &body,
                         function_ref<bool(Operation *)> mayRewrite);

/// Makes compounds of fused kernels: first norms, then matmuls with the fusions
/// around them. Only kernels that `mayJoin` become parts.
void mergeKernels(Block &body, FusionMode mode,
                  function_ref<bool(Operation *)> mayJoin);

/// The kernels that read only constants, and that a compiler would therefore
/// run once, as it compiles.
DenseSet<Operation *> findFoldedKernels(Block &body);

/// Whether the argument has one of JAX's marks for a donated buffer.
bool isMarkedDonated(FunctionOpInterface function, unsigned position);

/// Copies each value that a loop hands on at another position than it came in
/// at, since a compiled loop has a fixed buffer for each. `mayRewrite` is asked
/// last.
void copyMovedValues(Block &body, function_ref<bool(Operation *)> mayRewrite);

/// Lets updates overwrite their input where nothing else needs it, and copies
/// what a loop or a loop nest may not overwrite. `donated` tells which of the
/// function's arguments may be overwritten.
void assignInPlaceUpdates(Block &body, function_ref<bool(unsigned)> donated);

} // namespace mlir::prof

#endif // PROF_DIALECT_TRANSFORMS_REWRITES_H
