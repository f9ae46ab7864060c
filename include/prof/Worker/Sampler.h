// From samples to a time that can be trusted.

#ifndef PROF_WORKER_SAMPLER_H
#define PROF_WORKER_SAMPLER_H

#include "prof/Worker/Protocol.h"

namespace mlir::prof::worker {

/// Decides how many samples to take, and summarises them.
class Sampler {
public:
  /// A spread above this is noisy.
  static constexpr double kNoisySpread = 0.1;
  /// Resampling stops at this multiple of the requested samples.
  static constexpr int kMaxResampling = 4;

  Sampler(int requested, double budgetSeconds)
      : requested(requested), budgetSeconds(budgetSeconds) {}

  /// `disturbed` marks a sample during which another process had the CPU.
  void add(double microseconds, bool disturbed);

  /// Whether to stop, after `elapsedSeconds` of sampling. The requested
  /// samples are always taken; the budget only bounds the extra ones.
  bool isDone(double elapsedSeconds) const;

  /// Leaves disturbed samples out when there are enough others.
  Timing summarize() const;

private:
  int requested;
  double budgetSeconds;
  std::vector<double> all, undisturbed;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_SAMPLER_H
