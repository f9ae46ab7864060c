// How a runtime runs a program on GPUs, as data. The files in
// share/prof/runtimes say where each figure is from.

#ifndef PROF_COST_RUNTIMEDESCRIPTION_H
#define PROF_COST_RUNTIMEDESCRIPTION_H

#include <cstdint>
#include <map>
#include <string>

namespace mlir::prof {

struct RuntimeDescription {
  /// prof's own, which does what a production compiler does.
  static const RuntimeDescription &getOwn();

  /// A stream's pause before each kernel.
  double gapUs;
  /// The share by which compute takes longer beside a collective.
  double contention, mostContention;
  /// The limits of a combined collective.
  int64_t combinedBytes;
  int combinedCount;
  int64_t matmulWorkspaceBytes, mostWorkspaceBytes;
  /// What NCCL allocates for a group, outside the runtime's own memory.
  int64_t communicatorBytes;
  /// The share of a GPU's memory that may go to what no step counts.
  double headroom;
  /// The likely error, in a step, of a time that was measured or traced.
  double measuredError;
};

/// What eager PyTorch adds to its kernels.
struct PyTorchDescription {
  static const PyTorchDescription &get();

  /// The host's time for one of the things that pytorch.json lists, such as
  /// "view".
  double getHostUs(std::string_view what) const;

  std::map<std::string, double, std::less<>> hostUs;
  /// The factor by which another host may be faster or slower.
  double hostSpread;
  double hostBytesPerUs;
  /// A stream's pause before each kernel.
  double gapUs;
  /// What a matmul takes in a step beyond its time in a table, where it runs
  /// again and again.
  double coldMatmulUs;
  /// The caching allocator rounds each size up to a multiple of this.
  int64_t blockBytes;
  /// What cuBLAS keeps for each thread and stream that multiplies.
  int64_t matmulWorkspaceBytes;
  /// Kernels seldom all err the same way, so a step on a GPU has only this
  /// share of the range that they then would give.
  double rangeShare;
  /// The share of the memory's rate at which a gradient is added to.
  double accumulationShare;
  /// A step's time in page faults on a CPU, as a share of what they would take
  /// if all that it allocates were new: usually, and at most.
  double faultShare, mostFaultShare;
};

/// The host's time for each kernel under Megatron, whose own Python takes
/// several times as long as PyTorch.
double getMegatronLaunchUs();

} // namespace mlir::prof

#endif // PROF_COST_RUNTIMEDESCRIPTION_H
