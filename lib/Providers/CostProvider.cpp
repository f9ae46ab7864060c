#include "prof/Providers/CostProvider.h"

namespace mlir::prof {

void provideCosts(KernelTable &table, ArrayRef<CostProvider *> providers,
                  Diagnostics &diagnostics) {
  std::multimap<CostProvider::Precedence, CostProvider *> ordered;
  for (CostProvider *provider : providers)
    if (provider)
      ordered.emplace(provider->precedence, provider);

  std::vector<KernelTable::Entry *> open;
  open.reserve(table.entries.size());
  for (KernelTable::Entry &entry : table.entries)
    open.push_back(&entry);
  for (auto [precedence, provider] : ordered) {
    std::erase_if(open, [](const KernelTable::Entry *entry) {
      return entry->cost.isKnown();
    });
    provider->provide(table, open, diagnostics);
  }
}

} // namespace mlir::prof
