#include "prof/Providers/ModuleProviders.h"

namespace mlir::prof {

OpTimeProvider::OpTimeProvider(Precedence precedence,
                               const LoweredProgram &program,
                               const CostTable &ops, ArrayRef<CallSiteId> all)
    : CostProvider(precedence), program(program), ops(ops) {
  for (CallSiteId id : all)
    if ((ops.costs[id].source == CostSource::Given) ==
        (precedence == Precedence::Given))
      sites.push_back(id);
}

/// One of `count` equal parts.
static KernelTable::OpTime getPart(CallSiteId id, const OpCost &cost,
                                   std::optional<unsigned> place,
                                   size_t count) {
  double timeUs = cost.timeUs.value_or(0);
  if (place && cost.timeUs)
    timeUs = *place < cost.ownUs.size() ? cost.ownUs[*place] : 0;
  auto parts = static_cast<double>(count);
  return {id, timeUs / parts, place ? 0 : cost.launchUs / parts,
          cost.source == CostSource::Given};
}

void OpTimeProvider::provide(KernelTable &table,
                             ArrayRef<KernelTable::Entry *> open,
                             Diagnostics &diagnostics) {
  if (sites.empty())
    return;
  DenseMap<CallSiteId, SmallVector<KernelTable::Launch *, 1>> rooted;
  for (CallSiteId id : sites)
    rooted[id];
  DenseMap<std::pair<CallSiteId, unsigned>, size_t> counts;
  for (KernelTable::Launch &launch : table.launches)
    if (auto own = launch.site ? rooted.find(*launch.site) : rooted.end();
        own != rooted.end()) {
      own->second.push_back(&launch);
      ++counts[{*launch.site, launch.place.value_or(0)}];
    }

  std::vector<CallSiteId> guests;
  for (CallSiteId id : sites) {
    const OpCost &cost = ops.costs[id];
    if (rooted[id].empty() && ops.sites[id].kind == CallSite::Kind::Leaf &&
        cost.timeUs > 0)
      guests.push_back(id);
    for (KernelTable::Launch *launch : rooted[id]) {
      KernelTable::OpTime part = getPart(
          id, cost, launch->place, counts[{id, launch->place.value_or(0)}]);
      if (isKernel(launch->op))
        launch->opTime = part;
      else if (KernelCost &own = table.entries[launch->entry].cost;
               cost.timeUs && !own.isKnown())
        own = {cost.source,
               {.medianUs = part.timeUs, .launchUs = part.launchUs}};
    }
  }
  if (!guests.empty())
    addToHosts(table, guests);
}

/// Another compiler may launch a kernel for an op that prof fuses, folds, or
/// merges with an equal one. Its time goes where its work is done here.
void OpTimeProvider::addToHosts(KernelTable &table,
                                ArrayRef<CallSiteId> guests) const {
  DenseMap<CallSiteId, Operation *> hosts;
  for (const KernelTable::Launch &launch : table.launches)
    if (launch.site)
      hosts.try_emplace(*launch.site, launch.op);
  auto offer = [&](Operation *part, Operation *host) {
    // A constant is copied into the kernels of branches that may never run.
    std::optional<CallSiteId> id = getOrigin(part), own = getOrigin(host);
    if (id && own && ops.costs[*own].executions > 0)
      hosts.try_emplace(*id, host);
  };
  for (const KernelTable::Launch &launch : table.launches)
    forEachMember(launch.op,
                  [&](Operation *member) { offer(member, launch.op); });
  program.body->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<WhileOp, CaseOp>(op))
      return WalkResult::advance();
    if (!op->hasTrait<OpTrait::IsTerminator>())
      offer(op, op);
    return WalkResult::skip();
  });

  MergedSites merged(*program.body);
  for (CallSiteId id : guests) {
    CallSiteId host = merged.findHost(
        id, [&](CallSiteId each) { return hosts.contains(each); });
    table.addedTimes[hosts.lookup(host)].push_back(
        getPart(id, ops.costs[id], std::nullopt, 1));
  }
}

} // namespace mlir::prof
