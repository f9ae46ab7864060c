#include "prof/Dialect/IR/OpAttributes.h"

namespace mlir::prof {

Attribute getOpAttribute(Operation *op, StringRef name) {
  if (Attribute value = op->getAttr(name); value || op->isRegistered())
    return value;
  auto properties =
      dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  return properties ? properties.get(name) : Attribute();
}

void setOpAttribute(Operation *op, StringRef name, Attribute value) {
  NamedAttrList properties;
  if (!op->isRegistered())
    properties =
        dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  if (!properties.get(name))
    return op->setAttr(name, value);
  properties.set(name, value);
  (void)op->setPropertiesFromAttribute(
      properties.getDictionary(op->getContext()), nullptr);
}

std::string getAttributeText(Operation *op, StringRef name) {
  Attribute value = getOpAttribute(op, name);
  if (auto opaque = dyn_cast_if_present<OpaqueAttr>(value))
    return opaque.getAttrData().str();
  std::string text;
  if (value)
    llvm::raw_string_ostream(text) << value;
  return text;
}

} // namespace mlir::prof
