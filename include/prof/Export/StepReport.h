// Predicts a module's step, and words the result.

#ifndef PROF_EXPORT_STEPREPORT_H
#define PROF_EXPORT_STEPREPORT_H

#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/StepEstimate.h"
#include "prof/Trace/Runs.h"

namespace mlir::prof {

/// A module's step, with the program that it refers to.
struct Prediction {
  /// Reports an error on failure.
  static FailureOr<Prediction> make(ModuleOp module, const StepOptions &options,
                                    const LoweringOptions &lowering = {},
                                    LoweringCache *cache = nullptr);

  std::unique_ptr<CostUpdate> costs;
  StepEstimate step;
};

/// The step in a few lines, or as JSON. With a `recording`, which needs the
/// default phases, it also lists where the two differ most.
std::string showStep(const Prediction &prediction, const trace::Run *recording,
                     bool asJson);

/// Such as "1.50 GiB".
std::string formatBytes(int64_t bytes);

} // namespace mlir::prof

#endif // PROF_EXPORT_STEPREPORT_H
