#ifndef PROF_LIB_TARGETS_CPU_WORKER_PROGRAM_H
#define PROF_LIB_TARGETS_CPU_WORKER_PROGRAM_H

#include "Jit.h"
#include "Libraries.h"
#include "Memory.h"
#include "prof/Worker/Steps.h"
#include "prof/Worker/Stopwatch.h"

#include <span>

namespace mlir::prof::worker {

/// A job with its kernels compiled and its buffers allocated and filled.
class Program {
public:
  Program(const Job &job, std::string_view payload, Jit &jit, Arena &arena,
          Communicator *ranks, const Heartbeat &heartbeat);

  /// Runs the steps, handing each launch to `launch`.
  void run(const Launcher &launch);

  /// Runs one launch step, on `table` in place of the job's buffers. Returns
  /// the microseconds that its sliced stages would have taken in addition, had
  /// they been whole.
  double launch(const Step &step, std::span<char *const> table);
  double launch(const Step &step) { return launch(step, buffers); }

  std::span<char *const> getBuffers() const { return buffers; }

private:
  struct PreparedStage {
    Jit::Function generated = nullptr;
    LibraryCall library;
    std::vector<char *> workspace;
  };
  struct PreparedKernel {
    std::vector<PreparedStage> stages;
    std::vector<char *> scratch;
  };

  void allocate(Arena &arena);

  const Job &job;
  std::vector<PreparedKernel> kernels;
  std::vector<char *> buffers;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_PROGRAM_H
