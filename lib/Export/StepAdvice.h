// What is wrong with a predicted step, worst first.

#ifndef PROF_LIB_EXPORT_STEPADVICE_H
#define PROF_LIB_EXPORT_STEPADVICE_H

#include "Overview.h"

#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {

/// The step of the rank that computes most. The parts add up to it.
struct StepParts {
  explicit StepParts(const StepEstimate &step);

  double computeUs = 0;
  /// What no compute hides.
  double communicationUs = 0, copyUs = 0;
  /// The device has nothing to run, for want of a microbatch or of a launch.
  double bubbleUs = 0, launchUs = 0;
};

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
