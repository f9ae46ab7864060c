#include "Gaps.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace mlir::prof {

LogicalResult reportGaps(const CostTable &table, bool strict) {
  auto report = [&](Operation *op) {
    return strict ? emitError(op->getLoc()) : emitWarning(op->getLoc());
  };
  std::vector<CostTable::Total> totals = table.getTotals();
  // From a reason to each op name's count.
  llvm::MapVector<StringRef, llvm::MapVector<StringRef, int>> unknown;
  SmallVector<Operation *> unknownOps;
  SetVector<Operation *> loops;
  for (CallSiteId id = 0; id < table.sites.size(); ++id) {
    const CallSite &site = table.sites[id];
    if (site.kind == CallSite::Kind::Loop && totals[id].runs &&
        !table.trips[id])
      loops.insert(site.op);
    if (!table.hasRow(id) || table.costs[id].timeUs || isCollective(site.op))
      continue;
    ++unknown[table.costs[id].reason][site.op->getName().getStringRef()];
    unknownOps.push_back(site.op);
  }
  if (!unknownOps.empty()) {
    InFlightDiagnostic diagnostic = report(unknownOps[0]);
    diagnostic << unknownOps.size()
               << (unknownOps.size() == 1 ? " op has" : " ops have")
               << " an unknown cost, so the total is a lower bound ("
               << kGivenAttr << " gives an op's time):";
    llvm::ListSeparator reasons(";");
    for (auto &[reason, counts] : unknown) {
      diagnostic << StringRef(reasons);
      llvm::ListSeparator names(",");
      for (auto [name, count] : counts)
        diagnostic << StringRef(names) << " " << name << " x" << count;
      diagnostic << ": " << reason;
    }
  }
  if (!loops.empty())
    report(loops[0]) << "the trip count of " << loops.size()
                     << (loops.size() == 1 ? " loop" : " loops")
                     << " is unknown and taken as 1, so the total is a lower "
                        "bound; give it with trip-count=N "
                        "or the attribute "
                     << kTripCountAttr;
  return failure(strict && (!unknownOps.empty() || !loops.empty()));
}

void noteNoise(const CostTable &table, Diagnostics &diagnostics) {
  double totalUs = 0, noisyUs = 0;
  for (const OpCost &cost : table.costs) {
    double timeUs = cost.getStepUs();
    totalUs += timeUs;
    noisyUs += cost.noisy ? timeUs : 0;
  }
  if (noisyUs > totalUs / 4)
    diagnostics.note(std::to_string(std::lround(100 * noisyUs / totalUs)) +
                     "% of the total comes from noisy samples; on a quiet "
                     "machine, run it again");
}

} // namespace mlir::prof
