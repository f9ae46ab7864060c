#ifndef PROF_LIB_TARGETS_CUDA_WORKER_L2CACHE_H
#define PROF_LIB_TARGETS_CUDA_WORKER_L2CACHE_H

#include "Modules.h"

namespace mlir::prof::worker {

/// Queues work that puts the L2 cache in a known state.
class L2Cache {
public:
  L2Cache(Modules &modules, int64_t bytes);

  /// Replaces its contents by a copy's. Like a program's earlier kernels, that
  /// leaves some lines to be written back.
  void flush();

  /// Reads in the buffer, or as much of its end as fits.
  void load(char *buffer, int64_t size);

private:
  void sweep(char *from, char *to, int64_t size);

  cudaKernel_t function;
  int64_t bytes;
  Memory ballast;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_L2CACHE_H
