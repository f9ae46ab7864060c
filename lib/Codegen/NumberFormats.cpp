#include "prof/Codegen/NumberFormats.h"

#include "prof/Codegen/Lanes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof::codegen {

using namespace arith;

bool isNarrowFloat(Type element) {
  return isa<FloatType>(element) && element.getIntOrFloatBitWidth() < 32;
}

Type getComputeType(Type element) {
  if (element.isIndex())
    return IntegerType::get(element.getContext(), 64);
  return isNarrowFloat(element) ? Float32Type::get(element.getContext())
                                : element;
}

Type getStorageType(Type element) {
  if (!isNarrowFloat(element) && !element.isInteger(1))
    return element;
  return IntegerType::get(element.getContext(),
                          std::max(element.getIntOrFloatBitWidth(), 8u));
}

namespace {
/// Bit manipulation on i32 and f32 lanes.
struct Bits {
  Bits(ImplicitLocOpBuilder &b, Value like)
      : b(b), lanes(getLaneCount(like)),
        i32(getLaneType(b.getI32Type(), lanes)),
        f32(getLaneType(b.getF32Type(), lanes)) {}

  Value integer(int64_t value) { return getIntegerLike(b, i32, value); }
  Value real(double value) { return getFloatLike(b, f32, value); }
  template <typename OpT>
  Value with(Value x, int64_t constant) {
    return OpT::create(b, x, integer(constant));
  }
  Value test(CmpIPredicate predicate, Value x, int64_t constant) {
    return CmpIOp::create(b, predicate, x, integer(constant));
  }
  Value select(Value condition, Value chosen, Value otherwise) {
    return SelectOp::create(b, condition, chosen, otherwise);
  }
  Value isNan(Value x) { return CmpFOp::create(b, CmpFPredicate::UNO, x, x); }
  /// Drops low bits, rounding to nearest even.
  Value roundOff(Value x, int count) {
    Value odd = with<AndIOp>(with<ShRUIOp>(x, count), 1);
    return with<ShRUIOp>(
        AddIOp::create(b, with<AddIOp>(x, (1 << (count - 1)) - 1), odd), count);
  }

  ImplicitLocOpBuilder &b;
  int64_t lanes;
  Type i32, f32;
};

struct Float8 {
  explicit Float8(Type element) {
    const llvm::fltSemantics &format =
        cast<FloatType>(element).getFloatSemantics();
    auto code = [](const APFloat &value) {
      return value.bitcastToAPInt().getZExtValue();
    };
    mantissa = static_cast<int>(APFloat::semanticsPrecision(format)) - 1;
    bias = 1 - APFloat::semanticsMinExponent(format);
    largest = static_cast<int>(code(APFloat::getLargest(format)));
    nan = static_cast<int>(code(APFloat::getNaN(format)));
    hasInfinity = APFloat::semanticsHasInf(format);
  }
  /// The "FNUZ" formats use negative zero's code for NaN.
  bool hasNegativeZero() const { return nan != 0x80; }

  int mantissa, bias, largest, nan;
  bool hasInfinity;
};
} // namespace

static Value decodeFloat8(Bits &x, Value code, Float8 format) {
  ImplicitLocOpBuilder &b = x.b;
  Value magnitude = x.with<AndIOp>(code, 0x7f);
  Value normal = BitcastOp::create(
      b, x.f32,
      x.with<AddIOp>(x.with<ShLIOp>(magnitude, 23 - format.mantissa),
                     (127 - format.bias) << 23));
  Value subnormal =
      MulFOp::create(b, SIToFPOp::create(b, x.f32, magnitude),
                     x.real(std::ldexp(1, 1 - format.bias - format.mantissa)));
  Value value =
      x.select(x.test(CmpIPredicate::ult, magnitude, 1 << format.mantissa),
               subnormal, normal);
  value = x.select(format.hasNegativeZero()
                       ? x.test(CmpIPredicate::ugt, magnitude, format.largest)
                       : x.test(CmpIPredicate::eq, code, format.nan),
                   x.real(NAN), value);
  if (format.hasInfinity)
    value = x.select(x.test(CmpIPredicate::eq, magnitude, format.largest + 1),
                     x.real(INFINITY), value);
  return x.select(x.test(CmpIPredicate::uge, code, 0x80),
                  NegFOp::create(b, value), value);
}

static Value encodeFloat8(Bits &x, Value value, Float8 format) {
  ImplicitLocOpBuilder &b = x.b;
  Value bits = BitcastOp::create(b, x.i32, value);
  Value magnitude = x.with<AndIOp>(bits, 0x7fffffff);
  Value normal = x.with<SubIOp>(x.roundOff(magnitude, 23 - format.mantissa),
                                (127 - format.bias) << format.mantissa);
  Value subnormal = FPToSIOp::create(
      b, x.i32,
      math::RoundEvenOp::create(
          b, MulFOp::create(
                 b, math::AbsFOp::create(b, value),
                 x.real(std::ldexp(1, format.bias - 1 + format.mantissa)))));
  Value code =
      x.select(x.test(CmpIPredicate::ult, magnitude, (128 - format.bias) << 23),
               subnormal, normal);
  // The code after the largest finite one is infinity, or else NaN.
  code = x.select(x.isNan(value), x.integer(format.nan),
                  x.with<MinUIOp>(code, format.largest + 1));
  Value withSign =
      OrIOp::create(b, code, x.with<AndIOp>(x.with<ShRUIOp>(bits, 24), 0x80));
  return format.hasNegativeZero()
             ? withSign
             : x.select(x.test(CmpIPredicate::eq, code, 0), code, withSign);
}

Value decode(ImplicitLocOpBuilder &b, Value stored, Type element) {
  if (element.isInteger(1))
    return CmpIOp::create(b, CmpIPredicate::ne, stored,
                          getIntegerLike(b, stored.getType(), 0));
  if (!isNarrowFloat(element))
    return stored;
  Bits x(b, stored);
  if (element.isF16())
    return ExtFOp::create(
        b, x.f32,
        Value(BitcastOp::create(b, getLaneType(element, x.lanes), stored)));
  Value code = ExtUIOp::create(b, x.i32, stored);
  if (element.isBF16())
    return BitcastOp::create(b, x.f32, x.with<ShLIOp>(code, 16));
  return decodeFloat8(x, code, Float8(element));
}

Value encode(ImplicitLocOpBuilder &b, Value computed, Type element) {
  Bits x(b, computed);
  Type stored = getLaneType(getStorageType(element), x.lanes);
  if (element.isInteger(1))
    return ExtUIOp::create(b, stored, computed);
  if (!isNarrowFloat(element))
    return computed;
  if (element.isF16() || element.isBF16())
    return BitcastOp::create(
        b, stored,
        TruncFOp::create(b, getLaneType(element, x.lanes), computed));
  return TruncIOp::create(b, stored,
                          encodeFloat8(x, computed, Float8(element)));
}

Value emitConstant(ImplicitLocOpBuilder &b, TypedAttr scalar) {
  Type type = getComputeType(scalar.getType());
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return ConstantOp::create(
        b, type == real.getType()
               ? real
               : FloatAttr::get(type, real.getValueAsDouble()));
  return ConstantOp::create(
      b, IntegerAttr::get(type, cast<IntegerAttr>(scalar).getValue()));
}

static SmallVector<Value> emitScalarOp(ImplicitLocOpBuilder &b, Operation *op,
                                       ValueRange arguments) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return {emitConstant(b, constant.getValue())};
  SmallVector<Value> x = spreadAlike(b, arguments);
  int64_t lanes = getLaneCount(x[0]);
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  if (isa<BitcastOp>(op) && (isNarrowFloat(from) || isNarrowFloat(to)))
    return {decode(b, encode(b, x[0], from), to)};
  if (isa<IndexCastOp, IndexCastUIOp>(op) &&
      (isa<IndexCastOp>(op) || from.isIndex() || from.isInteger(64)))
    return {castInteger(b, x[0], cast<IntegerType>(getComputeType(to)))};
  if (isa<IndexCastUIOp>(op))
    return {ExtUIOp::create(b, getLaneType(b.getI64Type(), lanes), x[0])};
  if (isa<math::FPowIOp>(op))
    return {math::PowFOp::create(b, x[0],
                                 SIToFPOp::create(b, x[0].getType(), x[1]))};
  // As in XLA, NaN propagates but the order of zeros is not kept: LLVM's exact
  // form takes several times as long.
  if (isa<MaximumFOp, MinimumFOp>(op)) {
    Value wins = CmpFOp::create(
        b, isa<MaximumFOp>(op) ? CmpFPredicate::OGT : CmpFPredicate::OLT, x[0],
        x[1]);
    return {SelectOp::create(b,
                             CmpFOp::create(b, CmpFPredicate::UNO, x[0], x[0]),
                             x[0], SelectOp::create(b, wins, x[0], x[1]))};
  }

  SmallVector<Value> results{x[0]};
  if (!isa<ExtFOp, TruncFOp>(op) ||
      getComputeType(from) != getComputeType(to)) {
    OperationState state(b.getLoc(), op->getName(), x, {});
    for (Type type : op->getResultTypes())
      state.addTypes(getLaneType(getComputeType(type), lanes));
    state.propertiesAttr = op->getPropertiesAsAttribute();
    results = static_cast<OpBuilder &>(b).create(state)->getResults();
  }
  // A GPU's own instruction errs by a quarter of bf16's rounding.
  if (auto tanh = results[0].getDefiningOp<math::TanhOp>();
      isa<math::TanhOp>(op) && to.isBF16())
    tanh.setFastmath(FastMathFlags::afn);
  if (isNarrowFloat(to) && isa<TruncFOp, SIToFPOp, UIToFPOp>(op))
    results[0] = decode(b, encode(b, results[0], to), to);
  return results;
}

SmallVector<Value> emitBody(ImplicitLocOpBuilder &b, Region &body,
                            ValueRange arguments) {
  llvm::SmallDenseMap<Value, Value> values;
  auto define = [&](ValueRange from, ValueRange to) {
    for (auto [original, emitted] : llvm::zip(from, to))
      values[original] = emitted;
  };
  auto getOperands = [&](Operation &op) {
    return llvm::map_to_vector(op.getOperands(), [&](Value operand) {
      return values.lookup(operand);
    });
  };
  define(body.getArguments(), arguments);
  for (Operation &op : body.front().without_terminator())
    define(op.getResults(), emitScalarOp(b, &op, getOperands(op)));
  return SmallVector<Value>(getOperands(body.front().back()));
}

Value foldLanes(ImplicitLocOpBuilder &b, Region &body, Value vector) {
  int64_t lanes = getLaneCount(vector), half = lanes / 2;
  if (lanes == 1)
    return vector;
  Value folded = foldLanes(b, body,
                           emitBody(b, body,
                                    {takeLanes(b, vector, 0, half),
                                     takeLanes(b, vector, half, half)})[0]);
  return lanes % 2 ? emitBody(b, body,
                              {folded, takeLanes(b, vector, lanes - 1, 1)})[0]
                   : folded;
}

} // namespace mlir::prof::codegen
