// Chooses how to shard a model. See docs/auto-shard.md.

#ifndef PROF_AUTOSHARD_AUTOSHARD_H
#define PROF_AUTOSHARD_AUTOSHARD_H

#include "prof/Analysis/CostModel.h"
#include "prof/AutoShard/ChoiceProblem.h"

namespace mlir::prof {

struct ShardingSearchOptions {
  CostModelOptions costs;
  /// With neither, the module's own mesh is taken.
  Mesh mesh;
  /// Without a mesh, those of this many devices are tried.
  int64_t devices = 0;
  /// Zero takes the device's.
  int64_t memoryBytes = 0;
  /// Which plan to annotate with: 0 for the best, 1 for the first runner-up.
  unsigned runnerUp = 0;
  /// Whether the result has its `problem`.
  bool keepsProblem = false;
};

/// Weights that repeated layers shard alike.
struct ShardedLayer {
  /// With `*` for the numbers in it.
  std::string name;
  int count = 1;
  Shape shape;
  Sharding sharding;
  /// For each mesh axis, such as "FSDP" or "tensor".
  std::vector<std::string> parallelisms;
};

/// A plan that was simulated. Memory is one device's.
struct ShardingPlan {
  Mesh mesh;
  double stepUs = 0, lowUs = 0, highUs = 0, exposedCommunicationUs = 0;
  int64_t peakBytes = 0;
  /// What a device has for tensors; 0 if that is not known.
  int64_t roomBytes = 0;
  /// None if the device's memory is not known, or if so little is left that
  /// XLA's order of ops decides.
  std::optional<bool> fits;
  /// Why the step is a lower bound; empty if it is not.
  std::string lowerBound;
  std::vector<Sharding> arguments, results;
  std::vector<ShardedLayer> layers;
};

struct AutoShardResult {
  /// The chosen one, and then the runners-up.
  std::vector<ShardingPlan> plans;
  std::vector<std::string> warnings;
  /// The integer program that gave the chosen plan, with its solution.
  ChoiceProblem problem;
  double budgetBytes = 0;
  ChoiceSolution solution;
};

/// Annotates the module with the best plan. If that fails, as it does when no
/// plan fits, the module is unchanged.
llvm::Expected<AutoShardResult> autoShard(ModuleOp module,
                                          const ShardingSearchOptions &options);

/// From such as "data:8,model:4".
llvm::Expected<Mesh> parseMesh(StringRef text);

std::string showPlans(const AutoShardResult &result, bool asJson);
/// As JSON, for other solvers.
std::string showProblem(const AutoShardResult &result);

} // namespace mlir::prof

#endif // PROF_AUTOSHARD_AUTOSHARD_H
