#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_COMPILER_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_COMPILER_H

#include "Queue.h"

#include <span>
#include <unordered_map>

namespace mlir::prof::opencl {

/// Builds each text of OpenCL C once.
class Compiler {
public:
  explicit Compiler(const Queue &queue);

  /// A driver spends most of a small build on its own headers, so this builds
  /// many kernels in one program. If that fails, `getKernel` finds the culprit.
  void buildTogether(std::span<const worker::Kernel> kernels);

  /// Throws `Error` with the driver's complaint if the code does not build.
  cl::Kernel getKernel(const std::string &code, const std::string &name);

private:
  struct Built {
    cl::Program program;
    /// What its functions' names end with in a program that it shares.
    std::string suffix;
    std::string problem;
  };

  Built build(const std::string &code) const;

  const Queue &queue;
  std::string options = "-w";
  std::unordered_map<std::string, Built> programs;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_COMPILER_H
