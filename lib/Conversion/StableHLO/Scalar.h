#ifndef PROF_LIB_CONVERSION_STABLEHLO_SCALAR_H
#define PROF_LIB_CONVERSION_STABLEHLO_SCALAR_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "prof/Dialect/IR/TensorBuilder.h"

namespace mlir::prof::hlo {

/// A scalar value with operators, so that formulas read as formulas. Integers
/// compare and shift as unsigned.
class Scalar {
public:
  Scalar(ImplicitLocOpBuilder &builder, Value value)
      : b(&builder), value(value) {}
  operator Value() const { return value; }

  /// A constant of this scalar's type.
  Scalar like(double number) const {
    return {*b,
            arith::ConstantOp::create(*b, getScalarAttr(getType(), number))};
  }
  Scalar bits(const APInt &pattern) const {
    return {*b, arith::ConstantOp::create(
                    *b, IntegerAttr::get(getType(), pattern))};
  }
  Type getType() const { return value.getType(); }
  unsigned getWidth() const { return getType().getIntOrFloatBitWidth(); }

  template <typename OpT, typename... Rest>
  Scalar apply(Rest... rest) const {
    return {*b, OpT::create(*b, value, Value(rest)...)};
  }
  Scalar to(Type type, bool isUnsigned = true) const {
    return {*b, convertScalar(*b, value, type, isUnsigned, isUnsigned)};
  }
  Scalar bitcast(Type type) const {
    return {*b, type == getType() ? value
                                  : arith::BitcastOp::create(*b, type, value)};
  }
  Scalar asInteger() const { return bitcast(b->getIntegerType(getWidth())); }
  Scalar compare(arith::CmpFPredicate predicate, Value other) const {
    return {*b, arith::CmpFOp::create(*b, predicate, value, other)};
  }
  Scalar compare(arith::CmpIPredicate predicate, Value other) const {
    return {*b, arith::CmpIOp::create(*b, predicate, value, other)};
  }
  Scalar isNan() const { return compare(arith::CmpFPredicate::UNO, value); }
  Scalar abs() const { return apply<math::AbsFOp>(); }
  Scalar log() const { return apply<math::LogOp>(); }
  Scalar exp() const { return apply<math::ExpOp>(); }
  Scalar sqrt() const { return apply<math::SqrtOp>(); }
  Scalar operator-() const { return apply<arith::NegFOp>(); }
  /// `*this ? chosen : otherwise`.
  Scalar select(Value chosen, Value otherwise) const {
    return apply<arith::SelectOp>(chosen, otherwise);
  }

#define PROF_SCALAR_OPERATOR(symbol, onFloats, onIntegers)                     \
  friend Scalar operator symbol(Scalar x, Scalar y) {                          \
    return isa<FloatType>(x.getType()) ? x.onFloats : x.onIntegers;            \
  }                                                                            \
  friend Scalar operator symbol(Scalar x, double y) {                          \
    return x symbol x.like(y);                                                 \
  }                                                                            \
  friend Scalar operator symbol(double x, Scalar y) {                          \
    return y.like(x) symbol y;                                                 \
  }
  PROF_SCALAR_OPERATOR(+, apply<arith::AddFOp>(y), apply<arith::AddIOp>(y))
  PROF_SCALAR_OPERATOR(-, apply<arith::SubFOp>(y), apply<arith::SubIOp>(y))
  PROF_SCALAR_OPERATOR(*, apply<arith::MulFOp>(y), apply<arith::MulIOp>(y))
  PROF_SCALAR_OPERATOR(/, apply<arith::DivFOp>(y), apply<arith::DivUIOp>(y))
  PROF_SCALAR_OPERATOR(<, compare(arith::CmpFPredicate::OLT, y),
                       compare(arith::CmpIPredicate::ult, y))
#undef PROF_SCALAR_OPERATOR
  Scalar equals(Value other) const {
    return isa<FloatType>(getType()) ? compare(arith::CmpFPredicate::OEQ, other)
                                     : compare(arith::CmpIPredicate::eq, other);
  }
  Scalar operator&(Scalar y) const { return apply<arith::AndIOp>(y); }
  Scalar operator|(Scalar y) const { return apply<arith::OrIOp>(y); }
  Scalar operator^(Scalar y) const { return apply<arith::XOrIOp>(y); }
  Scalar operator<<(unsigned n) const { return apply<arith::ShLIOp>(like(n)); }
  Scalar operator>>(unsigned n) const { return apply<arith::ShRUIOp>(like(n)); }

private:
  ImplicitLocOpBuilder *b;
  Value value;
};

/// A key that orders floats as signed integers: -NaN < -0 < +0 < NaN.
inline Scalar getTotalOrderKey(Scalar x) {
  Scalar bits = x.asInteger();
  return bits ^ (bits.apply<arith::ShRSIOp>(bits.like(x.getWidth() - 1)) >> 1);
}

// SpecialFunctions.cpp. These take f32 or f64.
Scalar emitErfInv(Scalar x);
Scalar emitLgamma(Scalar x);
Scalar emitDigamma(Scalar x);

} // namespace mlir::prof::hlo

#endif // PROF_LIB_CONVERSION_STABLEHLO_SCALAR_H
