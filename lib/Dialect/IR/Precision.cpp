#include "prof/Dialect/IR/Precision.h"

#include "prof/Support/FieldText.h"

namespace mlir::prof {

Precision Precision::of(Operation *op) {
  auto attribute = op->getAttrOfType<StringAttr>("precision");
  StringRef text = attribute ? attribute.getValue() : "";
  if (text == "default")
    return {Level::Default};
  if (text == "high")
    return {Level::High};
  std::string_view lhsType = getField(text, "lhs_precision_type");
  if (lhsType.empty())
    return {};
  return {.algorithm =
              Algorithm{std::string(lhsType),
                        std::string(getField(text, "rhs_precision_type")),
                        getField(text, "num_primitive_operations") != "1"}};
}

} // namespace mlir::prof
