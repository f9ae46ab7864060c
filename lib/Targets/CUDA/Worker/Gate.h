#ifndef PROF_LIB_TARGETS_CUDA_WORKER_GATE_H
#define PROF_LIB_TARGETS_CUDA_WORKER_GATE_H

#include "Modules.h"

namespace mlir::prof::worker {

/// Holds the stream back while the host queues work, so that the host's delays
/// leave no gaps between kernels. A call that waits for the GPU would deadlock
/// behind it, so the gate gives up after a second, and says so.
class Gate {
public:
  explicit Gate(Modules &modules);

  /// Does nothing if it is closed already.
  void close();
  void open();

  /// Whether it has given up since the last call. The stream must be idle.
  bool takeTimeout();

private:
  struct Flags {
    volatile int64_t opened, timedOut;
  };
  Flags &getFlags() const { return *reinterpret_cast<Flags *>(flags.get()); }

  cudaKernel_t function;
  Memory flags{Memory::Place::PinnedHost};
  int64_t ticket = 0;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_GATE_H
