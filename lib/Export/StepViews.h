// A predicted step as JSON, and in words.

#ifndef PROF_LIB_EXPORT_STEPVIEWS_H
#define PROF_LIB_EXPORT_STEPVIEWS_H

#include "StepAdvice.h"

#include "prof/Export/StepReport.h"

#include <nlohmann/json_fwd.hpp>

namespace mlir::prof {

/// It refers to the prediction.
struct StepView {
  explicit StepView(const Prediction &prediction);

  nlohmann::ordered_json toJson() const;
  /// The step and its range, MFU, the peak, whether it fits, and the verdict.
  void printHeadline(std::ostream &out) const;
  /// The same, and then its parts.
  void print(std::ostream &out) const;
  /// These two carry the verdict. `rules` may be null.
  trace::Run makeRun(const trace::PhaseRules *rules) const;
  trace::Timeline makeTimeline() const;

  const StepEstimate &step;
  Overview overview;
  StepParts parts;
  std::vector<StepAdvice> advice;
};

/// As the breakdowns take it. `rules` may be null.
trace::Run makeRun(const StepEstimate &step, const trace::PhaseRules *rules);

nlohmann::ordered_json toJson(const PeakMemory::Tensors &tensors);

/// The tensors at the peak, with those of repeated layers as one row.
std::vector<PeakMemory::Tensors> mergeRepeats(const PeakMemory &peak);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_STEPVIEWS_H
