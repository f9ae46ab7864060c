// What is wrong with a predicted step, worst first.

#ifndef PROF_LIB_EXPORT_STEPADVICE_H
#define PROF_LIB_EXPORT_STEPADVICE_H

#include "Overview.h"

#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {

using StepParts = StepEstimate::Parts;

struct StepAdvice {
  /// What the verdict is, in whole sentences.
  std::string format() const { return finding + " " + change; }

  /// Such as "memory" or "communication". See docs/predicting.md.
  std::string topic;
  std::string finding, change;
  /// The time that it is about, of which a change saves a part. None for what
  /// makes the step impossible or its time wrong, and for "compute".
  std::optional<double> timeUs;
};

/// Never empty.
std::vector<StepAdvice> advise(const StepEstimate &step, const StepParts &parts,
                               const Overview &overview);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_STEPADVICE_H
