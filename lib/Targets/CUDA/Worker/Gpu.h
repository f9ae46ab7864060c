#ifndef PROF_LIB_TARGETS_CUDA_WORKER_GPU_H
#define PROF_LIB_TARGETS_CUDA_WORKER_GPU_H

#include "L2Cache.h"
#include "Libraries.h"
#include "Profiler.h"

namespace mlir::prof::worker {

/// What a worker keeps from job to job.
struct Gpu {
  Gpu(const cudaDeviceProp &properties, const std::string &pciBusId,
      bool useCupti)
      : modules(10 * properties.major + properties.minor), clocks(pciBusId),
        profiler(modules, clocks, useCupti),
        cache(modules, properties.l2CacheSize) {}

  Modules modules;
  ClockMonitor clocks;
  Profiler profiler;
  L2Cache cache;
  Memory buffers, workspace, pinned{Memory::Place::PinnedHost};
  Communicator *ranks = nullptr;
  /// The fastest candidate for each library call, by the call's text.
  std::map<std::string, Candidate> choices;
};

/// Times the library's candidates on `buffers`, and remembers the fastest. Null
/// if it has none that runs.
const Candidate *chooseCandidate(Gpu &gpu, const Stage &stage,
                                 char *const *buffers,
                                 const Heartbeat &heartbeat);

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_GPU_H
