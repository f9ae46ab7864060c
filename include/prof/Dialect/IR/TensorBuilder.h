// Builds `prof` ops as one would write NumPy, with result types inferred.

#ifndef PROF_DIALECT_IR_TENSORBUILDER_H
#define PROF_DIALECT_IR_TENSORBUILDER_H

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// Fills a scalar body: takes its arguments and returns what it yields.
using ScalarFn = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;
using ScalarBodyFn =
    function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;

/// A scalar of an integer or float type.
TypedAttr getScalarAttr(Type type, double value);

/// Builds `prof` ops and infers their types. Dimension numbers must be valid;
/// sizes that do not fit together are left for the verifier to find.
class TensorBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value splat(ArrayRef<int64_t> shape, TypedAttr value);
  Value splat(ArrayRef<int64_t> shape, Type elementType, double value) {
    return splat(shape, getScalarAttr(elementType, value));
  }
  Value iota(ArrayRef<int64_t> shape, int64_t dimension);
  Value reshape(Value input, ArrayRef<int64_t> shape);

  AffineMap getMap(size_t rank, ArrayRef<AffineExpr> results);
  Value view(Value input, ArrayRef<int64_t> shape, ArrayRef<AffineExpr> index);
  /// Input dimension i becomes `dims[i]`; one of size 1 is repeated.
  Value broadcast(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims);
  /// Aligns the last dimensions, as NumPy does.
  Value broadcast(Value input, ArrayRef<int64_t> shape);
  /// Result dimension i is input dimension `permutation[i]`.
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  Value slice(Value input, ArrayRef<int64_t> starts, ArrayRef<int64_t> sizes,
              ArrayRef<int64_t> strides = {});
  Value reverse(Value input, ArrayRef<int64_t> dims);
  Value pad(Value input, Value padding, ArrayRef<int64_t> low,
            ArrayRef<int64_t> high, ArrayRef<int64_t> interior = {});
  Value concat(ValueRange inputs, int64_t dimension);

  Value map(ValueRange inputs, ScalarFn body);
  /// Changes the element type. Integers are taken as signed.
  Value convert(Value input, Type elementType);

  /// `inits` are scalars, or have the results' shape.
  ReduceOp reduce(ValueRange inputs, ValueRange inits, ArrayRef<int64_t> dims,
                  ScalarBodyFn body);
  Value sum(Value input, ArrayRef<int64_t> dims);
  Value add(Value lhs, Value rhs);
  Value multiply(Value lhs, Value rhs);

  Value gather(Value input, ArrayRef<int64_t> shape, ArrayRef<AffineExpr> index,
               ValueRange starts, ArrayRef<int64_t> startDims);
  /// With no `combine`, updates replace what was there.
  Value scatter(Value input, Value updates, ArrayRef<AffineExpr> index,
                ValueRange starts, ArrayRef<int64_t> startDims, bool clamp,
                ScalarFn combine = nullptr);

  Value contract(Value lhs, Value rhs, ArrayRef<int64_t> lhsLabels,
                 ArrayRef<int64_t> rhsLabels, ArrayRef<int64_t> resultLabels,
                 Type elementType, StringAttr precision = {});

  /// Gives the empty `region` a block that ends in `prof.yield`.
  void fillBody(Region &region, TypeRange arguments, ScalarBodyFn body);
};

/// Converts a scalar between any two supported types.
Value convertScalar(ImplicitLocOpBuilder &builder, Value value, Type type,
                    bool fromUnsigned = false, bool toUnsigned = false);

/// The element type of each tensor.
SmallVector<Type> getElementTypes(ValueRange tensors);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_TENSORBUILDER_H
