// Calls into cuBLASLt and cuDNN.

#ifndef PROF_LIB_TARGETS_CUDA_WORKER_LIBRARIES_H
#define PROF_LIB_TARGETS_CUDA_WORKER_LIBRARIES_H

#include "Runtime.h"

namespace mlir::prof::worker {

/// One of a library's ways to do a call.
struct Candidate {
  int64_t workspaceBytes = 0;
  /// Queues it on the stage's buffers. Throws `Refusal` or `Error`.
  std::function<void(char *const *buffers, char *workspace)> run;
};

/// Each lists the library's best guesses, best first; none if it has no kernel.
/// A matmul's offsets are for the caller to add.
std::vector<Candidate> listCandidates(const FusedGemmCall &call);
std::vector<Candidate> listCandidates(const ConvCall &call,
                                      const Heartbeat &heartbeat);
std::vector<Candidate> listCandidates(const AttentionCall &call);

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_LIBRARIES_H
