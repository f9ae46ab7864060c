#ifndef PROF_LIB_TARGETS_CUDA_WORKER_PROFILER_H
#define PROF_LIB_TARGETS_CUDA_WORKER_PROFILER_H

#include "ClockMonitor.h"
#include "DeviceTimer.h"
#include "Gate.h"

namespace mlir::prof::worker {

/// Times queued work behind the gate, with CUPTI where it can be had.
class Profiler : public QueueTimer {
public:
  Profiler(Modules &modules, const ClockMonitor &clocks, bool useCupti);

  /// If records are lost, it tries again, at last under events.
  Recording record(const std::function<void()> &warmUp,
                   const std::function<void()> &body) override;
  void time(const std::function<void()> &enqueue) override;
  void release() override { gate.open(); }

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
