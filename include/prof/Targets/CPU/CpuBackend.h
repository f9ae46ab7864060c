// The worker's side of the CPU target.

#ifndef PROF_TARGETS_CPU_CPUBACKEND_H
#define PROF_TARGETS_CPU_CPUBACKEND_H

#include "prof/Worker/Server.h"

#include <memory>

namespace mlir::prof::worker {

/// Runs jobs on this host's CPU, with LLVM's JIT, oneDNN and OpenBLAS.
std::unique_ptr<Backend> createCpuBackend();

} // namespace mlir::prof::worker

#endif // PROF_TARGETS_CPU_CPUBACKEND_H
