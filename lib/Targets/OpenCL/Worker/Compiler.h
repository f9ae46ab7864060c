#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_COMPILER_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_COMPILER_H

#include "Queue.h"

#include <unordered_map>

namespace mlir::prof::opencl {

/// Builds each piece of OpenCL C once.
class Compiler {
public:
  explicit Compiler(const Queue &queue);

  /// Throws `Error`, with the compiler's first complaint, if it does not build.
  cl::Kernel getKernel(const std::string &code, const std::string &name);

private:
  struct Built {
    cl::Program program;
    std::string problem;
  };

  const Queue &queue;
  std::string options = "-w";
  std::unordered_map<std::string, Built> programs;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_COMPILER_H
