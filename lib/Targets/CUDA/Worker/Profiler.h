#ifndef PROF_LIB_TARGETS_CUDA_WORKER_PROFILER_H
#define PROF_LIB_TARGETS_CUDA_WORKER_PROFILER_H

#include "ClockMonitor.h"
#include "DeviceTimer.h"
#include "Gate.h"

namespace mlir::prof::worker {

/// Times queued work behind the gate, with CUPTI where it can be had.
class Profiler {
public:
  Profiler(Modules &modules, const ClockMonitor &clocks, bool useCupti);

  struct Recording {
    /// One for each call of `time`.
    std::vector<Span> spans;
    std::string timer;
    ClockMonitor::Limits limits;
    /// False if the work cannot run behind the gate, so spans may hold gaps.
    bool wasGated = true;
  };

  /// Runs `warmUp`, which must launch every kernel once, and then `body`. They
  /// run again if records were lost, at last under events.
  Recording record(const std::function<void()> &warmUp,
                   const std::function<void()> &body);

  /// For `body`. The work waits until `release`.
  void time(const std::function<void()> &enqueue);
  void release() { gate.open(); }

  const char *getTimerName() const {
    return (cupti ? cupti : events)->getName();
  }

private:
  Recording finish(Recording recording);

  Gate gate;
  const ClockMonitor &clocks;
  std::unique_ptr<DeviceTimer> cupti, events;
  DeviceTimer *timer = nullptr;
  bool isGated = true;
  int ungatedInARow = 0;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_PROFILER_H
