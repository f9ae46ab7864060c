// A collective as the messages that the runtime would send for it.

#ifndef PROF_LIB_ANALYSIS_STEP_COLLECTIVES_H
#define PROF_LIB_ANALYSIS_STEP_COLLECTIVES_H

#include "StepGraph.h"

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// One message, for some of a collective's operands and their results.
struct CollectivePiece {
  sim::Task task;
  unsigned first, count;
  /// Whether it is an all-reduce of whose result each device keeps one part.
  bool isSliced = false;
  /// For an all-reduce that has become a reduce-scatter, by how much its result
  /// shrinks.
  int64_t parts = 1;
};

/// `task` is the op's as it is written. If `mayRewrite`, its time is the
/// network's, and the runtime is one that rewrites collectives.
SmallVector<CollectivePiece, 1> planCollective(const StepInputs &inputs,
                                               StepGraph &graph,
                                               CollectiveOp op, sim::Task task,
                                               bool mayRewrite);

/// Gives pieces that have been combined the time of their one message.
void priceCombined(const StepInputs &inputs, const StepGraph &graph,
                   sim::Task &task);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_COLLECTIVES_H
