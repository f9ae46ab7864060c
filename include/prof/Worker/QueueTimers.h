// Timing the launches of a device that runs them from a queue, and has a clock
// of its own.

#ifndef PROF_WORKER_QUEUETIMERS_H
#define PROF_WORKER_QUEUETIMERS_H

#include "prof/Worker/Server.h"
#include "prof/Worker/Steps.h"

namespace mlir::prof::worker {

/// What the device did for one piece of queued work.
struct Span {
  /// From its first kernel's start to its last one's end, and the sum of them.
  double spanUs = 0, busyUs = 0;
  std::vector<std::string> names;
};

/// What held the device's clocks down.
struct ClockLimits {
  /// Normal under large matmuls.
  bool power = false;
  /// Heat or a power brake, under which times are not the device's usual ones.
  bool slowdown = false;
};

/// Times work behind a gate, which holds the queue while the host fills it.
/// Gaps that the host would cause thus stay out.
class QueueTimer {
public:
  struct Recording {
    /// One for each call of `time`.
    std::vector<Span> spans;
    std::string timer;
    ClockLimits limits;
    /// False if the work cannot run behind the gate, so spans may hold gaps.
    bool wasGated = true;
  };

  virtual ~QueueTimer() = default;

  /// Runs `body` and waits for it. A timer may run it again if it loses
  /// records, and first run `warmUp`, which must launch every kernel once.
  virtual Recording record(const std::function<void()> &warmUp,
                           const std::function<void()> &body) = 0;
  /// For `body`. The work waits until `release`.
  virtual void time(const std::function<void()> &enqueue) = 0;
  virtual void release() = 0;
};

/// A job that is ready to run.
class QueuedProgram {
public:
  QueuedProgram(const Job &job, QueueTimer &timer) : job(job), timer(timer) {}
  virtual ~QueuedProgram() = default;

  /// These only queue the work.
  void launch(const Step &step) {
    for (size_t stage = 0; stage < job.kernels[step.kernel].stages.size();
         ++stage)
      launchStage(step, stage);
  }
  virtual void launchStage(const Step &step, size_t stage) = 0;
  virtual void flushCache() = 0;
  virtual void loadIntoCache(size_t buffer) = 0;

  /// Follows the control flow. Reading what decides it releases the timer's
  /// gate.
  virtual void run(const Launcher &launch) = 0;
  virtual void wait() = 0;

  const Job &job;
  QueueTimer &timer;
};

JobResult timeIsolated(QueuedProgram &program, const Heartbeat &heartbeat);
JobResult timeEachLaunch(QueuedProgram &program, const Heartbeat &heartbeat);

} // namespace mlir::prof::worker

#endif // PROF_WORKER_QUEUETIMERS_H
