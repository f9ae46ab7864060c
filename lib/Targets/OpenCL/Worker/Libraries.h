// The calls that are not generated. All only queue their work.

#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_LIBRARIES_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_LIBRARIES_H

#include "Memory.h"

#include <span>

namespace mlir::prof::opencl {

std::string getBlasVersion();

/// `offsets` are in bytes, into A, B and C. Throws `Refusal` if CLBlast cannot
/// take the call.
void multiply(Queue &queue, Memory &memory, const worker::GemmCall &call,
              std::span<const cl::Buffer> buffers,
              const std::array<int64_t, 3> &offsets);

class Refusal : public Error {
public:
  using Error::Error;
};

/// CLBlast has none, so it is prof's own kernels.
class Attention {
public:
  Attention(const worker::AttentionCall &call, Compiler &compiler);
  void launch(Queue &queue, Memory &memory,
              std::span<const cl::Buffer> buffers);

private:
  /// Each with its count of work-items.
  std::vector<std::pair<cl::Kernel, int64_t>> kernels;
  int64_t workspaceBytes;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_LIBRARIES_H
