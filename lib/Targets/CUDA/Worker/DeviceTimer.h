#ifndef PROF_LIB_TARGETS_CUDA_WORKER_DEVICETIMER_H
#define PROF_LIB_TARGETS_CUDA_WORKER_DEVICETIMER_H

#include "Runtime.h"
#include "prof/Worker/QueueTimers.h"

#include <optional>

namespace mlir::prof::worker {

class DeviceTimer {
public:
  virtual ~DeviceTimer() = default;
  virtual const char *getName() const = 0;

  /// Forgets earlier work.
  virtual void start() = 0;
  virtual void time(const std::function<void()> &enqueue) = 0;
  /// Once the stream is idle: a span for each call of `time`, or none if any
  /// record was lost.
  virtual std::optional<std::vector<Span>> stop() = 0;
};

/// Throws `Error` if CUPTI cannot be had, as under another profiler.
std::unique_ptr<DeviceTimer> createCuptiTimer();
std::unique_ptr<DeviceTimer> createEventTimer();

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_DEVICETIMER_H
