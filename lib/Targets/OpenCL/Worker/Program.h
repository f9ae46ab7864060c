#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_PROGRAM_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_PROGRAM_H

#include "Libraries.h"
#include "prof/Worker/Gemms.h"

#include <optional>
#include <set>

namespace mlir::prof::opencl {

/// What a worker keeps from job to job.
struct Session {
  explicit Session(const cl::Device &device)
      : queue(device), compiler(queue), memory(queue, compiler) {}

  Queue queue;
  Compiler compiler;
  Memory memory;
  worker::Communicator *ranks = nullptr;
};

/// A job with its kernels built and its buffers filled.
class Program : public worker::QueuedProgram {
public:
  Program(const worker::Job &job, std::string_view payload, Session &session);

  /// Drivers and CLBlast finish compiling in the first run. It also reads back
  /// the offsets and the groups' sizes that library calls depend on. Later runs
  /// reuse those, so that they need not wait. Returns the kernels that CLBlast
  /// refuses; if there are any, the results are void.
  std::set<int> runFirst();
  std::string readOutputs();

  void launchStage(const worker::Step &step, size_t stage) override;
  void flushCache() override { session.memory.flushCache(); }
  void loadIntoCache(size_t buffer) override {
    session.memory.loadIntoCache(buffers[buffer], job.buffers[buffer].bytes);
  }
  void run(const worker::Launcher &launch) override;
  void wait() override { session.queue.wait(); }

private:
  struct PreparedStage {
    cl::Kernel function;
    /// Whether the function has a parameter for `fault`.
    bool mayFault = false;
    std::optional<Attention> attention;
    std::vector<worker::GroupedPlan::Piece> matmuls;
    /// Offsets and lengths in the third buffer.
    std::vector<std::pair<int64_t, int64_t>> zeroed;
  };
  struct PreparedKernel {
    std::vector<PreparedStage> stages;
    std::vector<cl::Buffer> scratch;
  };

  void allocate();
  void fill(size_t buffer, std::string_view payload);
  PreparedStage prepare(const worker::Kernel &kernel,
                        const worker::Stage &stage);
  void readArguments(const worker::Step &step, size_t stage);
  void exchange(const worker::ExchangeCall &call,
                std::span<const cl::Buffer> own);
  std::vector<cl::Buffer> getBuffers(const worker::Step &step,
                                     const worker::Stage &stage) const;

  Session &session;
  std::vector<cl::Buffer> buffers;
  std::vector<PreparedKernel> kernels;
  /// An i32 that a kernel sets where other devices would trap.
  cl::Buffer fault;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_PROGRAM_H
