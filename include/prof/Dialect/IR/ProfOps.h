// The `prof` dialect: the few ops that every source dialect is lowered to, so
// that fusion, costs and code generation are written once. See docs/dialect.md.

#ifndef PROF_DIALECT_IR_PROFOPS_H
#define PROF_DIALECT_IR_PROFOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "prof/Cost/KernelKey.h"
#include "prof/Dialect/IR/Shapes.h"

#include "prof/Dialect/IR/ProfDialect.h.inc"

#include "prof/Dialect/IR/KernelOpInterface.h.inc"
#include "prof/Dialect/IR/ProfEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "prof/Dialect/IR/ProfAttrs.h.inc"

#define GET_OP_CLASSES
#include "prof/Dialect/IR/ProfOps.h.inc"

namespace mlir::prof {

/// Whether the op, at the top level of a fused program, is one kernel launch.
inline bool isKernel(Operation *op) { return isa<KernelOpInterface>(op); }

/// Whether the kernel's body holds other kernels, which it runs as one.
inline bool isCompound(Operation *op) { return isa<NormOp, FusedMatmulOp>(op); }

/// Whether the lowered function's body is an eager program; see `prof.host`.
inline bool isEagerProgram(Block &body) {
  return !body.empty() && isa<HostOp>(body.front());
}

/// Visits the ops on tensors inside a fusion or a compound.
void forEachMember(Operation *kernel, function_ref<void(Operation *)> visit);

/// Marks a kernel whose time is for data that nobody gave: a routing, or
/// sequence lengths.
inline constexpr StringLiteral kAssumedAttr = "prof.assumed";

/// All of the kernel's key but its `id`, which is a fingerprint.
KernelKey describeKernel(Operation *kernel);

/// A kernel in a few words, such as "contract 8x4xf32, 4x2xf32 -> 8x2xf32".
std::string summarizeKernel(Operation *kernel);

/// Whether the op belongs inside a fusion.
inline bool isLoopOp(Operation *op) {
  return isa<IotaOp, ViewOp, GatherOp, PadOp, ConcatOp, MapOp, ReduceOp, ScanOp,
             ScatterOp, SortOp>(op);
}

/// The value whose memory `value` is, through reshapes and barriers.
Value getStorage(Value value);

/// The same, but not through barriers.
Value skipReshapes(Value value);

/// How many of the kernel's first operands it overwrites with its results.
unsigned getInPlaceCount(Operation *kernel);

/// Whether the op may occur in the scalar body of a map, a reduction or such.
bool isScalarComputation(Operation *op);

/// Whether the op may occur in a `prof.loop_nest`.
bool isAllowedInLoopNest(Operation *op);

/// Whether the op is a scalar loop whose trip count depends on what is in
/// memory.
bool hasDataDependentTrips(Operation *op);

/// The largest valid start along each of `startDims`, for a gather or scatter
/// that moves `map`'s range over `domain` within `input`.
SmallVector<int64_t> getStartLimits(ArrayRef<int64_t> input, AffineMap map,
                                    ArrayRef<int64_t> domain,
                                    ArrayRef<int64_t> startDims);

/// For a body that is one associative and commutative op on its two arguments:
/// that op's identity. Otherwise null.
TypedAttr getCombinerIdentity(Region &body);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_PROFOPS_H
