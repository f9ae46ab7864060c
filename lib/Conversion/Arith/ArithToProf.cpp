// Constants, and `arith` and `math` ops on scalars and tensors.

#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof {

FailureOr<Value> convertConstant(Converter &c, Attribute value) {
  auto typed = dyn_cast_if_present<TypedAttr>(value);
  if (!typed)
    return c.invalid("it needs a typed value");
  Type type = lowerType(typed.getType());
  if (!isSupportedTensor(type) || isa<VectorType>(typed.getType()))
    return c.unsupported("its type is not supported");
  auto tensor = cast<RankedTensorType>(type);
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return c.b.splat(
        {}, IntegerAttr::get(tensor.getElementType(), integer.getValue()));
  if (isa<FloatAttr>(value))
    return c.b.splat({}, typed);
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value))
    return Value(ConstantOp::create(
        c.b, DenseElementsAttr::getFromRawBuffer(tensor, dense.getRawData())));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return Value(ConstantOp::create(
        c.b, DenseResourceElementsAttr::get(tensor, resource.getRawHandle())));
  return c.unsupported("this kind of constant is not supported");
}

SmallVector<Value> cloneAsScalarOp(ImplicitLocOpBuilder &b, Operation *op,
                                   ValueRange operands) {
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect != "arith" && dialect != "math")
    return {};
  SmallVector<Type> types;
  for (Type type : op->getResultTypes())
    types.push_back(getElementTypeOrSelf(lowerType(type)));
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    if (types[0].isInteger(1))
      return {arith::TruncIOp::create(b, types[0], operands[0])};
    return {
        convertScalar(b, operands[0], types[0], isa<arith::IndexCastUIOp>(op))};
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    if (auto integer = dyn_cast<IntegerAttr>(constant.getValue()))
      return {arith::ConstantOp::create(
          b, IntegerAttr::get(types[0], integer.getValue()))};
  OperationState state(b.getLoc(), op->getName(), operands, types);
  state.propertiesAttr = op->getPropertiesAsAttribute();
  return static_cast<OpBuilder &>(b).create(state)->getResults();
}

/// Expands an `affine.apply` into arithmetic on i64.
static Value expandAffineApply(ImplicitLocOpBuilder &b,
                               affine::AffineApplyOp op, ValueRange operands) {
  SmallVector<Value> indices;
  for (Value operand : operands)
    indices.push_back(arith::IndexCastOp::create(b, b.getIndexType(), operand));
  unsigned dims = op.getMap().getNumDims();
  Value index =
      affine::expandAffineExpr(b, b.getLoc(), op.getMap().getResult(0),
                               ValueRange(indices).take_front(dims),
                               ValueRange(indices).drop_front(dims));
  return arith::IndexCastOp::create(b, b.getI64Type(), index);
}

FailureOr<SmallVector<Value>> liftScalarOp(Converter &c, Operation *op,
                                           ValueRange tensors,
                                           ArrayRef<int64_t> shape) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    FailureOr<Value> scalar = convertConstant(c, constant.getValue());
    if (failed(scalar))
      return failure();
    return SmallVector<Value>{c.b.broadcast(*scalar, shape)};
  }
  auto apply = dyn_cast<affine::AffineApplyOp>(op);
  StringRef dialect = op->getName().getDialectNamespace();
  auto isSupported = [](Type type) {
    return !isa<VectorType>(type) &&
           isSupportedElementType(getElementTypeOrSelf(lowerType(type)));
  };
  if ((!apply && dialect != "arith" && dialect != "math") || tensors.empty() ||
      op->getName().stripDialect().starts_with("scaling_") ||
      !llvm::all_of(op->getOperandTypes(), isSupported) ||
      !llvm::all_of(op->getResultTypes(), isSupported))
    return c.unsupported("no lowering for " + op->getName().getStringRef() +
                         " on these types");
  SmallVector<Value> inputs, results;
  for (Value tensor : tensors)
    inputs.push_back(getRank(tensor) == 0 ? c.b.broadcast(tensor, shape)
                                          : tensor);
  for (unsigned i : llvm::seq(op->getNumResults()))
    results.push_back(
        c.b.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange x) {
          return apply ? expandAffineApply(b, apply, x)
                       : cloneAsScalarOp(b, op, x)[i];
        }));
  return results;
}

LogicalResult convertArithOp(Converter &c, Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    // A vector constant serves only loop nests, which clone it.
    if (isa<VectorType>(constant.getType()))
      return c.define(op, c.b.splat({}, c.b.getI1Type(), 0));
    FailureOr<Value> value = convertConstant(c, constant.getValue());
    return failed(value) ? failure() : c.define(op, *value);
  }
  SmallVector<Value> operands = c.get(op->getOperands());
  if (operands.empty() ||
      !llvm::all_of(ValueRange(operands).getTypes(), isSupportedTensor))
    return c.unsupported("its operands' types are not supported");
  auto results = liftScalarOp(c, op, operands, getShape(operands.back()));
  return failed(results) ? failure() : c.define(op, *results);
}

} // namespace mlir::prof
