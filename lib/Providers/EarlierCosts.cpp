#include "EarlierCosts.h"

#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/StepOptions.h"
#include "prof/Cost/DeviceDescription.h"

namespace mlir::prof {

EarlierCosts::EarlierCosts(ModuleOp module, CostTable stored,
                           const LoweredProgram &program,
                           const LoweringOptions &options,
                           const CallSiteContexts &contexts)
    : table(std::move(stored)), module(module) {
  if (table.program == CostTable::Program::Edited)
    contexts.dropStaleCosts(table, program);
  if (hasSameShapes(module, program, options))
    return;
  dropTraces("other shapes or types");
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (!table.sites[id].op->hasAttr(kGivenAttr))
      cost = {};
}

void EarlierCosts::dropTraces(StringRef changed) {
  if (!module->hasAttr(kTracesAttr) || !std::exchange(keepsTraces, false))
    return;
  emitWarning(UnknownLoc::get(module.getContext()))
      << "the module's traced times are for " << changed << ", and are dropped";
  for (OpCost &cost : table.costs)
    if (cost.source == CostSource::Traced || cost.isFusedInTrace())
      cost = {};
}

std::vector<CallSiteId>
EarlierCosts::findOpTimes(const LoweredProgram &program) const {
  std::vector<CallSiteId> sites;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    const CallSite &site = table.sites[id];
    if (!cost.timeUs || site.kind != CallSite::Kind::Leaf ||
        !program.facts[id].live)
      continue;
    bool isTraced = cost.source == CostSource::Traced || cost.isFusedInTrace();
    bool isFitted = isCollective(site.op) &&
                    (cost.source < CostSource::Fused || !cost.basis.empty());
    if (site.op->hasAttr(kGivenAttr) || isTraced || isFitted)
      sites.push_back(id);
  }
  return sites;
}

static bool isSameGpu(const std::string &model,
                      const Environment &environment) {
  DeviceDescription::Pointer traced = DeviceDescription::findAlike(model);
  return model == environment.model ||
         (traced && traced == DeviceDescription::findAlike(environment.device));
}

void EarlierCosts::keepForDevice(const Environment &environment) {
  auto traces = module->getAttrOfType<DictionaryAttr>(kTracesAttr);
  if (!traces)
    return;
  // The user put the trace beside the earlier device's times. With none, the
  // trace may name its GPU.
  std::string before = StepHardware::read(module).deviceName;
  auto model = traces.getAs<StringAttr>("model");
  if (before.empty()
          ? model && environment.isGpu() && !isSameGpu(model.str(), environment)
          : before != environment.device)
    dropTraces("another device");
}

} // namespace mlir::prof
