// Tells a step's forward pass from its backward pass and its update. Scopes say
// so where the module has them, as JAX's `transpose(jvp(...))` does; otherwise
// it follows from the dataflow. Only the main program's tasks are looked at.

#ifndef PROF_LIB_ANALYSIS_STEP_PHASES_H
#define PROF_LIB_ANALYSIS_STEP_PHASES_H

#include "StepGraph.h"

#include "llvm/ADT/BitVector.h"

namespace mlir::prof {

enum class Phase : uint8_t {
  Forward,
  Backward,
  /// The part of the backward pass that no earlier layer waits for.
  Weights,
  /// What needs only the gradients, and so runs once for all microbatches.
  Update
};

struct StepPhases {
  explicit StepPhases(const StepGraph &graph);

  /// For each of the main program's buffers.
  std::vector<TensorRole> findRoles(const StepGraph &graph) const;

  bool trains = false;
  /// Whether it has a forward pass after a backward pass, or both in one loop.
  bool hasSeveralPasses = false;

  /// For each task. None is in `Weights` yet.
  std::vector<Phase> phases;
  std::vector<std::string> scopes;
  std::vector<std::vector<int>> users;
  /// The forward pass proper, which is what gets cut.
  BitVector isSpine;
  /// Loops that hold both passes, as one over microbatches does.
  BitVector accumulates;
  /// Work on one weight, on constants or on inputs alone, such as a cast or a
  /// mask. It is done where it is needed.
  BitVector isLoose;
  /// For a loose task, the float argument that it is made from, if any.
  std::vector<int> arguments;

  /// For each buffer, the task that creates it, and those that read it.
  std::vector<int> creators;
  std::vector<std::vector<int>> readers;
};

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_PHASES_H
