#include "prof/Dialect/IR/TensorBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::prof {

TypedAttr getScalarAttr(Type type, double value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value);
  return IntegerAttr::get(
      type, APInt(type.getIntOrFloatBitWidth(), static_cast<int64_t>(value),
                  /*isSigned=*/true, /*implicitTrunc=*/true));
}

SmallVector<Type> getElementTypes(ValueRange tensors) {
  return llvm::map_to_vector(
      tensors, [](Value tensor) { return getElementType(tensor); });
}

static Value convertFloatToInteger(ImplicitLocOpBuilder &b, Value value,
                                   IntegerType type, bool toUnsigned) {
  // As XLA does: saturate, and make NaN zero. In LLVM both would be poison.
  if (value.getType().getIntOrFloatBitWidth() < 32)
    value = arith::ExtFOp::create(b, b.getF32Type(), value);
  unsigned width = type.getWidth();
  auto real = [&](double number) -> Value {
    return arith::ConstantOp::create(b, getScalarAttr(value.getType(), number));
  };
  auto pickIf = [&](arith::CmpFPredicate predicate, Value bound,
                    const APInt &chosen, Value otherwise) -> Value {
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, predicate, value, bound),
        arith::ConstantOp::create(b, IntegerAttr::get(type, chosen)),
        otherwise);
  };
  double limit =
      std::ldexp(1, static_cast<int>(toUnsigned ? width : width - 1));
  Value result = toUnsigned ? Value(arith::FPToUIOp::create(b, type, value))
                            : Value(arith::FPToSIOp::create(b, type, value));
  result = pickIf(arith::CmpFPredicate::OGE, real(limit),
                  toUnsigned ? APInt::getMaxValue(width)
                             : APInt::getSignedMaxValue(width),
                  result);
  result = pickIf(arith::CmpFPredicate::OLE, real(toUnsigned ? 0 : -limit),
                  toUnsigned ? APInt::getZero(width)
                             : APInt::getSignedMinValue(width),
                  result);
  return pickIf(arith::CmpFPredicate::UNO, value, APInt::getZero(width),
                result);
}

Value convertScalar(ImplicitLocOpBuilder &b, Value value, Type type,
                    bool fromUnsigned, bool toUnsigned) {
  Type from = value.getType();
  if (from == type)
    return value;
  unsigned fromWidth = from.getIntOrFloatBitWidth();
  unsigned toWidth = type.getIntOrFloatBitWidth();
  if (toWidth == 1) {
    Value zero = arith::ConstantOp::create(b, getScalarAttr(from, 0));
    if (isa<FloatType>(from))
      return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, value, zero);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value, zero);
  }
  if (isa<FloatType>(from)) {
    if (auto integer = dyn_cast<IntegerType>(type))
      return convertFloatToInteger(b, value, integer, toUnsigned);
    if (fromWidth < toWidth)
      return arith::ExtFOp::create(b, type, value);
    if (fromWidth == toWidth)
      value = arith::ExtFOp::create(b, b.getF32Type(), value);
    return arith::TruncFOp::create(b, type, value);
  }
  fromUnsigned |= fromWidth == 1;
  if (isa<FloatType>(type))
    return fromUnsigned ? Value(arith::UIToFPOp::create(b, type, value))
                        : Value(arith::SIToFPOp::create(b, type, value));
  if (fromWidth > toWidth)
    return arith::TruncIOp::create(b, type, value);
  return fromUnsigned ? Value(arith::ExtUIOp::create(b, type, value))
                      : Value(arith::ExtSIOp::create(b, type, value));
}

static RankedTensorType withShape(Value like, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, getElementType(like));
}

Value TensorBuilder::splat(ArrayRef<int64_t> shape, TypedAttr value) {
  return ConstantOp::create(
      *this,
      DenseElementsAttr::get(RankedTensorType::get(shape, value.getType()),
                             Attribute(value)));
}

Value TensorBuilder::iota(ArrayRef<int64_t> shape, int64_t dimension) {
  return IotaOp::create(*this, RankedTensorType::get(shape, getI64Type()),
                        dimension);
}

Value TensorBuilder::reshape(Value input, ArrayRef<int64_t> shape) {
  if (getShape(input) == shape)
    return input;
  return ReshapeOp::create(*this, withShape(input, shape), input);
}

AffineMap TensorBuilder::getMap(size_t rank, ArrayRef<AffineExpr> results) {
  return AffineMap::get(rank, 0, results, getContext());
}

Value TensorBuilder::view(Value input, ArrayRef<int64_t> shape,
                          ArrayRef<AffineExpr> index) {
  AffineMap map = getMap(shape.size(), index);
  if (map.isIdentity() && getShape(input) == shape)
    return input;
  return ViewOp::create(*this, withShape(input, shape), input, map);
}

Value TensorBuilder::broadcast(Value input, ArrayRef<int64_t> shape,
                               ArrayRef<int64_t> dims) {
  SmallVector<AffineExpr> index;
  for (auto [size, dim] : llvm::zip(getShape(input), dims))
    index.push_back(size == 1 && shape[dim] != 1 ? getAffineConstantExpr(0)
                                                 : getAffineDimExpr(dim));
  return view(input, shape, index);
}

Value TensorBuilder::broadcast(Value input, ArrayRef<int64_t> shape) {
  int64_t rank = std::ssize(shape);
  return broadcast(input, shape,
                   llvm::to_vector(llvm::seq(
                       std::max<int64_t>(rank - getRank(input), 0), rank)));
}

Value TensorBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  SmallVector<AffineExpr> index(permutation.size());
  for (auto [position, dim] : llvm::enumerate(permutation))
    index[dim] = getAffineDimExpr(position);
  return view(input, pick(getShape(input), permutation), index);
}

Value TensorBuilder::slice(Value input, ArrayRef<int64_t> starts,
                           ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  SmallVector<AffineExpr> index;
  for (auto [dim, start] : llvm::enumerate(starts))
    index.push_back(
        getAffineDimExpr(dim) * (strides.empty() ? 1 : strides[dim]) + start);
  return view(input, sizes, index);
}

Value TensorBuilder::reverse(Value input, ArrayRef<int64_t> dims) {
  SmallVector<AffineExpr> index(
      getMultiDimIdentityMap(getRank(input)).getResults());
  for (int64_t dim : dims)
    index[dim] = (getShape(input)[dim] - 1) - index[dim];
  return view(input, getShape(input), index);
}

Value TensorBuilder::pad(Value input, Value padding, ArrayRef<int64_t> low,
                         ArrayRef<int64_t> high, ArrayRef<int64_t> interior) {
  Shape gaps = interior.empty() ? Shape(low.size(), 0) : Shape(interior);
  Shape shape(getShape(input));
  for (auto [size, before, after, gap] : llvm::zip(shape, low, high, gaps))
    size += before + after + std::max<int64_t>(size - 1, 0) * gap;
  auto isZero = [](int64_t value) { return value == 0; };
  if (shape == getShape(input) && llvm::all_of(low, isZero) &&
      llvm::all_of(gaps, isZero))
    return input;
  return PadOp::create(*this, withShape(input, shape), input, padding, low,
                       gaps);
}

Value TensorBuilder::concat(ValueRange inputs, int64_t dimension) {
  if (inputs.size() == 1)
    return inputs[0];
  Shape shape(getShape(inputs[0]));
  for (Value input : inputs.drop_front())
    if (dimension < getRank(input))
      shape[dimension] += getShape(input)[dimension];
  return ConcatOp::create(*this, withShape(inputs[0], shape), inputs,
                          dimension);
}

void TensorBuilder::fillBody(Region &region, TypeRange arguments,
                             ScalarBodyFn body) {
  Block &block = region.emplaceBlock();
  for (Type type : arguments)
    block.addArgument(type, getLoc());
  auto inner = ImplicitLocOpBuilder::atBlockEnd(getLoc(), &block);
  SmallVector<Value> results = body(inner, block.getArguments());
  YieldOp::create(inner, results);
}

Value TensorBuilder::map(ValueRange inputs, ScalarFn body) {
  // The body decides the element type, so the result is retyped afterwards.
  auto op = MapOp::create(*this, inputs[0].getType(), inputs);
  fillBody(op.getBody(), getElementTypes(inputs),
           [&](ImplicitLocOpBuilder &b, ValueRange arguments) {
             Value result = body(b, arguments);
             op.getResult().setType(op.getType().clone(result.getType()));
             return SmallVector<Value>{result};
           });
  return op;
}

Value TensorBuilder::convert(Value input, Type elementType) {
  if (getElementType(input) == elementType)
    return input;
  return map(input, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    return convertScalar(b, x[0], elementType);
  });
}

ReduceOp TensorBuilder::reduce(ValueRange inputs, ValueRange inits,
                               ArrayRef<int64_t> dims, ScalarBodyFn body) {
  Shape shape =
      pick(getShape(inputs[0]), getOtherDims(dims, getRank(inputs[0])));
  SmallVector<Value> operands(inputs);
  for (Value init : inits)
    operands.push_back(broadcast(init, shape));
  auto op = ReduceOp::create(
      *this, ValueRange(operands).take_back(inits.size()).getTypes(), operands,
      dims, /*ordered=*/false);
  SmallVector<Type> arguments = getElementTypes(inits);
  arguments.append(getElementTypes(inputs));
  fillBody(op.getBody(), arguments, body);
  return op;
}

static Value addScalars(ImplicitLocOpBuilder &b, ValueRange x) {
  if (isa<FloatType>(x[0].getType()))
    return arith::AddFOp::create(b, x[0], x[1]);
  if (x[0].getType().isInteger(1))
    return arith::OrIOp::create(b, x[0], x[1]);
  return arith::AddIOp::create(b, x[0], x[1]);
}

Value TensorBuilder::sum(Value input, ArrayRef<int64_t> dims) {
  return reduce(input, splat({}, getElementType(input), 0), dims,
                [](ImplicitLocOpBuilder &b, ValueRange x) {
                  return SmallVector<Value>{addScalars(b, x)};
                })
      .getResult(0);
}

Value TensorBuilder::add(Value lhs, Value rhs) {
  return map({lhs, rhs}, addScalars);
}

Value TensorBuilder::multiply(Value lhs, Value rhs) {
  return map({lhs, rhs}, [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
    if (isa<FloatType>(x[0].getType()))
      return arith::MulFOp::create(b, x[0], x[1]);
    return arith::MulIOp::create(b, x[0], x[1]);
  });
}

Value TensorBuilder::gather(Value input, ArrayRef<int64_t> shape,
                            ArrayRef<AffineExpr> index, ValueRange starts,
                            ArrayRef<int64_t> startDims) {
  if (starts.empty())
    return view(input, shape, index);
  return GatherOp::create(*this, withShape(input, shape), input, starts,
                          getMap(shape.size(), index), startDims);
}

Value TensorBuilder::scatter(Value input, Value updates,
                             ArrayRef<AffineExpr> index, ValueRange starts,
                             ArrayRef<int64_t> startDims, bool clamp,
                             ScalarFn combine) {
  auto op =
      ScatterOp::create(*this, input.getType(), input, updates, starts,
                        getMap(getRank(updates), index), startDims, clamp);
  fillBody(op.getBody(), getElementTypes({input, updates}),
           [&](ImplicitLocOpBuilder &b, ValueRange x) {
             return SmallVector<Value>{combine ? combine(b, x) : x[1]};
           });
  return op;
}

Value TensorBuilder::contract(Value lhs, Value rhs, ArrayRef<int64_t> lhsLabels,
                              ArrayRef<int64_t> rhsLabels,
                              ArrayRef<int64_t> resultLabels, Type elementType,
                              StringAttr precision) {
  llvm::SmallDenseMap<int64_t, int64_t> sizes;
  for (auto [label, size] : llvm::zip(lhsLabels, getShape(lhs)))
    sizes[label] = size;
  for (auto [label, size] : llvm::zip(rhsLabels, getShape(rhs)))
    sizes[label] = size;
  Shape shape;
  for (int64_t label : resultLabels)
    shape.push_back(sizes.lookup(label));
  return ContractOp::create(*this, RankedTensorType::get(shape, elementType),
                            lhs, rhs, lhsLabels, rhsLabels, resultLabels,
                            precision);
}

} // namespace mlir::prof
