// What a model needs to know of a kernel besides its FLOPs and bytes. It is
// stored with each time, so that a database can calibrate a description.

#ifndef PROF_COST_KERNELSHAPE_H
#define PROF_COST_KERNELSHAPE_H

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace mlir::prof {

/// Buffers within so many bytes of other traffic are taken to be in a core's
/// own cache, and in the shared one. The sizes are typical ones, so that a
/// program's cache states do not depend on the device.
inline constexpr int64_t kPrivateCacheBytes = 2 << 20,
                         kSharedCacheBytes = 16 << 20;

/// Parts of the bytes that a kernel moves.
struct Traffic {
  /// Of a kernel that runs again and again with nothing in between.
  static Traffic ofLoneKernel(int64_t bytes, int64_t writtenBytes);
  /// Takes the bytes that were last used recently, and keeps what fits.
  void setCached(int64_t hot, int64_t warm);
  bool operator==(const Traffic &) const = default;

  int64_t writtenBytes = 0, hotBytes = 0, warmBytes = 0;
};

/// The loops of a generated kernel.
struct LoopShape {
  bool operator==(const LoopShape &) const = default;

  /// Scalar ops in all. Division and transcendental functions are slow.
  int64_t operations = 0, slowOperations = 0;
  /// It reduces, scans or sorts `rows` sequences of `length` elements, or
  /// gathers, scatters or copies as many contiguous runs.
  int64_t rows = 0, length = 0;
  int64_t elementBytes = 0;
  /// Whether a sequence's elements are apart in memory. For a copy, whether it
  /// transposes.
  bool isStrided = false;
  /// Whether a scatter's updates can collide.
  bool isAtomic = false;
  /// A norm's reductions along its rows, and across them for the gradients of
  /// its weights.
  int64_t rowSums = 0, columnSums = 0;
  /// Launches beyond its kind's usual ones, as for a long list of tensors.
  int64_t moreLaunches = 0;
};

/// How a matmul or a convolution differs from the library's plain call.
struct Conversions {
  bool operator==(const Conversions &) const = default;

  /// The type that it multiplies in, if that is not its operands'.
  std::string computeType;
  /// How many such matmuls emulate one of a wider type.
  int64_t passes = 1;
  /// The operands that are converted on the way in: their bytes in memory, and
  /// in the type that is multiplied.
  int64_t storedBytes = 0, convertedBytes = 0;
  /// Whether only a GPU with block-scaled cores can multiply in `computeType`.
  bool isBlockScaled = false;
  /// Whether the second operand's last dimension is summed.
  bool isRhsTransposed = false;
};

struct AttentionShape {
  /// The pairs of a query and a key that the mask keeps, in one head of one
  /// example. `shift` is the last key that the first query sees under a causal
  /// mask.
  static double countPairs(int64_t queries, int64_t keys, bool causal,
                           int64_t shift, int64_t window);
  /// Two per multiply-add. The gradients take five matmuls, the first of which
  /// recomputes the scores.
  double getFlops() const;
  /// Whether a few new tokens attend to a cache.
  bool isDecoding() const { return queries <= 16 && queries < keys; }
  bool operator==(const AttentionShape &) const = default;

  int64_t batch = 1, heads = 1, kvHeads = 1;
  /// The examples' mean lengths.
  int64_t queries = 1, keys = 1;
  int64_t headDim = 1, valueDim = 1;
  /// The examples' mean of `countPairs`.
  double pairs = 1;
  bool causal = false, windowed = false, backward = false;
};

/// Rows that are cut into groups, each with a matrix of `k` by `n` of its own.
struct GroupedShape {
  static constexpr std::array<int64_t, 3> kTileRows{16, 64, 128};

  static GroupedShape of(int64_t rows, int64_t n, int64_t k,
                         std::span<const int64_t> groupSizes);
  double getFlops() const;
  /// Only the rows in groups, and the matrices of groups that have rows, are
  /// read. All of the result is written.
  double getReadElements() const;
  double getWrittenElements() const;
  bool operator==(const GroupedShape &) const = default;

  int64_t rows = 0, n = 0, k = 0, groups = 0;
  int64_t usedRows = 0, usedGroups = 0, largestGroup = 0;
  /// How many tiles of each of `kTileRows` cover the groups.
  std::array<int64_t, 3> tiles{};
  /// Whether it sums over each group's rows and gives the matrices, as their
  /// gradient does.
  bool sumsRows = false;
};

/// A convolution as the matmuls that it amounts to, one for each group.
struct ConvShape {
  bool operator==(const ConvShape &) const = default;

  int64_t groups = 1;
  /// Positions in the result, and its features in one group.
  int64_t positions = 1, outputs = 1;
  /// What each element sums over.
  int64_t inputs = 1, taps = 1;
  /// Whether its input is dilated, as that of a strided one's gradient is.
  bool isTransposed = false;
};

struct KernelShape {
  /// Records of older formats have none.
  bool isKnown() const { return traffic.writtenBytes > 0; }
  bool operator==(const KernelShape &) const = default;

  Traffic traffic;
  LoopShape loops;
  Conversions conversions;
  std::optional<AttentionShape> attention;
  std::optional<GroupedShape> groups;
  std::optional<ConvShape> conv;
  /// For a framework's own kernel, the set of models that is for it, such as
  /// "pytorch.softmax". Without those, the set before the dot stands in.
  std::string kernels;
};

} // namespace mlir::prof

#endif // PROF_COST_KERNELSHAPE_H
