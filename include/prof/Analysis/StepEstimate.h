// A sum of op times is not a step, since communication overlaps compute and
// launches take time. This simulates the kernel table to find the step's time
// and peak memory.

#ifndef PROF_ANALYSIS_STEPESTIMATE_H
#define PROF_ANALYSIS_STEPESTIMATE_H

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/KernelTable.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Sim/Simulator.h"
#include "prof/Trace/Timeline.h"

namespace mlir::prof {

/// The options of `--estimate-step`, which documents them. What is unset
/// follows from the device and the cluster.
struct StepOptions {
  /// Those that the module's step was estimated with, if it was.
  static StepOptions recall(ModuleOp module);

  std::optional<sim::Overlap> overlap;
  std::optional<double> launchUs, gapUs;
  bool allowMixed = false;
};

StringRef getName(sim::Overlap overlap);

/// What a step runs on. Empty texts are not known.
struct StepHardware {
  /// From `prof.device`, `prof.cluster`, `prof.traces` and `prof.measurement`.
  static StepHardware read(ModuleOp module);

  /// What the op's time was taken on; empty if it has none, or it was given.
  StringRef getKind(const OpCost &cost, Operation *op) const;

  /// "CPU", "GPU" or "TPU": where the ops were timed, the collectives swept,
  /// and the trace recorded.
  std::string device, cluster, trace;
  std::string deviceName;
  bool isEager = false;
  int64_t memoryBytes = 0;
  TransferCurves transfers;
  /// With `device=xla`, a step's kernels that belong to no op, and its time
  /// beyond all kernels.
  double unattributedUs = 0, dispatchUs = 0;
};

/// One simulated step. It refers to the program's sites.
class StepEstimate {
public:
  /// The times are those in `kernels`; `table` says how often each op runs.
  /// Reports an error if the costs are from hardware that makes no one machine.
  static FailureOr<StepEstimate> make(const LoweredProgram &program,
                                      const KernelTable &kernels,
                                      const CostTable &table,
                                      const StepHardware &hardware,
                                      StepOptions options);

  bool isLowerBound() const { return unknownOps + uncountedLoops > 0; }

  /// Writes the entry function's attributes.
  void write() const;

  /// One step. A loop too long to list is drawn as one stretched trip.
  trace::Timeline makeTimeline() const;

  /// Each with its time in the step, in order.
  std::vector<std::pair<CallSiteId, double>> getCriticalPath() const;

  const CallSiteTree *sites;
  StepHardware hardware;
  /// With the overlap and the gap filled in.
  StepOptions options;
  /// A task's label is its site.
  sim::Graph graph;
  sim::Schedule schedule;
  int64_t unknownOps = 0, uncountedLoops = 0;
  /// Tensors whose types do not give their sizes, which the peak memory leaves
  /// out.
  int64_t unsizedTensors = 0;
  /// The ops' time in the step, by where it comes from.
  std::map<CostSource, double> timesUs;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_STEPESTIMATE_H
