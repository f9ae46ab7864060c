// Follows the loops' counters trip by trip, to see which branches they choose.

#include "RunCounts.h"

namespace mlir::prof {

namespace {
class BranchCounter {
public:
  BranchCounter(Block &body, Assumptions assumptions, int64_t &budget);

  /// `weight` is how many runs of the block this one stands for.
  void run(Block &block, int64_t weight);

  BranchCounts counts;
  DenseSet<Operation *> undecided;

private:
  void runConditional(CaseOp choice, int64_t weight);
  void runLoop(WhileOp loop, int64_t weight);

  /// For each block, its conditionals and the loops that hold any.
  DenseMap<Block *, SmallVector<Operation *, 1>> stops;
  Assumptions assumptions;
  int64_t &budget;
  int64_t decisions = 0;
};
} // namespace

BranchCounter::BranchCounter(Block &body, Assumptions assumptions,
                             int64_t &budget)
    : assumptions(std::move(assumptions)), budget(budget) {
  body.walk([&](Operation *op) {
    if (isa<CaseOp>(op) || (isa<WhileOp>(op) &&
                            llvm::any_of(op->getRegions(), [&](Region &region) {
                              return stops.contains(&region.front());
                            })))
      stops[op->getBlock()].push_back(op);
  });
}

void BranchCounter::run(Block &block, int64_t weight) {
  for (Operation *op : stops.lookup(&block)) {
    if (auto choice = dyn_cast<CaseOp>(op))
      runConditional(choice, weight);
    else
      runLoop(cast<WhileOp>(op), weight);
  }
}

void BranchCounter::runConditional(CaseOp choice, int64_t weight) {
  MutableArrayRef<Region> branches = choice.getBranches();
  if (auto index = dyn_cast_if_present<IntegerAttr>(
          ConstantEvaluator(assumptions).getElement(choice.getIndex()))) {
    size_t taken = index.getValue().getLimitedValue(branches.size() - 1);
    std::vector<int64_t> &own = counts[choice];
    own.resize(branches.size());
    own[taken] += weight;
    ++decisions;
    branches = branches.slice(taken, 1);
  } else {
    undecided.insert(choice);
  }
  for (Region &branch : branches)
    run(branch.front(), weight);
}

void BranchCounter::runLoop(WhileOp loop, int64_t weight) {
  auto trips = static_cast<int64_t>(loop.getTripCount().value_or(1));
  run(loop.getCondition().front(), weight);
  if (!loop.getTripCount() || trips > budget) {
    // The counts are only proportions, so they may stop growing.
    constexpr int64_t kMaxWeight = int64_t{1} << 40;
    return run(loop.getBody().front(),
               std::clamp<int64_t>(trips, 1,
                                   std::max<int64_t>(kMaxWeight / weight, 1)) *
                   weight);
  }
  size_t outerAssumptions = assumptions.size();
  int64_t earlierDecisions = decisions;
  assumeFirstTrip(loop, assumptions);
  for (int64_t trip = 0; trip < trips; ++trip, --budget) {
    run(loop.getBody().front(), weight);
    // Data decides them all, as it will in every other trip.
    if (decisions == earlierDecisions)
      break;
    assumeNextTrip(loop, assumptions);
  }
  assumptions.truncate(outerAssumptions);
}

BranchCounts countBranches(Block &body, Assumptions assumptions,
                           int64_t &budget) {
  BranchCounter counter(body, std::move(assumptions), budget);
  counter.run(body, /*weight=*/1);
  for (Operation *choice : counter.undecided)
    counter.counts.erase(choice);
  return std::move(counter.counts);
}

} // namespace mlir::prof
