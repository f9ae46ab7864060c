// What the targets that run a grid of threads share. The kernels in this folder
// are written once, in CUDA's words, over the few operations that a target
// supplies here.

#ifndef PROF_LIB_TARGETS_GPU_GPUTARGET_H
#define PROF_LIB_TARGETS_GPU_GPUTARGET_H

#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof::codegen {

/// What kernels are sized by. All but `sharedBytes` are powers of two.
struct GpuLimits {
  /// Threads that shuffle among themselves.
  int64_t warpSize = 32;
  /// The usual block, and the largest.
  int64_t blockThreads = 256, maxBlockThreads = 512;
  int64_t sharedBytes = 48 << 10;
  /// About what keeps the device's memory busy.
  int64_t threadsToFill = 1 << 17;
  /// Of a thread's widest access.
  int64_t vectorBytes = 16;
  /// Whether a block's threads take turns on one core, as on a CPU. They then
  /// gain nothing by sharing a row, and each should read memory in order.
  bool runsThreadsInTurn = false;
};

class GpuTarget : public TargetBackend {
public:
  enum class Shuffle : uint8_t { Xor, Up };

  explicit GpuTarget(std::string kind)
      : TargetBackend(std::move(kind), /*isGpu=*/true) {}

  std::unique_ptr<StageWriter>
  createStageWriter(KernelDraft &draft) const final;
  std::optional<int64_t> tileMatmul(const Target &target, int64_t batch,
                                    int64_t m, int64_t n,
                                    int64_t k) const final;

  virtual GpuLimits getLimits(const Target &target) const = 0;
  virtual bool hasAtomics(Type element) const = 0;

  /// All values here are i32.
  virtual Value emitThreadId(ImplicitLocOpBuilder &b) const = 0;
  virtual Value emitBlockId(ImplicitLocOpBuilder &b) const = 0;
  /// Every thread of the block reaches these two.
  virtual void emitBarrier(ImplicitLocOpBuilder &b) const = 0;
  virtual Value emitShuffle(ImplicitLocOpBuilder &b, Shuffle kind, Value value,
                            int64_t operand) const = 0;

  /// The code of the draft's kernel functions.
  virtual FailureOr<std::string> compile(KernelDraft &draft) const = 0;
};

inline const GpuTarget &getGpuTarget(const KernelDraft &draft) {
  return static_cast<const GpuTarget &>(*draft.options.target.backend);
}

inline GpuLimits getGpuLimits(const KernelDraft &draft) {
  return getGpuTarget(draft).getLimits(draft.options.target);
}

/// LLVM's address space for memory that a block shares.
inline constexpr unsigned kSharedAddressSpace = 3;

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_GPU_GPUTARGET_H
