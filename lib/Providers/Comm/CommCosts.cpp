#include "prof/Providers/CommCosts.h"

#include "prof/Analysis/Attribution.h"
#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/EmitDiagnostics.h"
#include "prof/Providers/ModuleProviders.h"
#include "prof/Providers/Native/Workers.h"
#include "prof/Support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

namespace mlir::prof {

static void warnOfGaps(ModuleOp module, const CostTable &table,
                       const ClusterProvider &costs) {
  const comm::Cluster &cluster = costs.cluster;
  Location nowhere = UnknownLoc::get(module.getContext());
  if (int64_t devices = countDevices(module),
      perHost = costs.placement.ranksPerHost;
      costs.placement.deviceMap.empty() && devices > perHost &&
      devices % perHost != 0)
    emitWarning(nowhere) << "the mesh does not match the cluster: its "
                         << devices << " devices do not fill whole hosts of "
                         << perHost << " (see ranks-per-host=)";
  llvm::StringMap<std::pair<Operation *, int>> unknown;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (Operation *op = table.sites[id].op; isCollective(op) && !cost.timeUs)
      ++unknown.try_emplace(cost.reason, op, 0).first->second.second;
  for (const auto &[reason, found] : unknown)
    emitWarning(found.first->getLoc())
        << "no time for " << found.second
        << " collectives such as this: " << reason;
  if (isUnpartitioned(module))
    emitWarning(nowhere,
                "the module is unpartitioned, so it lacks the collectives that "
                "a partitioner will add (see docs/models.md)");
  if (auto device = module->getAttrOfType<DictionaryAttr>(kDeviceAttr))
    if (auto kind = device.getAs<StringAttr>("kind");
        kind && (kind == "cpu") != (cluster.kind == "cpu"))
      emitWarning(nowhere) << "the ops were timed on a " << kind.getValue()
                           << " device and the collectives on a "
                           << cluster.kind
                           << ", which make no real machine, so the totals "
                              "leave the collectives out";
}

LogicalResult addCommCosts(ModuleOp module, const comm::Cluster &cluster,
                           DevicePlacement placement, LoweringOptions options,
                           LoweringCache *cache) {
  std::unique_ptr<CostUpdate> update =
      CostUpdate::begin(module, std::move(options), cache);
  if (!update)
    return failure();
  ClusterProvider costs(cluster, std::move(placement));
  const LoweredProgram &program = update->program;
  CostTable &table = update->table;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (isCollective(program.sites[id].op) && !program.facts[id].live)
      cost = {CostSource::Free, 0.0, 0};

  KernelTable collectives(program);
  std::vector<CallSiteId> kept;
  for (const KernelTable::Launch &launch : collectives.launches)
    if (launch.site && table.costs[*launch.site].source <= CostSource::Traced)
      kept.push_back(*launch.site);
  OpTimeProvider given(CostProvider::Precedence::Given, program, table, kept);
  OpTimeProvider traced(CostProvider::Precedence::Traced, program, table, kept);
  Diagnostics diagnostics = emitDiagnosticsTo(module.getContext());
  provideCosts(collectives, {&given, &traced, &costs}, diagnostics);
  if (!costs.refused.empty())
    return emitError(
        program.sites[getOrigin(costs.refused[0]->op).value_or(0)].op->getLoc(),
        costs.refused[0]->cost.reason);
  for (const KernelTable::Entry &entry : collectives.entries)
    if (std::optional<CallSiteId> id = collectives.getSite(entry);
        id && isa<CollectiveOp>(entry.op) &&
        entry.cost.source > CostSource::Traced)
      table.costs[*id] = toOpCost(entry);

  module->setAttr(kClusterAttr, describeCluster(module.getContext(), cluster,
                                                costs.placement));
  update->commit();
  warnOfGaps(module, table, costs);
  return success();
}

std::vector<comm::Sweep> sweepLocalHost(const comm::Warn &warn) {
  std::string program = findProgram("prof-comm");
  if (program.empty())
    throw Error("prof-comm is neither beside this program nor on PATH; give "
                "cluster= or sweeps=");
  SmallString<128> path;
  if (std::error_code error =
          llvm::sys::fs::createTemporaryFile("prof-sweep", "jsonl", path))
    throw Error("cannot create a temporary file: " + error.message());
  llvm::FileRemover remover(path);
  // Standard input and output may be carrying the module.
  if (llvm::sys::ExecuteAndWait(program, {program, "sweep", "-o", path},
                                std::nullopt,
                                {StringRef(), StringRef(), std::nullopt}) != 0)
    throw Error("the sweep failed; run `prof-comm sweep -o FILE` yourself, and "
                "give sweeps=FILE");
  return comm::readSweeps(path.str().str(), {}, warn);
}

} // namespace mlir::prof
