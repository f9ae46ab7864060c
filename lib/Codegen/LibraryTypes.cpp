#include "prof/Codegen/LibraryCalls.h"

namespace mlir::prof::codegen {

std::string LibraryTypes::getName(Type operand) const {
  return tf32 ? "tf32" : getTypeName(operand);
}

LibraryTypes LibraryTypes::convertTo(Type operands, Type written) const {
  bool isAsAsked = lhs == operands && rhs == operands;
  return {operands, operands, written, false, isAsAsked ? Type() : operands};
}

std::optional<LibraryTypes> LibraryTypes::of(Operation *op) {
  LibraryTypes asked{getElementType(op->getOperand(0)),
                     getElementType(op->getOperand(1)),
                     getElementType(op->getResult(0))};
  if (asked.result.isInteger() &&
      (!asked.lhs.isInteger(8) || !asked.rhs.isInteger(8) ||
       asked.result.getIntOrFloatBitWidth() < 32))
    return std::nullopt;
  return asked;
}

} // namespace mlir::prof::codegen
