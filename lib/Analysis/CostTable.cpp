// Executions and totals over the site tree.

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/StepOptions.h"

#include <cmath>

namespace mlir::prof {

using Total = CostTable::Total;

static Total sumBody(const CallSite::Body &body, ArrayRef<Total> totals) {
  Total sum;
  for (CallSiteId id : body.sites) {
    sum.timeUs += totals[id].timeUs;
    sum.unknownOps += totals[id].unknownOps;
    sum.uncountedLoops += totals[id].uncountedLoops;
    sum.runs |= totals[id].runs;
  }
  return sum;
}

static double getOwnUs(const OpCost &cost, size_t place) {
  return cost.isInTotal() && place < cost.ownUs.size() ? cost.ownUs[place] : 0;
}

SmallVector<double> CostTable::getRepeats(CallSiteId id,
                                          ArrayRef<Total> totals) const {
  const CallSite &site = sites[id];
  SmallVector<double> repeats(site.bodies.size(), 1);
  if (site.kind == CallSite::Kind::Loop) {
    for (double &count : repeats)
      count = static_cast<double>(trips[id].value_or(1)) +
              (&count != &repeats.back());
  }
  if (site.kind != CallSite::Kind::Conditional)
    return repeats;
  ArrayRef<int64_t> counts = costs[id].branchCounts;
  if (double all = llvm::sum_of(counts, 0.0);
      all > 0 && counts.size() == repeats.size()) {
    for (auto [share, count] : llvm::zip(repeats, counts))
      share = static_cast<double>(count) / all;
    return repeats;
  }
  SmallVector<std::pair<double, int64_t>> branches;
  for (auto [position, body] : llvm::enumerate(site.bodies)) {
    Total sum = sumBody(body, totals);
    branches.emplace_back(sum.timeUs + getOwnUs(costs[id], position + 1),
                          sum.unknownOps);
  }
  llvm::fill(repeats, 0);
  repeats[llvm::max_element(branches) - branches.begin()] = 1;
  return repeats;
}

std::vector<Total> CostTable::getTotals() const {
  std::vector<Total> totals(sites.size());
  for (CallSiteId id = sites.size(); id-- > 0;) {
    const CallSite &site = sites[id];
    const OpCost &cost = costs[id];
    Total &total = totals[id];
    if (site.kind == CallSite::Kind::Leaf) {
      total = {cost.isInTotal() ? *cost.timeUs : 0, !cost.isInTotal(), 0,
               cost.source != CostSource::Free || cost.executions != 0};
      continue;
    }
    total = {getOwnUs(cost, 0), hasRow(id) && !cost.isInTotal(), 0, hasRow(id)};
    for (auto [position, repeats] : llvm::enumerate(getRepeats(id, totals))) {
      Total sum = sumBody(site.bodies[position], totals);
      total.timeUs += (sum.timeUs + getOwnUs(cost, position + 1)) * repeats;
      total.unknownOps += sum.unknownOps;
      total.uncountedLoops += sum.uncountedLoops;
      total.runs |= sum.runs;
    }
    total.uncountedLoops +=
        site.kind == CallSite::Kind::Loop && total.runs && !trips[id];
  }
  return totals;
}

void CostTable::sumOwnTimes() {
  std::vector<Total> totals;
  for (auto [id, cost] : llvm::enumerate(costs)) {
    if (cost.ownUs.empty() || !cost.timeUs)
      continue;
    if (totals.empty())
      totals = getTotals();
    cost.timeUs = cost.ownUs[0];
    for (auto [repeats, timeUs] :
         llvm::zip(getRepeats(id, totals), llvm::drop_begin(cost.ownUs)))
      *cost.timeUs += repeats * timeUs;
  }
}

void CostTable::countExecutions(function_ref<bool(CallSiteId)> live,
                                bool costliestBranchOnly) {
  std::vector<Total> totals = getTotals();
  costs[0].executions = 1;
  for (CallSiteId id = 0; id < sites.size(); ++id) {
    const CallSite &site = sites[id];
    if (site.kind == CallSite::Kind::Leaf)
      continue;
    bool takesAll =
        site.kind == CallSite::Kind::Conditional && !costliestBranchOnly;
    for (auto [body, repeats] :
         llvm::zip(site.bodies, getRepeats(id, totals))) {
      double runs =
          std::round(static_cast<double>(costs[id].executions.value_or(0)) *
                     (takesAll ? 1 : repeats));
      int64_t count = runs < 0x1p63 ? static_cast<int64_t>(runs) : INT64_MAX;
      for (CallSiteId inner : body.sites)
        costs[inner].executions = live(inner) ? count : 0;
    }
  }
  sumOwnTimes();
}

void CostTable::applyHardware() {
  StepHardware hardware = StepHardware::read(getCostedModule(sites[0].op));
  if (double ownUs = hardware.unattributedUs + hardware.dispatchUs; ownUs > 0)
    costs[0] = {.source = CostSource::Measured,
                .timeUs = ownUs,
                .executions = 1,
                .timer = "xla",
                .basis = "XLA's dispatch, and its kernels that belong to no op",
                .ownUs = {ownUs}};
  bool isTraced = llvm::any_of(costs, [](const OpCost &cost) {
    return cost.source == CostSource::Traced;
  });
  const std::string &own = isTraced ? hardware.trace : hardware.device;
  for (auto [id, cost] : llvm::enumerate(costs)) {
    StringRef kind = hardware.getKind(cost, sites[id].op);
    cost.isOtherHardware = !own.empty() && !kind.empty() && kind != own;
  }
}

} // namespace mlir::prof
