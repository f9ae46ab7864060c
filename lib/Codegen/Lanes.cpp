#include "prof/Codegen/Lanes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof::codegen {

int64_t getLaneCount(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 1;
}

Type getLaneType(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

Value spread(ImplicitLocOpBuilder &b, Value value, int64_t lanes) {
  if (lanes == 1 || isa<VectorType>(value.getType()))
    return value;
  return b.createOrFold<vector::BroadcastOp>(
      VectorType::get(lanes, value.getType()), value);
}

SmallVector<Value> spreadAlike(ImplicitLocOpBuilder &b, ValueRange values) {
  int64_t lanes = 1;
  for (Value value : values)
    lanes = std::max(lanes, getLaneCount(value));
  return llvm::map_to_vector(
      values, [&](Value value) { return spread(b, value, lanes); });
}

Value takeLanes(ImplicitLocOpBuilder &b, Value value, int64_t first,
                int64_t count) {
  if (getLaneCount(value) == 1)
    return value;
  if (count == 1)
    return vector::ExtractOp::create(b, value, first);
  return vector::ShuffleOp::create(
      b, value, value, llvm::to_vector(llvm::seq(first, first + count)));
}

Value joinLanes(ImplicitLocOpBuilder &b, ValueRange scalars) {
  if (scalars.size() == 1)
    return scalars[0];
  return vector::FromElementsOp::create(
      b, VectorType::get(std::ssize(scalars), scalars[0].getType()), scalars);
}

static Value getConstantLike(ImplicitLocOpBuilder &b, Type type,
                             TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(type))
    scalar = DenseElementsAttr::get(vector, Attribute(scalar));
  return arith::ConstantOp::create(b, scalar);
}

Value getIntegerLike(ImplicitLocOpBuilder &b, Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  return getConstantLike(
      b, type,
      IntegerAttr::get(element,
                       APInt(element.getIntOrFloatBitWidth(), value,
                             /*isSigned=*/true, /*implicitTrunc=*/true)));
}

Value getFloatLike(ImplicitLocOpBuilder &b, Type type, double value) {
  return getConstantLike(b, type,
                         FloatAttr::get(getElementTypeOrSelf(type), value));
}

Value castInteger(ImplicitLocOpBuilder &b, Value value, IntegerType element) {
  unsigned width = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type type = getLaneType(element, getLaneCount(value));
  if (width < element.getWidth())
    return arith::ExtSIOp::create(b, type, value);
  return width == element.getWidth() ? value
                                     : arith::TruncIOp::create(b, type, value);
}

Value compareOnLanes(ImplicitLocOpBuilder &b, arith::CmpIPredicate predicate,
                     Value lhs, Value rhs) {
  SmallVector<Value> operands = spreadAlike(b, {lhs, rhs});
  return arith::CmpIOp::create(b, predicate, operands[0], operands[1]);
}

} // namespace mlir::prof::codegen
