#include "prof/Providers/ModuleProviders.h"

#include "prof/Dialect/CostOpInterface.h"

namespace mlir::prof {

void StoredKernelProvider::provide(KernelTable &table,
                                   ArrayRef<KernelTable::Entry *> open,
                                   Diagnostics &diagnostics) {
  for (KernelTable::Entry *entry : open)
    stored.answer(table, *entry);
}

std::vector<CallSiteId>
StoredKernelProvider::findOpTimes(const KernelTable &table,
                                  const CostTable &ops) const {
  bool isUsable = !isForAnotherRun(ops);
  // Not a number where a launch has no stored time, which then equals nothing.
  std::vector<double> storedUs(ops.costs.size());
  for (const KernelTable::Entry &entry : table.entries) {
    std::vector<double> timesUs;
    if (isUsable)
      timesUs = stored.getTimesUs(entry);
    timesUs.resize(entry.launches.size(), NAN);
    for (auto [number, timeUs] : llvm::zip(entry.launches, timesUs))
      if (std::optional<CallSiteId> site = table.launches[number].site)
        storedUs[*site] += timeUs;
  }

  std::vector<CallSiteId> sites;
  for (auto [id, cost] : llvm::enumerate(ops.costs)) {
    double ownUs =
        cost.ownUs.empty() ? cost.timeUs.value_or(0) : llvm::sum_of(cost.ownUs);
    bool isExplained = cost.source > CostSource::Traced &&
                       std::abs(ownUs - storedUs[id]) <= 1e-12 * ownUs;
    if (!isExplained)
      sites.push_back(id);
  }
  return sites;
}

void OpInterfaceProvider::provide(KernelTable &table,
                                  ArrayRef<KernelTable::Entry *> open,
                                  Diagnostics &diagnostics) {
  for (KernelTable::Entry *entry : open) {
    std::optional<CallSiteId> site = table.getSite(*entry);
    auto asked = site && !isKernel(entry->op)
                     ? dyn_cast<CostOpInterface>(program.sites[*site].op)
                     : nullptr;
    if (!asked)
      continue;
    OpEstimate answer = asked.estimateCost(device, entry->op->getOperandTypes(),
                                           entry->op->getResultTypes());
    if (answer.work)
      entry->key = {
          .kind = answer.productType ? KernelKind::Matmul : KernelKind::Custom,
          .operandType =
              answer.productType ? getTypeName(answer.productType) : "",
          .flops = answer.work->flops,
          .bytes = answer.work->bytes};
    if (answer.timeUs && *answer.timeUs >= 0 && std::isfinite(*answer.timeUs))
      entry->cost = {CostSource::Given, {*answer.timeUs}};
  }
}

} // namespace mlir::prof
