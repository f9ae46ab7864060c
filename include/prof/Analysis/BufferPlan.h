// From values to memory. Each tensor gets a buffer, which is reused once the
// tensor is dead, and each launch gets a guess at how warm its buffers are,
// since that changes a kernel's time.

#ifndef PROF_ANALYSIS_BUFFERPLAN_H
#define PROF_ANALYSIS_BUFFERPLAN_H

#include "prof/Conversion/Lowering.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Worker/Protocol.h"

namespace mlir::prof {

/// Where the tensors of a fused program live, and the steps that run it.
struct BufferPlan {
  struct Buffer {
    int64_t bytes;
    /// The argument, constant or synthetic tensor that it starts with, if any.
    Value contents;
    /// When it holds data: pairs of a first and a last op of the function's
    /// body.
    std::vector<std::pair<int, int>> lives;
    /// For a donated argument of floats, the last op that reads it.
    std::optional<int> lastRead;
  };
  struct Launch {
    Operation *kernel;
    /// Its operands', then those of the results that do not overwrite one.
    std::vector<int> buffers;
    /// Where each of them is when the launch starts.
    std::vector<worker::CacheState> cache;
    /// Per step, if every branch were taken. An uncounted loop makes one trip.
    double executions;
    /// The kernel's fingerprint.
    std::string key;
    /// Whether a compiler would run it once, so that it has no cost.
    bool isFolded = false;
  };

  explicit BufferPlan(const LoweredProgram &program);

  /// An offset in one block for each buffer, such that only those that never
  /// hold data together overlap. With `reusesDonated`, a second run starts from
  /// what the first left in the donated arguments.
  std::vector<int64_t> pack(int64_t alignment, bool reusesDonated) const;

  std::vector<Buffer> buffers;
  /// In program order.
  std::vector<Launch> launches;
  /// A launch step's `kernel` is its position in `launches`. Each loop's
  /// `trips` is its trip count, or negative.
  std::vector<worker::Step> steps;
  /// The buffers of the function's results.
  std::vector<int> results;
};

/// A kernel that a loop or a conditional needs for itself, such as the copy of
/// a tensor that it must not overwrite.
struct OwnKernel {
  /// None for an op's kernel, and for one on scalars, which a real compiler
  /// keeps in registers.
  static std::optional<OwnKernel> find(const LoweredProgram &program,
                                       Operation *kernel);

  CallSiteId site;
  /// As in `OpCost::ownUs`.
  unsigned place;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_BUFFERPLAN_H
