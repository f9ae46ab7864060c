// A sum of op times is not a step, since communication overlaps compute and
// launches take time. This simulates the kernel table to find the step's time
// and peak memory.

#ifndef PROF_ANALYSIS_STEPESTIMATE_H
#define PROF_ANALYSIS_STEPESTIMATE_H

#include "prof/Analysis/KernelTable.h"
#include "prof/Analysis/StepOptions.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Sim/Simulator.h"
#include "prof/Trace/Digest.h"

namespace mlir::prof {

struct StepGraph;

/// What a tensor is to a training step.
enum class TensorRole : uint8_t {
  Parameters,
  Gradients,
  OptimizerState,
  Activations,
  Inputs,
  Communication,
  Workspaces,
  /// No tensor: the gaps that XLA leaves between them.
  Fragmentation
};
/// Such as "optimizer_state".
StringRef getName(TensorRole role);

/// What the fullest rank holds at its peak.
struct PeakMemory {
  /// Tensors of one role, scope and type.
  struct Tensors {
    TensorRole role;
    std::string scope, type;
    int64_t count, bytes;
  };

  std::map<TensorRole, int64_t> bytesByRole;
  /// The most bytes first.
  std::vector<Tensors> largest;
};

/// Ranks that are simulated as one.
struct DistinctRank {
  /// The first of them, and how many they are.
  int64_t number = 0, count = 1;
  int stage = 0;
  double slowdown = 1;
  double computeUs = 0;
  int64_t peakBytes = 0;
};

struct PipelineStage {
  /// The first and the last layer of each of its chunks.
  std::vector<std::pair<std::string, std::string>> layers;
  /// One microbatch's passes through all of its chunks, and what runs once.
  double forwardUs = 0, backwardUs = 0, updateUs = 0;
  /// The time in which it runs none of those.
  double bubbleUs = 0;
  int64_t peakBytes = 0;
};

/// Where a pipeline runs one of the lowered program's ops.
struct PipelinePlace {
  int chunk = 0;
  /// None for what runs once, after the passes.
  std::optional<sim::PassKind> pass;
  /// Whether it is divided among chunks, as a loop over layers is.
  bool isDivided = false;
};

/// One simulated step. It refers to the program.
class StepEstimate {
public:
  /// The times are those in `kernels`; `table` says how often each op runs.
  /// `network` may be null. Reports an error if the costs are from hardware
  /// that makes no one machine, or the options do not fit the program.
  static FailureOr<StepEstimate> make(const LoweredProgram &program,
                                      const KernelTable &kernels,
                                      const CostTable &table,
                                      StepHardware hardware, Network *network,
                                      StepOptions options);

  bool isLowerBound() const {
    return unknownOps + uncountedLoops + unknownSends + unsimulatedRelays > 0;
  }
  /// Such as "2 ops have no cost; 1 loops have no trip count".
  std::string explainLowerBound() const;
  /// The peak, and what libraries hold beside it.
  int64_t getNeededBytes() const;
  /// A recorded job's peak before its step, if that is higher still.
  std::optional<int64_t> getStartupBytes() const;
  /// Whether it is within the device's memory, but not within its headroom.
  bool isTight() const;
  /// None if it is tight, or if the device's memory or a tensor's size is not
  /// known.
  std::optional<bool> fits() const;

  /// Writes the entry function's attributes.
  void write() const;

  /// One step of a distinct rank, or with none, of all. What is too long to
  /// list is drawn as a few stretched trips, or as whole passes.
  trace::Timeline makeTimeline(std::optional<int> rank = std::nullopt) const;
  /// Of a distinct rank's whole step, however long. `rules` may be null.
  trace::Digest makeDigest(int rank, const trace::PhaseRules *rules) const;

  struct PathStep {
    CallSiteId site;
    /// The op's, or for what the step adds, such as "send".
    std::string name;
    /// Over all of its runs on the path.
    double timeUs;
  };
  std::vector<PathStep> getCriticalPath() const;

  /// The step of a distinct rank, by default the one that computes most. The
  /// parts add up to it.
  struct Parts {
    double computeUs = 0;
    /// What no compute hides.
    double communicationUs = 0, copyUs = 0;
    /// The device has nothing to run, as it waits for other ranks or for a
    /// launch.
    double bubbleUs = 0, launchUs = 0;
    /// The communication that compute hides, which is no part of the step.
    double hiddenUs = 0;
  };
  Parts getParts(std::optional<int> rank = std::nullopt) const;

  /// The busiest rank's work, each op once, with its time over all of its runs.
  struct Work {
    /// None for what the step adds, such as a send.
    std::optional<CallSiteId> site;
    /// Empty unless the step adds or changes it.
    std::string name;
    bool communicates = false;
    double timeUs = 0;
  };
  /// Copies are left out.
  std::vector<Work> listWork() const;

  PeakMemory explainPeak() const;

  /// Gives a sketch the busiest rank's host ops. A timeline lacks those that a
  /// host which is ahead runs before the step starts.
  void sumHostOps(trace::Sketch &sketch) const;

  /// The fullest rank's memory as each task starts.
  struct MemorySample {
    double timeUs;
    int64_t bytes;
    CallSiteId site;
  };
  std::vector<MemorySample> listMemory() const;

  const CallSiteTree *sites = nullptr;
  StepHardware hardware;
  /// With the overlap and the gap filled in.
  StepOptions options;
  /// The whole step. Its busy times are those of the rank that computes most,
  /// and its peak is the fullest rank's.
  struct {
    double timeUs = 0, lowUs = 0, highUs = 0;
    double serialUs = 0, computeUs = 0, communicationUs = 0, copyUs = 0;
    double exposedCommunicationUs = 0, criticalPathUs = 0;
    int64_t peakBytes = 0;
  } schedule;
  /// The share of the step that its matmuls, less those that are recomputed,
  /// would take at the devices' peaks. None if it cannot be known.
  std::optional<double> mfu;
  /// What its tensors take at their peak. XLA's own figure may be another.
  int64_t livePeakBytes = 0;
  /// What NCCL holds beside the peak.
  int64_t communicatorBytes = 0;
  /// What an eager program's libraries keep there too.
  int64_t libraryBytes = 0;
  /// What the CUDA context and an allocator's waste may take.
  int64_t headroomBytes = 0;
  /// The time for which the busiest rank's host works.
  double hostUs = 0;
  std::vector<DistinctRank> ranks;
  /// The position among them of the one that computes most.
  int busiestRank = 0;
  /// Both are empty unless the step is pipelined.
  std::vector<PipelineStage> stages;
  DenseMap<Operation *, PipelinePlace> places;
  int64_t unknownOps = 0, uncountedLoops = 0;
  /// The cuts of a pipeline whose sends have no time.
  int64_t unknownSends = 0;
  /// Loops and passes that send on what they receive. Their devices are
  /// simulated in step, which leaves out the wait for those before them.
  int64_t unsimulatedRelays = 0;
  /// Tensors whose types do not give their sizes, which the peak memory leaves
  /// out.
  int64_t unsizedTensors = 0;
  /// The ops' time in the module's step, by where it comes from.
  std::map<CostSource, double> timesUs;

private:
  void simulate(const LoweredProgram &program, const KernelTable &kernels,
                const CostTable &table, Network *network);
  void summarize();
  void summarizeStages();
  /// The flag is whether the timeline has every run of every task.
  std::pair<trace::Timeline, bool> draw(std::optional<int> rank) const;
  /// Each task once, for as long as all of its runs take.
  trace::Timeline drawSums(int rank) const;

  std::shared_ptr<const StepGraph> graph;
  sim::Job job;
  sim::Outcome outcome;
  int fullestRank = 0;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_STEPESTIMATE_H
