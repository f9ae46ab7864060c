#include "prof/Analysis/Fingerprint.h"

#include "prof/Conversion/CallSiteTree.h"
#include "prof/Dialect/IR/ProfOps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace mlir::prof {

template <typename T>
void Fingerprinter::addPrinted(T entity) {
  auto [entry, isNew] = printed.try_emplace(entity.getAsOpaquePointer());
  if (isNew) {
    std::string text;
    llvm::raw_string_ostream os(text);
    if constexpr (std::is_same_v<T, Attribute>) {
      // Printing weights would take longer than everything else.
      auto elements = dyn_cast<ElementsAttr>(entity);
      if (elements && elements.getNumElements() > 64 &&
          !isa<SplatElementsAttr>(entity))
        os << elements.getType();
      else
        os << entity;
      if (auto table = dyn_cast<DenseIntElementsAttr>(entity);
          isForModule && table && !table.getElementType().isInteger(8))
        os << llvm::xxh3_64bits(
            StringRef(table.getRawData().data(), table.getRawData().size()));
    } else {
      os << entity;
    }
    llvm::erase_if(text, llvm::isSpace);
    entry->second = llvm::xxh3_64bits(text);
  }
  words.push_back(entry->second);
}

void Fingerprinter::add(Operation *op) {
  addPrinted(op->getName());
  words.push_back(op->getNumOperands());
  for (Value operand : op->getOperands()) {
    addPrinted(operand.getType());
    words.push_back(numbers.lookup(operand));
  }
  auto define = [&](ValueRange values) {
    words.push_back(values.size());
    for (Value value : values) {
      addPrinted(value.getType());
      numbers.try_emplace(value, numbers.size() + 1);
    }
  };
  define(op->getResults());

  // The generic and the custom form keep the same attribute in different
  // places.
  NamedAttrList attributes(op->getDiscardableAttrDictionary());
  if (op->isRegistered())
    op->getName().populateInherentAttrs(op, attributes);
  else if (auto properties = dyn_cast_if_present<DictionaryAttr>(
               op->getPropertiesAsAttribute()))
    attributes.append(properties.getValue());
  SmallVector<NamedAttribute> sorted(attributes.getAttrs());
  DictionaryAttr::sortInPlace(sorted);
  for (NamedAttribute attribute : sorted) {
    if (StringRef name = attribute.getName();
        name.starts_with("prof.") &&
        !(isForModule &&
          llvm::is_contained({kGivenAttr, kTripCountAttr, kGroupSizesAttr,
                              kSequenceLengthsAttr},
                             name)))
      continue;
    addPrinted<Attribute>(attribute.getName());
    addPrinted(attribute.getValue());
  }
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      define(block.getArguments());
      for (Operation &inner : block)
        add(&inner);
      words.push_back(0);
    }
}

std::string Fingerprinter::get(Operation *op) {
  words.clear();
  numbers.clear();
  // Neither the storages that it is on, nor what the models make of it, change
  // its time.
  if (auto launch = dyn_cast<LaunchOp>(op))
    addPrinted<Attribute>(launch.getCallAttr());
  else
    add(op);
  return formatHash(hashWords(words));
}

std::string Fingerprinter::getForModule(Operation *module) {
  Fingerprinter fingerprinter;
  fingerprinter.isForModule = true;
  return fingerprinter.get(module);
}

uint64_t hashWords(ArrayRef<uint64_t> words) {
  return llvm::xxh3_64bits({reinterpret_cast<const uint8_t *>(words.data()),
                            words.size() * sizeof(uint64_t)});
}

std::string formatHash(uint64_t hash) {
  return llvm::utohexstr(hash, /*LowerCase=*/true, /*Width=*/16);
}

} // namespace mlir::prof
