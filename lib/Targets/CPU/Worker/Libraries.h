// Calls into oneDNN and OpenBLAS.

#ifndef PROF_LIB_TARGETS_CPU_WORKER_LIBRARIES_H
#define PROF_LIB_TARGETS_CPU_WORKER_LIBRARIES_H

#include "prof/Worker/Protocol.h"

#include <functional>

namespace mlir::prof::worker {

/// A library call with its set-up done.
struct LibraryCall {
  /// Temporary memory that `run` needs, in blocks.
  std::vector<int64_t> workspaceBytes;
  /// Takes the call's buffers, then the workspace blocks.
  std::function<void(char *const *buffers)> run;
};

LibraryCall prepareGemm(const GemmCall &call);
LibraryCall prepareGemm(const FusedGemmCall &call);
/// With `readsSizes`, a fourth buffer has the groups' sizes.
LibraryCall prepareGemm(const GroupedGemmCall &call, bool readsSizes);
LibraryCall prepareAttention(const AttentionCall &call);
LibraryCall prepareConv(const ConvCall &call);

/// Adds the libraries' versions and abilities.
void describeLibraries(DeviceInfo &device);

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_LIBRARIES_H
