#ifndef PROF_ANALYSIS_COSTMODEL_H
#define PROF_ANALYSIS_COSTMODEL_H

// What a compiler asks while it chooses. See docs/embedding.md.

#include "prof/Analysis/StepEstimate.h"
#include "prof/Comm/Collective.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Sharding/Sharding.h"
#include "prof/Support/Diagnostics.h"

namespace mlir::prof {

/// An answer: a time with its source, or no time and the reason.
struct Cost {
  /// Starts a sum. A default `Cost` is unknown, and so is any sum with it.
  static Cost zero() { return {0.0, CostSource::Free, {}, {}}; }
  static Cost unknown(std::string reason) {
    return {std::nullopt, CostSource::Unknown, {}, std::move(reason)};
  }

  explicit operator bool() const { return timeUs.has_value(); }
  /// The sum has the less certain source, and is unknown if either part is.
  Cost &operator+=(const Cost &other);

  std::optional<double> timeUs;
  CostSource source = CostSource::Unknown;
  /// What an estimate rests on. It lives as long as the model.
  StringRef basis;
  std::string reason;
};

/// An op as one device would run it. A missing sharding, or one with no axes,
/// leaves an operand whole. With none for the results, their shapes follow.
struct Candidate {
  Operation *op = nullptr;
  SmallVector<Sharding, 0> operands, results;
};

/// One of the collectives that turn one sharding into another.
struct ReshardStep {
  comm::Collective collective;
  MeshAxes axes;
  /// As nccl-tests counts: the larger of what a device sends and receives.
  int64_t bytes;
  /// The axes that split each dimension.
  SmallVector<MeshAxes, 0> before, after;
};

/// Slicing is not listed. It is what leads from one step's `after` to the next
/// one's `before`.
llvm::Expected<SmallVector<ReshardStep>>
planResharding(ShapedType type, const Sharding &from, const Sharding &to);

struct CostModelOptions {
  /// As for `--measure-op-cost`. An empty device is the module's, else `auto`.
  std::string device, database, worker;
  /// A file from `prof-comm fit`. If empty, the module's `prof.cluster` serves.
  std::string cluster;
  /// Device d is on host d / `ranksPerHost`; 0 takes the cluster's.
  int ranksPerHost = 0;
  /// How many hosts there are; 0 for as many as a mesh needs.
  int hosts = 0;
  /// Which program the ops' costs and the step are for.
  LoweringOptions lowering;
};

/// An analysis of a module. Const queries are thread-safe, change no IR and
/// start no worker.
class CostModel {
public:
  /// For `getAnalysis<CostModel>()`, on a module or anything in one. What goes
  /// wrong here becomes the reason of each answer that it spoils.
  explicit CostModel(Operation *op);
  /// Fails if the device, the database or the cluster cannot be used.
  static llvm::Expected<CostModel> create(ModuleOp module,
                                          CostModelOptions options);
  CostModel(CostModel &&) noexcept;
  CostModel &operator=(CostModel &&) noexcept;
  ~CostModel();

  /// For a pass's `getDependentDialects`.
  static void registerDialects(DialectRegistry &registry);

  /// One execution within the fused program, as `prof.run_time_us` has it or
  /// would. An op that is new or has changed is costed alone.
  Cost getOpCost(Operation *op) const;
  /// One execution alone, at the shapes of one device.
  Cost getOpCost(const Candidate &candidate) const;

  /// Among the devices that differ along `axes`. `bytes` is the larger of what
  /// one sends and receives.
  Cost getCollectiveCost(comm::Collective collective, int64_t bytes,
                         const Mesh &mesh, ArrayRef<int> axes) const;
  /// The collectives, and the copies that slice, pack and unpack for them.
  Cost getReshardCost(ShapedType type, const Sharding &from,
                      const Sharding &to) const;
  Cost getTransferCost(Transfer transfer, int64_t bytes) const;
  /// From one device to another, by their numbers.
  Cost getTransferCost(int64_t fromDevice, int64_t toDevice,
                       int64_t bytes) const;

  static llvm::Expected<int64_t> getBytesPerDevice(ShapedType type,
                                                   const Sharding &sharding);
  /// None if it is not known.
  std::optional<int64_t> getDeviceMemoryBytes() const;

  /// The module as it was at the first query of an op or the step. The estimate
  /// refers to this model.
  llvm::Expected<StepEstimate>
  estimateStep(const StepOptions &options = {}) const;

  /// Times the candidates' kernels in one worker and stores them, so that later
  /// answers are `measured`. No query may run meanwhile.
  llvm::Error measure(ArrayRef<Candidate> candidates);

  /// The notes and warnings so far, such as that a kernel's time is a
  /// stand-in's. The model prints nothing itself.
  std::vector<Diagnostics::Entry> getDiagnostics() const;

  struct State;

private:
  explicit CostModel(std::unique_ptr<State> state);

  std::unique_ptr<State> state;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_COSTMODEL_H
