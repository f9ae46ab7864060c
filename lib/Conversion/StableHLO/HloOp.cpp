#include "HloOp.h"

#include "PackedTypes.h"

#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Support/FieldText.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::hlo {

std::string getEnum(Operation *op, StringRef name) {
  std::string text = getAttributeText(op, name);
  StringRef trimmed = StringRef(text).rtrim("> \"");
  return trimmed.substr(trimmed.find_last_of(" <\"") + 1).str();
}

HloOp::HloOp(Converter &c, Operation *op)
    : c(c), b(c.b), op(op), operands(c.get(op->getOperands())) {
  if (operands.size() == op->getNumOperands())
    for (auto [operand, type] : llvm::zip(operands, op->getOperandTypes()))
      operand = unpack(b, operand, type);
}

LogicalResult HloOp::define(ValueRange values) {
  if (values.size() == 1 && op->getNumResults() == 1)
    return c.define(op, pack(b, values[0], op->getResult(0).getType()));
  return c.define(op, values);
}

std::optional<Shape> HloOp::findIntegers(StringRef name, Value tensor) {
  if (!name.empty() && op->hasAttr(name))
    return getList(name);
  constexpr int64_t kMaxCount = 1 << 16;
  ConstantEvaluator evaluator;
  Shape values;
  for (int64_t i = 0; i < getNumElements(tensor); ++i) {
    auto value =
        dyn_cast_if_present<IntegerAttr>(evaluator.getElement(tensor, i));
    if (!value || i == kMaxCount)
      return std::nullopt;
    values.push_back(value.getValue().getSExtValue());
  }
  return values;
}

bool HloOp::check(bool condition, const Twine &problem) {
  if (!condition) {
    valid = false;
    (void)c.invalid(problem);
  }
  return valid;
}

int64_t HloOp::getInteger(StringRef name, std::optional<int64_t> fallback) {
  if (auto value = dyn_cast_if_present<IntegerAttr>(getOpAttribute(op, name)))
    return value.getValue().sextOrTrunc(64).getSExtValue();
  check(fallback.has_value(), "it needs the integer '" + name + "'");
  return fallback.value_or(0);
}

Shape HloOp::getList(StringRef name) {
  std::optional<Shape> values = readList(op, name);
  check(values.has_value(), "'" + name + "' must be a list of integers");
  return values.value_or(Shape());
}

Shape HloOp::getList(StringRef name, int64_t count, int64_t least,
                     std::optional<int64_t> fallback) {
  Shape values = getList(name);
  if (values.empty() && fallback)
    return Shape(count, *fallback);
  if (check(std::ssize(values) == count &&
                llvm::all_of(values,
                             [&](int64_t value) {
                               return value >= least &&
                                      value <= INT32_MAX * int64_t{256};
                             }),
            "'" + name + "' needs " + Twine(count) + " values within range"))
    return values;
  return Shape(count, 1);
}

Shape HloOp::getField(StringRef text, StringRef name) {
  std::optional<Shape> values = readField(text, name);
  check(values.has_value(), "'" + name + "' must be a list of integers");
  return values.value_or(Shape());
}

std::pair<Shape, Shape> HloOp::getPadding(int64_t count) {
  Shape pairs = getList("padding", 2 * count, INT32_MIN, 0), low, high;
  for (int64_t i = 0; i < count; ++i) {
    low.push_back(pairs[2 * i]);
    high.push_back(pairs[2 * i + 1]);
  }
  return {low, high};
}

bool HloOp::checkDims(ArrayRef<int64_t> dims, Value tensor) {
  return check(areDistinctDims(dims, getRank(tensor)),
               "a dimension is repeated, or out of range for rank " +
                   Twine(getRank(tensor)));
}

Type HloOp::getResultElementType(unsigned result) {
  auto tensor =
      result < op->getNumResults()
          ? dyn_cast<TensorType>(lowerType(op->getResult(result).getType()))
          : TensorType();
  return check(static_cast<bool>(tensor), "it needs a tensor result")
             ? tensor.getElementType()
             : b.getF32Type();
}

FailureOr<Shape> HloOp::getResultShape(std::optional<unsigned> position) {
  if (position && *position < operands.size())
    if (std::optional<Shape> shape = c.getIntegers(op->getOperand(*position)))
      return *shape;
  return c.getDeclaredShape(op->getResults().back());
}

Value HloOp::getIndices(unsigned position) {
  Value indices = operands[position];
  if (getElementType(indices).isInteger(64))
    return indices;
  bool isUnsigned = hasUnsignedElements(op->getOperand(position).getType());
  return b.map(indices, [&](ImplicitLocOpBuilder &inner, ValueRange x) {
    return convertScalar(inner, x[0], inner.getI64Type(), isUnsigned);
  });
}

} // namespace mlir::prof::hlo
