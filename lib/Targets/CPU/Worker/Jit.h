#ifndef PROF_LIB_TARGETS_CPU_WORKER_JIT_H
#define PROF_LIB_TARGETS_CPU_WORKER_JIT_H

#include "prof/Worker/Server.h"

#include <memory>

namespace mlir::prof::worker {

/// Compiles kernels' LLVM IR for this CPU, each once. The code can call the C
/// library's mathematics and memory routines, and nothing else.
class Jit {
public:
  using Function = void (*)(char *const *buffers, int64_t begin, int64_t end);

  Jit();
  ~Jit();

  /// Compiles on all threads. A failure is kept for `lookup` to throw.
  void compile(const std::vector<Kernel> &kernels, const Heartbeat &heartbeat);

  Function lookup(const Kernel &kernel, const std::string &function);

  /// LLVM's version, and its name for this CPU.
  static std::string describe();

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_JIT_H
