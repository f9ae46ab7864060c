// What one op of a lowered program takes in a step: time, and memory of its
// own.

#ifndef PROF_LIB_ANALYSIS_STEP_TASKCOSTS_H
#define PROF_LIB_ANALYSIS_STEP_TASKCOSTS_H

#include "StepGraph.h"

namespace mlir::prof {

class TaskCosts {
public:
  explicit TaskCosts(const StepInputs &inputs);

  /// The op's task in a mean run of its block, which the simulator runs
  /// `blockRuns` times in a step. It has no label, and waits for nothing yet.
  sim::Task makeTask(Operation *op, double blockRuns) const;
  /// The same for a time that belongs to no lowered op.
  sim::Task makeTask(const KernelTable::OpTime &time) const;

  /// How often the simulator runs a region in one run of its op, and over how
  /// many runs it spreads the time of the region's ops.
  struct Repeats {
    int64_t simulated;
    double charged;
  };
  /// For each of a loop's or a conditional's regions. A branch that ever runs
  /// is taken to run every time, for its mean time.
  SmallVector<Repeats> getRepeats(Operation *container) const;

  /// What a library needs while the op runs.
  int64_t getWorkspaceBytes(Operation *op) const;

  /// Whether a collective's time is the cluster's, and not given or traced.
  bool isFromCluster(Operation *op) const;

private:
  struct Charge;
  void addTime(Charge &charge, const KernelTable::OpTime &time,
               std::optional<unsigned> place, double blockRuns,
               const KernelTable::Entry *entry) const;
  sim::Task makeTask(CallSiteId id, const Charge &charge) const;

  const StepInputs &inputs;
  std::vector<CostTable::Total> totals;
  /// From 0 to 1: how much of the slowing under a full load the step has.
  double throttling = 0;
};

/// Whether the source op is a matmul or a convolution, by its name. One with a
/// given time is not lowered, so nothing else tells.
bool isNamedAsMatmul(Operation *source);

/// See `StepEstimate::mfu`: this is that time, for one device and one run of
/// the module.
std::optional<double> findModelArithmeticUs(const StepInputs &inputs);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_TASKCOSTS_H
