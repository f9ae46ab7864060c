// A value in a kernel is a scalar if it is the same in every lane, and
// otherwise a vector.

#ifndef PROF_CODEGEN_LANES_H
#define PROF_CODEGEN_LANES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace mlir::prof::codegen {

int64_t getLaneCount(Value value);

/// `element`, or a vector of it if `lanes` exceeds 1.
Type getLaneType(Type element, int64_t lanes);

/// Repeats a scalar over `lanes`; leaves a vector as it is.
Value spread(ImplicitLocOpBuilder &b, Value value, int64_t lanes);

/// Spreads the scalars among `values` if any is a vector.
SmallVector<Value> spreadAlike(ImplicitLocOpBuilder &b, ValueRange values);

/// `count` lanes from `first`; a scalar if `count` is 1, or `value` is one.
Value takeLanes(ImplicitLocOpBuilder &b, Value value, int64_t first,
                int64_t count);

/// A vector of the scalars; the scalar itself if there is one.
Value joinLanes(ImplicitLocOpBuilder &b, ValueRange scalars);

Value getIntegerLike(ImplicitLocOpBuilder &b, Type type, int64_t value);
Value getFloatLike(ImplicitLocOpBuilder &b, Type type, double value);

/// Sign-extends or truncates.
Value castInteger(ImplicitLocOpBuilder &b, Value value, IntegerType element);

/// Builds an op on values that may mix scalars and vectors.
template <typename OpT, typename... Values>
Value createOnLanes(ImplicitLocOpBuilder &b, Values... values) {
  SmallVector<Value> operands = spreadAlike(b, {Value(values)...});
  return OpT::create(b, operands.back().getType(), operands);
}

Value compareOnLanes(ImplicitLocOpBuilder &b, arith::CmpIPredicate predicate,
                     Value lhs, Value rhs);

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_LANES_H
