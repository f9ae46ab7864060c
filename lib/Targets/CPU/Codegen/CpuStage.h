// One generated function of a CPU kernel: loops over work items, which the
// worker spreads over its threads, around vectorised bodies.

#ifndef PROF_LIB_TARGETS_CPU_CODEGEN_CPUSTAGE_H
#define PROF_LIB_TARGETS_CPU_CODEGEN_CPUSTAGE_H

#include "prof/Codegen/LoopStage.h"
#include "prof/Codegen/StageWriter.h"

namespace mlir::prof::codegen {

/// Lanes per vector: 512 bits of f32. LLVM splits them for narrower CPUs.
inline constexpr int64_t kLanes = 16;

class CpuStage : public LoopStage {
public:
  /// `entry` is the block of `(table, begin, end)`.
  CpuStage(Block *entry, KernelBuffers &buffers, double fraction);

  /// Runs `body` for each work item: each iteration of the loops that are not
  /// sequential, where `blocks` lets one item cover many of a loop's.
  void forEachItem(const std::map<Loop *, int64_t> &blocks,
                   function_ref<void()> body);

  /// Runs `loop` over the current item's block of it, or else over all of it.
  /// With `lanes` above 1, the leftover iterations make one shorter vector.
  Carried iterate(Loop &loop, int64_t lanes, Carried carried,
                  function_ref<Carried(Carried)> body);
  void iterate(Loop &loop, int64_t lanes, function_ref<void()> body);
  /// Runs all sequential loops but `skipped`.
  Carried iterateSequential(const Loop *skipped, Carried carried,
                            function_ref<Carried(Carried)> body);

  /// The loop's counter, and the same from the start of its block.
  Index getCounter(const Loop &loop) { return counters[&loop]; }
  Index getOffsetInBlock(const Loop &loop);
  int64_t getLanes(const Loop &loop) {
    return elements.indices.getLanes(counters[&loop]);
  }

  int64_t items = 1;

private:
  struct BlockOfLoop {
    Index number;
    int64_t size;
  };

  std::map<const Loop *, BlockOfLoop> currentBlocks;
};

/// Reads a buffer's pointer from the table, at the start of `entry`.
Value loadBufferPointer(Block *entry, int buffer);

/// Stores each tensor, all of one shape, in its buffer. `offset` places it in
/// a larger tensor of the type of `whole`.
void emitMapStage(CpuStage &stage, ArrayRef<std::pair<Value, int>> outputs,
                  Value whole = {}, ArrayRef<int64_t> offset = {});
/// Folds the sequential loops, in vectors along `row`. Whole vectors and the
/// leftover one each give a vector of sums.
SmallVector<Value> sumAlongRow(CpuStage &stage, Loop &row, Region &body,
                               function_ref<Value()> getElement);
void emitReduceStage(CpuStage &stage, ReduceOp op, ArrayRef<int> outputs);
void emitNormStage(CpuStage &stage, const RowProgram &program);
void emitScanStage(CpuStage &stage, ScanOp op, int output);
/// `output` holds the scatter's input already.
void emitScatterStage(CpuStage &stage, ScatterOp op, int output);
void emitSortStage(CpuStage &stage, SortOp op, ArrayRef<int> outputs);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_CPU_CODEGEN_CPUSTAGE_H
