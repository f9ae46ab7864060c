#ifndef PROF_LIB_TARGETS_CUDA_WORKER_CLOCKMONITOR_H
#define PROF_LIB_TARGETS_CUDA_WORKER_CLOCKMONITOR_H

#include "prof/Worker/QueueTimers.h"

namespace mlir::prof::worker {

/// Asks NVML what holds the GPU's clocks down. Without NVML, nothing does.
class ClockMonitor {
public:
  explicit ClockMonitor(const std::string &pciBusId);

  ClockLimits read() const;

  /// Empty if it is not known.
  std::string driverVersion;

private:
  void *device = nullptr;
  int (*getReasons)(void *, unsigned long long *) = nullptr;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_CLOCKMONITOR_H
