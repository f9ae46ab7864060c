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
  int64_t passes = 1;
  if (StringRef(getField(text, "num_primitive_operations"))
          .getAsInteger(10, passes))
    passes = 1;
  return {.algorithm =
              Algorithm{std::string(lhsType),
                        std::string(getField(text, "rhs_precision_type")),
                        std::clamp<int64_t>(passes, 1, 64)}};
}

} // namespace mlir::prof
