#ifndef PROF_LIB_TARGETS_CUDA_WORKER_MODULES_H
#define PROF_LIB_TARGETS_CUDA_WORKER_MODULES_H

#include "Runtime.h"

#include <unordered_map>

namespace mlir::prof::worker {

/// Assembles PTX for the GPU, and keeps what it has loaded.
class Modules {
public:
  explicit Modules(int computeCapability)
      : computeCapability(computeCapability) {}

  /// Assembles the new ones on all cores. Errors surface in `getFunction`.
  void compile(const std::vector<Kernel> &kernels, const Heartbeat &heartbeat);

  /// The function is resident, so that launching it never waits for the GPU.
  cudaKernel_t getFunction(const std::string &ptx, const std::string &name);

private:
  struct Module {
    std::string cubin, problem;
    cudaLibrary_t library = nullptr;
  };
  void assemble(const std::string &ptx, Module &module) const;

  int computeCapability;
  std::unordered_map<std::string, Module> modules;
};

/// Queues a launch on the call's arguments and then `pointers`.
void launchFunction(cudaKernel_t function, const GridCall &call,
                    std::span<char *const> pointers);

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_MODULES_H
