// A provider is one source of costs: the module itself, a trace, the database,
// a worker, a model. Every pass and query costs kernels, collectives and
// transfers the same way. It lists the providers that it has, and each is
// asked, in one fixed order, for whatever those before it have left open.

#ifndef PROF_PROVIDERS_COSTPROVIDER_H
#define PROF_PROVIDERS_COSTPROVIDER_H

#include "prof/Analysis/KernelTable.h"
#include "prof/Support/Diagnostics.h"

namespace mlir::prof {

class CostProvider {
public:
  enum class Precedence : uint8_t { Given, Traced, Stored, Measured, Modelled };

  explicit CostProvider(Precedence precedence) : precedence(precedence) {}
  virtual ~CostProvider() = default;

  /// Sets the cost of each of the `open` entries that it can answer for, and
  /// may give the others a reason. They come all at once, since measuring works
  /// in batches. Only a provider that has run a kernel stores its time. It may
  /// throw `Error`.
  virtual void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
                       Diagnostics &diagnostics) = 0;

  const Precedence precedence;
};

/// Providers of one precedence are asked in the order given. Null ones are
/// skipped.
void provideCosts(KernelTable &table, ArrayRef<CostProvider *> providers,
                  Diagnostics &diagnostics);

} // namespace mlir::prof

#endif // PROF_PROVIDERS_COSTPROVIDER_H
