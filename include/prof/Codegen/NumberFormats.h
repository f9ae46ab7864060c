// Floats narrower than f32 are computed in f32. They are rounded where the
// program converts to them and where they are stored, which is the excess
// precision that XLA allows too.

#ifndef PROF_CODEGEN_NUMBERFORMATS_H
#define PROF_CODEGEN_NUMBERFORMATS_H

#include "mlir/IR/Builders.h"

namespace mlir::prof::codegen {

bool isNarrowFloat(Type element);

/// The element's type in registers.
Type getComputeType(Type element);
/// The element's type in memory.
Type getStorageType(Type element);

Value decode(ImplicitLocOpBuilder &b, Value stored, Type element);
Value encode(ImplicitLocOpBuilder &b, Value computed, Type element);

Value emitConstant(ImplicitLocOpBuilder &b, TypedAttr scalar);

/// Runs a scalar body on values of compute types, which may be vectors.
SmallVector<Value> emitBody(ImplicitLocOpBuilder &b, Region &body,
                            ValueRange arguments);

/// Folds a vector's lanes into one with a body of two arguments.
Value foldLanes(ImplicitLocOpBuilder &b, Region &body, Value vector);

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_NUMBERFORMATS_H
