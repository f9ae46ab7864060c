// An eager program says itself which stream each kernel goes to, what waits for
// what, and when each storage is allocated and freed. So nothing is chosen
// here: the job is what the host of each rank queues, in its order.

#ifndef PROF_LIB_ANALYSIS_STEP_EAGERJOB_H
#define PROF_LIB_ANALYSIS_STEP_EAGERJOB_H

#include "StepGraph.h"

namespace mlir::prof {

/// Gives `graph` and `job` a program for each rank, and lists the ranks in
/// `step`. Throws `Error` if the options do not fit the program.
void buildEagerJob(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                   StepEstimate &step);

/// A buffer that is a task's operand.
struct StorageUse {
  int task, buffer;
  bool isWritten;
};
/// In the tasks' order.
using StorageUses = std::vector<StorageUse>;

/// Replaces the job's one rank with the microbatches and stages that the
/// options ask for. Throws `Error`.
void buildEagerPipeline(const StepInputs &inputs, StepGraph &graph,
                        const StorageUses &uses, sim::Job &job,
                        StepEstimate &step);

/// The most that any rank has.
int64_t countEagerCommunicators(Block &body);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_EAGERJOB_H
