// The one thread pool, shared by generated kernels, oneDNN and OpenBLAS.

#ifndef PROF_LIB_TARGETS_CPU_WORKER_THREADS_H
#define PROF_LIB_TARGETS_CPU_WORKER_THREADS_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>

namespace mlir::prof::worker {

/// With `OMP_PROC_BIND` and its kin, OpenMP binds the first thread to one place
/// as it loads. This gives that thread all places back, so that they are
/// counted.
void undoOpenMpBinding();

/// Sizes the pool, pins its threads and makes them flush denormals to zero.
void startThreads();

int getThreadCount();

/// Runs `body(thread)` once on every thread; the caller is thread 0.
void onEveryThread(llvm::function_ref<void(int)> body);

/// Gives each thread an equal, contiguous share of [0, count).
void parallelFor(int64_t count,
                 llvm::function_ref<void(int64_t begin, int64_t end)> body);

/// Microseconds that the pool's threads have so far waited for a CPU that was
/// busy with another process or another virtual machine.
double getCpuWaitUs();

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_THREADS_H
