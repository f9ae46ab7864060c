// Finds the storages of a recorded step that one layer hands on to another.
// Under FSDP, gathered weights and their gradients outlive a layer too, but in
// a pipeline each stage has its own.

#ifndef PROF_LIB_ANALYSIS_STEP_EAGERFLOW_H
#define PROF_LIB_ANALYSIS_STEP_EAGERFLOW_H

#include "EagerJob.h"
#include "EagerLayers.h"

namespace mlir::prof {

/// For each of the program's buffers, whether it is an activation or an
/// activation's gradient.
std::vector<bool> findActivations(const StepGraph &graph,
                                  const sim::Program &program,
                                  const StorageUses &uses, TaskSpan backward);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_EAGERFLOW_H
