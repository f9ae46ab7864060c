#include "prof/Analysis/Attribution.h"

namespace mlir::prof {

using Entry = KernelTable::Entry;

/// A site may root several kernels, and then describes the costliest.
static void addToRoot(OpCost &cost, const Entry &kernel, const Timing &timing) {
  bool hasTime = cost.source != CostSource::Free;
  if (!hasTime || timing.medianUs > cost.timeUs.value_or(0)) {
    cost.kernel = kernel.key->id;
    cost.samples = timing.samples;
    cost.spread = timing.spread;
    cost.noisy = timing.noisy;
    cost.timer = timing.timer == "host" ? "" : timing.timer;
  }
  cost.rooflineUs += kernel.cost.rooflineUs;
  cost.launchUs += timing.launchUs;
  cost.throttled |= timing.throttled;
  llvm::append_range(cost.kernelNames, timing.kernelNames);
  // A kernel with no range counts as exact.
  if (bool hasRange = kernel.cost.highUs > 0; hasRange || cost.highUs > 0) {
    if (cost.highUs == 0)
      cost.lowUs = cost.highUs = cost.timeUs.value_or(0);
    cost.lowUs += hasRange ? kernel.cost.lowUs : timing.medianUs;
    cost.highUs += hasRange ? kernel.cost.highUs : timing.medianUs;
  }
  cost.timeUs = cost.timeUs.value_or(0) + timing.medianUs;
  if (!hasTime || kernel.cost.source > cost.source) {
    cost.source = kernel.cost.source;
    cost.basis = kernel.cost.basis;
  }
  if (!kernel.cost.computeType.empty())
    cost.computeType = kernel.cost.computeType;
  cost.kernelWork.flops += kernel.key->flops;
  cost.kernelWork.bytes += kernel.key->bytes;
}

static void markUnknown(OpCost &cost, const std::string &reason) {
  cost = {.executions = cost.executions,
          .work = cost.work,
          .kernel = cost.kernel,
          .reason = reason,
          .ownUs = cost.ownUs,
          .branchCounts = cost.branchCounts};
}

/// Marks an op whose work some other op's kernel does.
static void markFused(OpCost &cost, const std::string &kernel,
                      const std::string &failure) {
  if (cost.source == CostSource::Free) {
    cost.source = CostSource::Fused;
    cost.kernel = kernel;
  }
  if (!failure.empty() && cost.source == CostSource::Fused)
    markUnknown(cost, failure);
}

static void addKernel(CostTable &table, const KernelTable &kernels,
                      const KernelTable::Launch &launch) {
  const Entry &kernel = kernels.entries[launch.entry];
  OpCost &cost = table.costs[*launch.site];
  if (cost.source == CostSource::Unknown)
    return;
  if (launch.place)
    cost.ownUs.resize(table.sites[*launch.site].bodies.size() + 1);
  if (!kernel.cost.isKnown()) {
    cost.kernel = kernel.key->id;
    markUnknown(cost, kernel.cost.reason);
    return;
  }
  const Timing &timing = kernels.getTiming(launch);
  addToRoot(cost, kernel, timing);
  if (launch.place) {
    cost.ownUs[*launch.place] += timing.medianUs;
    // These kernels run different numbers of times, so they have no one rate.
    cost.kernelWork = {};
    cost.rooflineUs = 0;
  }
}

static void addMembers(CostTable &table, const KernelTable &kernels,
                       const KernelTable::Launch &launch) {
  // A root of several kernels names one of them, and so must its members.
  std::string kernel =
      launch.site && !launch.place ? table.costs[*launch.site].kernel : "";
  forEachMember(launch.op, [&](Operation *member) {
    if (std::optional<CallSiteId> id = getOrigin(member);
        id && table.sites[*id].kind == CallSite::Kind::Leaf && isLoopOp(member))
      markFused(table.costs[*id], kernel,
                kernels.entries[launch.entry].cost.reason);
  });
}

static void addMergedSites(CostTable &table, const LoweredProgram &program) {
  MergedSites merged(*program.body);
  auto hasKernel = [&](CallSiteId id) {
    return !table.costs[id].kernel.empty();
  };
  for (CallSiteId id = 0; id < table.sites.size(); ++id) {
    if (table.sites[id].kind != CallSite::Kind::Leaf || !program.facts[id].live)
      continue;
    if (CallSiteId host = merged.findHost(id, hasKernel);
        host != id && hasKernel(host))
      markFused(table.costs[id], table.costs[host].kernel,
                table.costs[host].reason);
  }
}

OpCost toOpCost(const Entry &entry) {
  const KernelCost &own = entry.cost;
  OpCost cost{.source = own.source,
              .basis = own.basis,
              .lowUs = own.lowUs,
              .highUs = own.highUs,
              .reason = own.reason};
  if (own.isKnown())
    cost.timeUs = own.timing.medianUs;
  if (entry.key)
    cost.work = {entry.key->flops, entry.key->bytes};
  return cost;
}

CostTable makeFreeTable(const LoweredProgram &program) {
  CostTable table(program.sites);
  for (auto [id, facts] : llvm::enumerate(program.facts)) {
    table.costs[id] = {CostSource::Free, 0.0, 0, facts.work};
    table.costs[id].branchCounts = facts.branchCounts;
    table.trips[id] = facts.trips;
  }
  table.countExecutions([&](CallSiteId id) { return program.facts[id].live; },
                        /*costliestBranchOnly=*/false);
  return table;
}

void attributeCosts(CostTable &table, const LoweredProgram &program,
                    const KernelTable &kernels) {
  auto forEachKernelLaunch =
      [&](function_ref<void(const KernelTable::Launch &)> visit) {
        for (const Entry &entry : kernels.entries)
          if (isKernel(entry.op))
            for (unsigned number : entry.launches)
              visit(kernels.launches[number]);
      };
  forEachKernelLaunch([&](const KernelTable::Launch &launch) {
    if (launch.site)
      addKernel(table, kernels, launch);
  });
  forEachKernelLaunch([&](const KernelTable::Launch &launch) {
    addMembers(table, kernels, launch);
  });

  for (const Entry &entry : kernels.entries) {
    std::optional<CallSiteId> id = kernels.getSite(entry);
    if (!id || isKernel(entry.op))
      continue;
    OpCost before = std::exchange(table.costs[*id], toOpCost(entry));
    OpCost &cost = table.costs[*id];
    cost.executions = before.executions;
    if (!cost.work && program.facts[*id].isUnderstood)
      cost.work = before.work;
  }
  addMergedSites(table, program);
}

CostTable attributeCosts(const LoweredProgram &program,
                         const KernelTable &kernels) {
  CostTable table = makeFreeTable(program);
  attributeCosts(table, program, kernels);
  return table;
}

void keepOpTimes(CostTable &table, const LoweredProgram &program,
                 const CostTable &earlier, ArrayRef<CallSiteId> sites) {
  for (CallSiteId id : sites) {
    OpCost &cost = table.costs[id];
    const OpCost &before = earlier.costs[id];
    if (cost.source == CostSource::Given && before.source != CostSource::Given)
      continue;
    OpCost replaced = std::exchange(cost, before);
    // Only a cluster knows how much a collective moves.
    if (!isCollective(table.sites[id].op) || cost.basis.empty())
      cost.work = replaced.work;
    cost.kernel = replaced.kernel;
    if (before.source == CostSource::Traced || before.isFusedInTrace())
      cost.untracedUs = replaced.source == CostSource::Traced ? std::nullopt
                                                              : replaced.timeUs;
  }
  table.countExecutions([&](CallSiteId id) { return program.facts[id].live; },
                        /*costliestBranchOnly=*/true);
}

} // namespace mlir::prof
