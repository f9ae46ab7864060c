// What a step is simulated with, and on.

#ifndef PROF_ANALYSIS_STEPOPTIONS_H
#define PROF_ANALYSIS_STEPOPTIONS_H

#include "prof/Analysis/CostTable.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Sim/Compiler.h"
#include "prof/Sim/Pipeline.h"

namespace mlir::prof {

/// The options of `--estimate-step`, which documents them. What is unset
/// follows from the device and the cluster.
struct StepOptions {
  /// Those that the module's step was estimated with, if it was.
  static StepOptions recall(ModuleOp module);
  /// Adds the fields of `prof.step` that `recall` reads.
  void write(MLIRContext *context, NamedAttrList &fields) const;

  bool isPipelined() const {
    return pipeline.stages > 1 || pipeline.microbatches > 1;
  }
  /// Why they make no step; empty if they do.
  std::string findProblem() const;

  std::optional<sim::Overlap> overlap;
  std::optional<double> launchUs, gapUs;
  bool allowMixed = false;
  bool rewritesCollectives = true;
  /// Zero takes the device's.
  int64_t memoryBytes = 0;
  sim::PipelineShape pipeline;
  /// The layer that each chunk but the first starts with.
  std::vector<std::string> cuts;
  /// By rank, how many times as long its kernels take, and its messages that
  /// leave its host.
  std::map<int64_t, double> slowRanks, slowLinks;
  /// If not, a loop's body runs one task at a time.
  bool overlapsInLoops = true;
};

StringRef getName(sim::Overlap overlap);
StringRef getName(sim::PipelineSchedule schedule);

/// A cluster, for the messages that a step has and its module lacks.
class Network {
public:
  virtual ~Network() = default;

  /// `bytes` is what each device puts in. Throws `Error` for a question that
  /// the cluster refuses.
  virtual KernelCost price(CollectiveKind kind, DenseIntElementsAttr groups,
                           int64_t bytes) = 0;
  /// Whether any of the groups spans hosts. Throws `Error` likewise.
  virtual bool leavesHost(DenseIntElementsAttr groups) = 0;
};

/// What a step runs on. Empty texts are not known.
struct StepHardware {
  /// From `prof.device`, `prof.cluster`, `prof.traces` and `prof.measurement`.
  static StepHardware read(ModuleOp module);

  /// What the op's time was taken on; empty if it has none, or it was given.
  StringRef getKind(const OpCost &cost, Operation *op) const;

  void setCeilings(const Ceilings &ceilings);
  /// For a real GPU, takes what only its description knows.
  void consultDescription();
  /// The least time for a kernel's matmuls; 0 if it is not known.
  double getArithmeticUs(double flops, StringRef type) const;
  /// 1 for a type that is not slower under load.
  double getSustainedShare(StringRef type) const;

  /// "CPU", "GPU" or "TPU": where the ops were timed, the collectives swept,
  /// and the trace recorded.
  std::string device, cluster, trace;
  std::string deviceName;
  bool isEager = false;
  int64_t memoryBytes = 0;
  /// Read and written on the device; 0 if it is not known.
  double copyBytesPerUs = 0;
  /// The pause between two launches, where it was measured.
  std::optional<double> gapUs;
  TransferCurves transfers;
  /// The peaks of matmuls, by type.
  std::map<std::string, double, std::less<>> flopsPerUs;
  /// As in `DeviceFigures`.
  std::optional<std::map<std::string, double>> sustainedShares;
  /// With `device=xla`, a step's kernels that belong to no op, and its time
  /// beyond all kernels.
  double unattributedUs = 0, dispatchUs = 0;
  /// Whose program it is: "prof", "xla" or "pytorch".
  std::string runtime = "prof";
  /// XLA's own figure for a module that it has scheduled; 0 if there is none.
  int64_t xlaPeakBytes = 0;
  /// A recorded job's peak before its step, if that is above the step's own.
  int64_t startupBytes = 0;
  /// How many devices the module is for.
  int64_t devices = 1;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_STEPOPTIONS_H
