#ifndef PROF_LIB_TARGETS_CUDA_WORKER_GPUPROGRAM_H
#define PROF_LIB_TARGETS_CUDA_WORKER_GPUPROGRAM_H

#include "Gpu.h"
#include "prof/Worker/Gemms.h"
#include "prof/Worker/Steps.h"

namespace mlir::prof::worker {

/// A job with its kernels loaded, its buffers filled and its calls tuned.
class GpuProgram : public QueuedProgram {
public:
  GpuProgram(const Job &job, std::string_view payload, Gpu &gpu,
             const Heartbeat &heartbeat);

  void launchStage(const Step &step, size_t stage) override;
  void flushCache() override { gpu.cache.flush(); }
  void loadIntoCache(size_t buffer) override {
    gpu.cache.load(buffers[buffer], job.buffers[buffer].bytes);
  }
  void run(const Launcher &launch) override {
    runSteps(job.steps, buffers, launch,
             [&](void *to, const char *from, size_t bytes) {
               timer.release();
               copyToHost(to, from, bytes);
             });
  }
  void wait() override { synchronize(); }

  /// For the first run. It also reads back the offsets and the groups' sizes
  /// that the step's library calls depend on, which waits for the GPU. Later
  /// launches reuse them, so that they can be timed and captured.
  void launchAndRead(const Step &step, const Heartbeat &heartbeat);

  Gpu &gpu;
  std::vector<char *> buffers;
  /// If there are any, the program cannot run.
  std::vector<int> refusedKernels;

private:
  struct PreparedStage {
    cudaKernel_t function = nullptr;
    /// A library's calls, each with how many bytes into its first three buffers
    /// it starts.
    std::vector<std::pair<const Candidate *, std::array<int64_t, 3>>> calls;
    /// Offsets and lengths in the third buffer.
    std::vector<std::pair<int64_t, int64_t>> zeroed;
  };
  struct PreparedKernel {
    std::vector<PreparedStage> stages;
    std::vector<char *> scratch;
  };

  void allocate();
  void fill(size_t buffer, std::string_view payload);
  void prepare(const Step &step, const Heartbeat &heartbeat);
  /// Returns false if the library refuses a call.
  bool prepareGroups(const GroupedGemmCall &call,
                     std::span<const int64_t> sizes, char *const *pointers,
                     PreparedStage &prepared, const Heartbeat &heartbeat);
  void reserveWorkspace();
  std::vector<char *> getPointers(const Step &step, const Stage &stage) const;

  std::vector<PreparedKernel> kernels;
};

JobResult timeWholeProgram(GpuProgram &program, const Heartbeat &heartbeat);

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_GPUPROGRAM_H
