// Gives a module's step, recorded or predicted, to the views that traces have.

#ifndef PROF_EXPORT_BREAKDOWNS_H
#define PROF_EXPORT_BREAKDOWNS_H

#include "mlir/IR/BuiltinOps.h"
#include "prof/Trace/Runs.h"

namespace mlir::prof {

enum class TimelineSource : uint8_t {
  /// Recorded if a trace was imported.
  Default,
  Recorded,
  Predicted
};

/// The module's imported traces, read again, or its predicted step. `rules` may
/// be null. Reports an error on failure.
FailureOr<std::vector<trace::Run>> getRuns(ModuleOp module,
                                           TimelineSource source,
                                           const trace::PhaseRules *rules,
                                           bool sketchesStep = false);

/// The predicted step, or the recording of that rank, as a trace for Perfetto.
FailureOr<std::string> renderTimeline(ModuleOp module, TimelineSource source,
                                      std::optional<int> rank);

/// As `getRuns`, for a phase breakdown, which of a module needs only its ops'
/// costs.
FailureOr<std::vector<trace::Run>> getPhases(ModuleOp module,
                                             TimelineSource source,
                                             const trace::PhaseRules &rules);

} // namespace mlir::prof

#endif // PROF_EXPORT_BREAKDOWNS_H
