// From a costed module to its simulated step.

#ifndef PROF_PROVIDERS_STEPCOSTS_H
#define PROF_PROVIDERS_STEPCOSTS_H

#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {

/// Fills the program's kernel table from the module, and simulates it. `ops` is
/// the update's table, or a variant of it. Reports an error on failure.
FailureOr<StepEstimate> simulateStep(CostUpdate &update, const CostTable &ops,
                                     const StepHardware &hardware,
                                     const StepOptions &options);

} // namespace mlir::prof

#endif // PROF_PROVIDERS_STEPCOSTS_H
