#include "prof/Support/Diagnostics.h"

#include "prof/Support/Terminal.h"

namespace mlir::prof {

Diagnostics Diagnostics::toStandardError() {
  return Diagnostics([](const Entry &entry) {
    if (entry.severity == Severity::Note)
      printNote(entry.text);
    else
      printWarning(entry.text);
  });
}

void Diagnostics::append(const Diagnostics &other) {
  for (const Entry &entry : other.entries)
    add(entry);
}

void Diagnostics::add(Entry entry) {
  if (listener)
    listener(entry);
  entries.push_back(std::move(entry));
}

} // namespace mlir::prof
