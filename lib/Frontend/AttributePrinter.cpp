#include "AttributePrinter.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::syntax {

static bool isCost(NamedAttribute attribute) {
  return attribute.getName() == "prof.cost" ||
         attribute.getName() == "prof.run_time_us";
}

void AttributePrinter::printCost(Attribute cost, raw_ostream &os) {
  std::scoped_lock lock(mutex);
  auto [entry, isNew] = texts.try_emplace(cost);
  if (isNew)
    llvm::raw_string_ostream(entry->second) << cost;
  os << entry->second;
}

void AttributePrinter::print(Operation *op, ArrayRef<StringRef> elided,
                             OpAsmPrinter &printer) {
  ArrayRef<NamedAttribute> attributes = op->getAttrs();
  if (llvm::none_of(attributes, isCost))
    return printer.printOptionalAttrDict(attributes, elided);

  printer << " {";
  llvm::ListSeparator comma;
  for (NamedAttribute attribute : attributes) {
    if (llvm::is_contained(elided, attribute.getName().getValue()))
      continue;
    printer << StringRef(comma);
    printer.printKeywordOrString(attribute.getName());
    if (isa<UnitAttr>(attribute.getValue()))
      continue;
    printer << " = ";
    if (isCost(attribute))
      printCost(attribute.getValue(), printer.getStream());
    else
      printer.printAttribute(attribute.getValue());
  }
  printer << "}";
}

} // namespace mlir::prof::syntax
