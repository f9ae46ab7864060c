// Runs the pipeline that `--estimate-step` has cut, so that it can be checked.

#ifndef PROF_TOOLS_PROF_RUN_PIPELINERANK_H
#define PROF_TOOLS_PROF_RUN_PIPELINERANK_H

#include "prof/Analysis/StepOptions.h"
#include "prof/Conversion/Lowering.h"

namespace mlir::prof {

/// One stage's program: its passes in the schedule's order, and then its
/// update. Every microbatch has the same inputs, so the results are the
/// module's own. With `needsResults`, each rank gets them all. Reports an
/// error, or throws `Error`.
FailureOr<LoweredProgram> lowerPipelineRank(ModuleOp module,
                                            const StepOptions &options,
                                            Rank rank, bool needsResults);

} // namespace mlir::prof

#endif // PROF_TOOLS_PROF_RUN_PIPELINERANK_H
