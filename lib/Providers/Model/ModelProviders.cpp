#include "prof/Providers/Model/ModelProviders.h"

#include "../Database/TimedKernel.h"
#include "prof/Support/Statistics.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

void DeviceModelProvider::provide(KernelTable &table,
                                  ArrayRef<KernelTable::Entry *> open,
                                  Diagnostics &diagnostics) {
  for (KernelTable::Entry *entry : open) {
    if (!entry->key || (isKernel(entry->op) && !estimatesKernels))
      continue;
    const DeviceModel &model = getModel();
    std::optional<DeviceModel::Estimate> estimate = model.estimate(*entry->key);
    if (!estimate)
      continue;
    usedKernels.insert(estimate->usedKernels.begin(),
                       estimate->usedKernels.end());
    if (!estimate->usedMatmulType.empty())
      usedMatmulTypes.insert(estimate->usedMatmulType);
    if (!isKernel(entry->op)) {
      entry->cost = {.source = CostSource::Modelled,
                     .timing = {estimate->timeUs},
                     .lowUs = estimate->lowUs,
                     .highUs = estimate->highUs,
                     .basis = "the op's own count of its work, and " +
                              estimate->basis};
      continue;
    }
    entry->cost = {.source = estimate->source,
                   .timing = {roundToDigits(estimate->timeUs, 5)},
                   .lowUs = roundToDigits(estimate->lowUs, 5),
                   .highUs = roundToDigits(estimate->highUs, 5),
                   .basis = estimate->basis,
                   .computeType = model.getComputeType(*entry->key)};
    markIfSerialized(entry->op, entry->cost);
    if (isa<LaunchOp>(entry->op) && entry->key->kind == KernelKind::Custom)
      entry->cost.basis = "its bytes alone, and " + entry->cost.basis;
  }
}

void TransferProvider::provide(KernelTable &table,
                               ArrayRef<KernelTable::Entry *> open,
                               Diagnostics &diagnostics) {
  for (KernelTable::Entry *entry : open) {
    std::optional<CallSiteId> site = table.getSite(*entry);
    if (site && isa<OpaqueOp>(entry->op) &&
        program.sites[*site].movesHostData())
      entry->cost = {CostSource::Modelled, {0}};
    if (!site || isKernel(entry->op) ||
        program.sites[*site].transfer == HostTransfer::None)
      continue;
    bool toHost = program.sites[*site].transfer == HostTransfer::ToHost;
    if (curves[toHost].empty())
      continue;
    int64_t bytes = 0;
    for (Type type : toHost ? TypeRange(entry->op->getOperandTypes())
                            : TypeRange(entry->op->getResultTypes()))
      bytes += getByteSize(type);
    entry->cost = {.source = CostSource::Modelled,
                   .timing = {interpolate(curves[toHost], bytes)},
                   .basis = "the device's transfer curve"};
    entry->cost.assumeSpread(1.15);
  }
}

} // namespace mlir::prof
