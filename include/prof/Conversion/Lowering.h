// From a user's module to the program that is costed: calls are inlined, ops
// become `prof` ops, and those are simplified and fused into kernels.

#ifndef PROF_CONVERSION_LOWERING_H
#define PROF_CONVERSION_LOWERING_H

#include "prof/Conversion/CallSiteTree.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {

/// One of the processes that run a per-device program together.
struct Rank {
  int number = 0, count = 1;
  /// Whether a manual region's operands are cut from whole tensors, and its
  /// results gathered. Otherwise the operands are synthetic.
  bool holdsWholeTensors = false;
};

struct LoweringOptions {
  FusionMode fusion = FusionMode::Default;
  std::string entry;
  /// Empty keeps all.
  std::vector<unsigned> results;
  /// Zero leaves leading dimensions unbound.
  int64_t batchSize = 0;
  /// Such as "0:8x128".
  std::vector<std::string> argShapes;
  /// For loops whose own count is unknown; negative for none.
  int64_t tripCount = -1;
  /// Whether ops with a `prof.given_us` are left out of the kernels.
  bool skipGivenOps = true;
  /// If set, collectives become kernels that this rank runs.
  std::optional<Rank> rank;
  /// If set, it replaces every float type of 16 bits or more.
  FloatType elementType;
  /// If not, the ops are left as they were converted, with no kernels to cost.
  bool optimizes = true;
  /// For grouped matmuls whose sizes are data: the i-th busiest group's rows go
  /// as `i^-routingSkew`.
  double routingSkew = 0;
  /// Whether several ops' kernels may become a norm, a fused matmul or
  /// attention, and be rewritten as XLA would.
  bool merges = true;
  /// The sorted sites whose kernels stay apart all the same.
  std::vector<int64_t> unmerged;

  bool mayMerge(CallSiteId site) const {
    return merges && !llvm::binary_search(unmerged, static_cast<int64_t>(site));
  }
};

/// What lowering learned about a site.
struct CallSiteFacts {
  /// Whether a result or a side effect needs it.
  bool live = false;
  /// Whether it could be lowered, so that its work is known.
  bool isUnderstood = false;
  Work work;
  /// The sites that define a leaf's operands.
  SmallVector<CallSiteId, 2> producers;
  /// For a loop; none if unknown.
  std::optional<int64_t> trips;
  /// For a conditional that constants or counters decide, how often each branch
  /// is taken, in proportion. Otherwise empty.
  std::vector<int64_t> branchCounts;
  /// Whether devices take those branches at different times, as the stages of a
  /// pipeline do.
  bool branchesByDevice = false;
  /// For a loop: whether it was lowered with its condition at the start of its
  /// body, so that the lowered loop makes one trip more.
  bool isRotated = false;
};

/// A model as a fused program of `prof` ops. The model is not changed.
struct LoweredProgram {
  CallSiteTree sites;
  std::vector<CallSiteFacts> facts;
  /// For each argument, whether the program may overwrite it.
  std::vector<bool> donated;
  /// For each argument, whether it is in the host's memory.
  std::vector<bool> onHost;
  /// Kernels that a compiler would run once, so that they are no part of a
  /// step.
  DenseSet<Operation *> folded;
  /// The sites that would have other kernels if they were `unmerged`, though
  /// they are in no compound.
  DenseSet<CallSiteId> rewritten;
  /// Whether an argument or a result has become one device's part of the
  /// model's.
  bool hasLocalSignature = false;
  /// Whether it is XLA's own, with its kernels and their order.
  bool isScheduled = false;
  /// Holds one function, whose ops' locations give their sites.
  OwningOpRef<ModuleOp> module;
  Block *body = nullptr;
};

/// An op that cannot be lowered becomes `prof.opaque`. An invalid one, or an
/// unbound size, is reported as an error.
FailureOr<LoweredProgram> lowerToProf(ModuleOp module,
                                      const LoweringOptions &options);

/// Takes "f16", "bf16", "f32" or "f64"; null for any other.
FloatType parseElementType(StringRef name, MLIRContext *context);

/// Makes `program` the only content of the module that it was lowered from.
void replaceWithLowered(ModuleOp module, LoweredProgram program,
                        bool keepsOrigins);

/// Adds the dialects that lowering creates ops of.
void registerLoweringDialects(DialectRegistry &registry);

/// What a recording of a PyTorch program says of itself; see docs/pytorch.md.
struct Recording {
  /// None unless the module is one, lowered or not.
  static std::optional<Recording> read(ModuleOp module);

  static constexpr StringLiteral kAttr = "pytorch.recording";

  /// "cuda" or "cpu".
  std::string device;
  /// The GPU's that PyTorch chose its kernels for.
  int64_t computeCapability = 0;
  int64_t threads = 0, worldSize = 1;
  /// What it assumed.
  std::vector<std::string> notes;
};

/// What a module that XLA has scheduled says of itself; see docs/xla.md.
struct XlaSchedule {
  /// None unless the module is one, lowered or not.
  static std::optional<XlaSchedule> read(ModuleOp module);

  /// "cuda" or "cpu"; empty if it is not known.
  std::string platform;
  /// XLA's own figure; 0 if it is not known.
  int64_t peakBytes = 0;
};

/// Whether the module has sharding annotations that no partitioner has applied.
bool isUnpartitioned(ModuleOp module);

} // namespace mlir::prof

#endif // PROF_CONVERSION_LOWERING_H
