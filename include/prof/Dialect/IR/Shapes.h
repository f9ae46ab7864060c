// The dialect's types, and arithmetic on shapes.

#ifndef PROF_DIALECT_IR_SHAPES_H
#define PROF_DIALECT_IR_SHAPES_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace mlir::prof {

using Shape = SmallVector<int64_t>;

/// Sizes stay far enough below 2^63 that index arithmetic cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

/// f64, f32, f16, bf16, the signed 8-bit floats, and i1, i8, i16, i32, i64.
bool isSupportedElementType(Type type);

/// Whether the shape is static and has at most `kMaxElements` elements.
bool isSupportedShape(ArrayRef<int64_t> shape);

bool isSupportedTensor(Type type);

inline RankedTensorType getTensorType(Value value) {
  return cast<RankedTensorType>(value.getType());
}
inline ArrayRef<int64_t> getShape(Value value) {
  return getTensorType(value).getShape();
}
inline int64_t getRank(Value value) { return getTensorType(value).getRank(); }
inline Type getElementType(Value value) {
  return getTensorType(value).getElementType();
}
inline int64_t getNumElements(Value value) {
  return getTensorType(value).getNumElements();
}

/// An i1 takes a byte.
int64_t getElementBytes(Type elementType);

/// What a tensor takes in memory, where elements of under a byte are packed as
/// XLA packs them. None if its type does not tell, as when it is sparse or
/// dynamic.
std::optional<int64_t> findByteSize(Type type);

inline int64_t getByteSize(Type type) { return findByteSize(type).value_or(0); }

/// Such as "bf16".
std::string getTypeName(Type type);

/// Row-major strides, in elements.
Shape getStrides(ArrayRef<int64_t> shape);

/// Whether `dims` are distinct dimensions of a tensor of that rank.
bool areDistinctDims(ArrayRef<int64_t> dims, int64_t rank);

/// The dimensions below `rank` that are not in `dims`, in order.
Shape getOtherDims(ArrayRef<int64_t> dims, int64_t rank);

/// `values[i]` for each i in `positions`.
Shape pick(ArrayRef<int64_t> values, ArrayRef<int64_t> positions);

/// Inclusive at both ends.
struct Interval {
  int64_t low = 0, high = 0;
};

/// Bounds `expr` over the indices of `domain`. Fails unless it is affine.
std::optional<Interval> getBounds(AffineExpr expr, ArrayRef<int64_t> domain);

/// `constant + sum of coefficients[i] * d_i`.
struct LinearForm {
  Shape coefficients;
  int64_t constant = 0;
};

/// Fails if `expr` divides or takes a remainder.
std::optional<LinearForm> getLinearForm(AffineExpr expr, unsigned dimCount);

/// Where `map` reads in a row-major tensor of the shape `input`: the first
/// element, and how far a step along each dimension moves. Fails as above.
std::optional<LinearForm> getFlatForm(AffineMap map, ArrayRef<int64_t> input);

/// How many elements in a row are adjacent, walking `shape` with those steps.
int64_t getRunLength(ArrayRef<int64_t> shape, ArrayRef<int64_t> steps);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_SHAPES_H
