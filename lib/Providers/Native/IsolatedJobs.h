#ifndef PROF_LIB_PROVIDERS_NATIVE_ISOLATEDJOBS_H
#define PROF_LIB_PROVIDERS_NATIVE_ISOLATEDJOBS_H

#include "../Database/TimedKernel.h"

#include "prof/Targets/Registry.h"
#include "prof/Worker/Client.h"

namespace mlir::prof {

/// A job that times one kernel, or a slice of it.
struct IsolatedJob {
  /// Without its timing.
  CostRecord record;
  worker::Job job;
  bool usesLibraries = true;
  /// What it allocates.
  int64_t bytes = 0;
};

class IsolatedJobMaker {
public:
  IsolatedJobMaker(const Target &target, int threads, int64_t availableBytes,
                   const MeasureOptions &options);

  /// Makes the kernel's job, or that of as large a slice as `fraction` and the
  /// budgets allow. On failure it gives the kernel the reason.
  std::optional<IsolatedJob> make(const TimedKernel &kernel,
                                  double fraction = 1,
                                  bool useLibraries = true) const;

private:
  double guessFraction(Operation *kernel, bool useLibraries) const;
  IsolatedJob wrap(const TimedKernel &kernel, GeneratedKernel code) const;

  Target target;
  int threads;
  double maxBytes;
  const MeasureOptions &options;
};

/// Times each of `kernels` alone, and calls `done` with each record, and again
/// if it is timed once more. A kernel that fails gets the reason.
void timeInIsolation(
    ArrayRef<TimedKernel> kernels, worker::Client &client,
    const MeasureOptions &options,
    function_ref<void(const TimedKernel &, CostRecord &)> done);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_NATIVE_ISOLATEDJOBS_H
