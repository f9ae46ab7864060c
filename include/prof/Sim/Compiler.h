// What a production compiler does to a program before it runs: it combines
// small collectives, pipelines loops, and orders the tasks to hide
// communication.

#ifndef PROF_SIM_COMPILER_H
#define PROF_SIM_COMPILER_H

#include "prof/Sim/Job.h"

namespace mlir::prof::sim {

enum class Overlap : uint8_t {
  /// One task at a time.
  None,
  /// Each stream takes its tasks in the program's order.
  ProgramOrder,
  /// Tasks are reordered to hide communication.
  LatencyHiding
};

struct CompilerOptions {
  Overlap overlap = Overlap::LatencyHiding;
  /// The most bytes and collectives that are combined into one.
  int64_t combinedBytes = 0;
  int combinedCount = 0;
  /// Gives a combined collective the time of its bytes.
  std::function<void(Task &)> price;
  /// What a rank may hold; 0 for no limit. One that needs more in any order
  /// gets little more than it needs.
  int64_t memoryBytes = 0;
  /// The part of that which no order takes for the sake of speed.
  int64_t headroomBytes = 0;
};

/// Rewrites the job's programs, which must have no `waits` and list one trip.
/// The ranks' own programs stay as they are if `keepsRanksOrder`.
void compile(Job &job, const CompilerOptions &options,
             bool keepsRanksOrder = false);

} // namespace mlir::prof::sim

#endif // PROF_SIM_COMPILER_H
