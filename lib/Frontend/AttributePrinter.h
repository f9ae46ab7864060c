// Prints an op's attribute dictionary as MLIR does. Layers repeat, and so do
// their costs, whose floats are slow to print, so each cost is printed once.

#ifndef PROF_LIB_FRONTEND_ATTRIBUTEPRINTER_H
#define PROF_LIB_FRONTEND_ATTRIBUTEPRINTER_H

#include "mlir/IR/OpImplementation.h"

#include <mutex>

namespace mlir::prof::syntax {

/// For the ops of one context.
class AttributePrinter {
public:
  void print(Operation *op, ArrayRef<StringRef> elided, OpAsmPrinter &printer);

private:
  void printCost(Attribute cost, raw_ostream &os);

  std::mutex mutex;
  DenseMap<Attribute, std::string> texts;
};

} // namespace mlir::prof::syntax

#endif // PROF_LIB_FRONTEND_ATTRIBUTEPRINTER_H
