#ifndef PROF_LIB_ANALYSIS_STEP_XLAORDER_H
#define PROF_LIB_ANALYSIS_STEP_XLAORDER_H

#include "StepGraph.h"

namespace mlir::prof {

/// Makes the graph of a scheduled module start its work, and hold its buffers,
/// as XLA's runtime does.
void followXlaOrder(const StepInputs &inputs, StepGraph &graph);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_XLAORDER_H
