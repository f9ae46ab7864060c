#include "prof/Dialect/IR/Origin.h"

namespace mlir::prof {

/// Visits the ops on tensors, and not the scalar ops in their bodies.
static void walkTensorOps(Block &block, function_ref<void(Operation *)> visit) {
  for (Operation &op : block) {
    visit(&op);
    if (isa<WhileOp, CaseOp, FusionOp>(op) || isCompound(&op))
      for (Region &region : op.getRegions())
        walkTensorOps(region.front(), visit);
  }
}

MergedSites::MergedSites(Block &body) {
  DenseSet<Attribute> seen;
  walkTensorOps(body, [&](Operation *op) {
    auto origin = dyn_cast<OriginAttr>(op->getLoc());
    if (!origin || origin.getMerged().empty() || !seen.insert(origin).second)
      return;
    for (CallSiteId site : origin.getMerged())
      hosts.try_emplace(site, origin.getSite());
  });
}

void MergedSites::add(Operation *from, Operation *into) {
  std::optional<CallSiteId> source = getOrigin(from), target = getOrigin(into);
  if (source && target && source != target)
    hosts.try_emplace(*source, *target);
}

CallSiteId MergedSites::findHost(CallSiteId site,
                                 function_ref<bool(CallSiteId)> isHost) const {
  // Two sites may each have merged an op into the other.
  for (size_t steps = 0; steps < hosts.size() && !isHost(site); ++steps) {
    auto next = hosts.find(site);
    if (next == hosts.end())
      break;
    site = next->second;
  }
  return site;
}

void MergedSites::write(Block &body) const {
  if (hosts.empty())
    return;
  // Starts with the sites that still have ops, each as its own host.
  DenseMap<CallSiteId, CallSiteId> survivors;
  walkTensorOps(body, [&](Operation *op) {
    if (std::optional<CallSiteId> site = getOrigin(op))
      survivors.try_emplace(*site, *site);
  });

  // In program order, most chains meet a site whose host is already known.
  SmallVector<std::pair<CallSiteId, CallSiteId>> merges(hosts.begin(),
                                                        hosts.end());
  llvm::sort(merges);
  DenseMap<CallSiteId, SmallVector<CallSiteId>> guests;
  for (auto [site, next] : merges) {
    SmallVector<CallSiteId> passed;
    auto found = survivors.find(findHost(next, [&](CallSiteId each) {
      passed.push_back(each);
      return survivors.contains(each);
    }));
    if (found == survivors.end())
      continue;
    CallSiteId host = found->second;
    for (CallSiteId each : passed)
      survivors.try_emplace(each, host);
    if (host != site)
      guests[host].push_back(site);
  }

  // All of a site's ops keep one location, which is how fusion knows them.
  DenseMap<CallSiteId, OriginAttr> origins;
  walkTensorOps(body, [&](Operation *op) {
    auto origin = dyn_cast<OriginAttr>(op->getLoc());
    auto own = origin ? guests.find(origin.getSite()) : guests.end();
    if (own == guests.end())
      return;
    OriginAttr &updated = origins[origin.getSite()];
    if (!updated)
      updated = OriginAttr::get(op->getContext(), origin.getSite(),
                                origin.getSource(), own->second);
    op->setLoc(updated);
  });
}

} // namespace mlir::prof
