#include "PackedTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof::hlo {

/// Marks the map that packs a tensor, so that unpacking can undo it.
static constexpr StringLiteral kPacksAttr = "prof.packs";

bool takesBytes(Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (!op->getName().getDialectNamespace().ends_with("hlo") ||
      op->getNumResults() != 1)
    return false;
  Type result = op->getResult(0).getType();
  if (name == "convert")
    return !isStoredAsBytes(result) || getElementTypeOrSelf(result).isInteger();
  if (name == "dot_general")
    return !isStoredAsBytes(result) &&
           llvm::all_of(op->getOperandTypes(), [](Type type) {
             return !isStoredAsBytes(type) ||
                    getElementTypeOrSelf(type).isInteger();
           });
  return llvm::is_contained(
      {"bitcast_convert", "broadcast_in_dim", "concatenate", "dynamic_slice",
       "gather", "optimization_barrier", "reshape", "slice", "transpose"},
      name);
}

static bool isPacked(Type type) {
  return isStoredAsBytes(type) &&
         getElementTypeOrSelf(type).getIntOrFloatBitWidth() == 4;
}

static Value getInteger(ImplicitLocOpBuilder &b, Type type, int64_t value) {
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, value));
}

Value unpack(TensorBuilder &b, Value bytes, Type type) {
  if (!isPacked(type))
    return bytes;
  ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
  if (Operation *packer = skipReshapes(bytes).getDefiningOp();
      packer && packer->hasAttr(kPacksAttr))
    return b.reshape(packer->getOperand(0).getDefiningOp()->getOperand(0),
                     shape);

  // As in XLA, the first of two elements is in the low bits.
  Shape pairs(getShape(bytes));
  pairs.push_back(2);
  Value spread = b.broadcast(bytes, pairs, getOtherDims({}, getRank(bytes)));
  bool isSigned =
      getElementTypeOrSelf(type).isInteger() && !hasUnsignedElements(type);
  Value elements =
      b.map({spread, b.iota(pairs, getRank(bytes))},
            [&](ImplicitLocOpBuilder &s, ValueRange x) -> Value {
              Value four = getInteger(s, s.getI8Type(), 4);
              Value isHigh = arith::TruncIOp::create(s, s.getI1Type(), x[1]);
              Value onTop = arith::SelectOp::create(
                  s, isHigh, x[0], arith::ShLIOp::create(s, x[0], four));
              if (isSigned)
                return arith::ShRSIOp::create(s, onTop, four);
              return arith::ShRUIOp::create(s, onTop, four);
            });
  return b.reshape(elements, shape);
}

Value pack(TensorBuilder &b, Value elements, Type type) {
  if (!isPacked(type) || getNumElements(elements) % 2 != 0)
    return elements;
  Value flat = b.reshape(elements, getNumElements(elements));
  auto take = [&](int64_t first) {
    return b.view(flat, getNumElements(flat) / 2,
                  b.getAffineDimExpr(0) * 2 + first);
  };
  Value bytes = b.map(
      {take(0), take(1)}, [](ImplicitLocOpBuilder &s, ValueRange x) -> Value {
        return arith::OrIOp::create(
            s, arith::AndIOp::create(s, x[0], getInteger(s, s.getI8Type(), 15)),
            arith::ShLIOp::create(s, x[1], getInteger(s, s.getI8Type(), 4)));
      });
  bytes.getDefiningOp()->setAttr(kPacksAttr, b.getUnitAttr());
  Shape shape(getShape(elements));
  shape.back() /= 2;
  return b.reshape(bytes, shape);
}

Value decodeBytes(TensorBuilder &b, Value elements, Type type) {
  return b.map(elements, [&](ImplicitLocOpBuilder &s, ValueRange x) -> Value {
    Value code = arith::ExtUIOp::create(s, s.getI32Type(), x[0]);
    auto number = [&](int64_t value) {
      return getInteger(s, s.getI32Type(), value);
    };
    auto is = [&](Value value, arith::CmpIPredicate predicate,
                  int64_t other) -> Value {
      return arith::CmpIOp::create(s, predicate, value, number(other));
    };
    constexpr int kMantissa = 23;
    Value bits;
    if (isa<Float8E8M0FNUType>(getElementTypeOrSelf(type))) {
      // The code is an exponent. The least is a subnormal f32, and the greatest
      // NaN.
      bits = arith::ShLIOp::create(s, code, number(kMantissa));
      for (int64_t extreme : {0, 255})
        bits = arith::SelectOp::create(
            s, is(code, arith::CmpIPredicate::eq, extreme),
            number((2 * extreme + 1) << (kMantissa - 1)), bits);
    } else {
      // From 2 on, each code is half an exponent more: 1, 1.5, 2, 3, 4 and 6.
      Value size = arith::AndIOp::create(s, code, number(7));
      bits = arith::SelectOp::create(
          s, is(size, arith::CmpIPredicate::ult, 2),
          arith::MulIOp::create(s, size, number(126 << kMantissa)),
          arith::ShLIOp::create(s, arith::AddIOp::create(s, size, number(252)),
                                number(kMantissa - 1)));
      bits = arith::OrIOp::create(
          s, bits,
          arith::ShLIOp::create(s, arith::AndIOp::create(s, code, number(8)),
                                number(28)));
    }
    return arith::BitcastOp::create(s, s.getF32Type(), bits);
  });
}

} // namespace mlir::prof::hlo
