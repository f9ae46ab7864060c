#ifndef PROF_LIB_ANALYSIS_STEP_STEPGRAPH_H
#define PROF_LIB_ANALYSIS_STEP_STEPGRAPH_H

#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {

/// The lowered program's kernels, collectives and loops as tasks. Their times
/// are those in `kernels`, and `table` says how often each runs.
sim::Graph buildStepGraph(const LoweredProgram &program,
                          const KernelTable &kernels, const CostTable &table,
                          const StepOptions &options, bool isEager);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_STEPGRAPH_H
