// One GPU kernel function: a one-dimensional grid of one-dimensional blocks.

#ifndef PROF_LIB_TARGETS_GPU_GPUSTAGE_H
#define PROF_LIB_TARGETS_GPU_GPUSTAGE_H

#include "GpuTarget.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/LoopStage.h"

namespace mlir::prof::codegen {

inline constexpr int64_t kMaxLanes = 16;

inline int64_t floorToPowerOfTwo(int64_t value) {
  return int64_t{1} << llvm::Log2_64(std::max<int64_t>(value, 1));
}
inline int64_t ceilToPowerOfTwo(int64_t value) {
  return int64_t{1} << llvm::Log2_64_Ceil(std::max<int64_t>(value, 1));
}

/// Values of a compute type, in shared or scratch memory.
struct Array {
  Value pointer;
  Type element;
};

class GpuStage : public LoopStage {
public:
  /// Adds a function, named after `kind`, that takes that many i64 arguments
  /// before its buffers.
  GpuStage(KernelDraft &draft, StringRef kind, int argumentCount = 0);

  /// Appends a launch of the finished function to the kernel.
  void addLaunch(std::vector<int64_t> arguments = {});

  /// Sets the block size, and returns a thread's position in its block.
  Index useThreads(int64_t count);
  /// Adds `count` blocks to the grid, and has them alone run `body`, which gets
  /// a block's position among them.
  void forBlocks(int64_t count, function_ref<void(const Index &)> body);
  /// Has a thread run `body` for each position below `count`.
  void forThreads(int64_t count, function_ref<void(const Index &)> body);

  /// Sets the counters of `nest`, outermost first, to a position in it.
  void moveTo(ArrayRef<Loop *> nest, const Index &position);
  SmallVector<Loop *> getLoops(bool sequential);
  static int64_t countIterations(ArrayRef<Loop *> nest);
  /// How many elements of the probed tensors make the widest access.
  int64_t getVectorWidth() const;

  Value emit(const Index &index) {
    return elements.indices.emit(index, /*narrow=*/true);
  }
  Value compare(arith::CmpIPredicate predicate, const Index &index,
                int64_t bound);
  /// The index, but at most `count - 1`.
  Index clampBelow(const Index &index, int64_t count);

  void when(Value condition, function_ref<void()> body);
  /// Runs `body` if `index` is below `count`, on an index known to be.
  void whenBelow(const Index &index, int64_t count,
                 function_ref<void(const Index &)> body);
  Carried whenBelow(const Index &index, int64_t count, Carried otherwise,
                    function_ref<Carried(const Index &)> body);
  /// A loop whose loads `unrolled` trips issue together.
  Carried repeat(int64_t trips, int64_t unrolled, Carried carried,
                 function_ref<Carried(const Index &, Carried)> body);

  Array allocateShared(Type element, int64_t count);
  /// Views one of the kernel's buffers, which then holds `count` elements.
  Array getScratch(int buffer, Type element, int64_t count);
  Value read(const Array &array, const Index &position);
  void write(const Array &array, const Index &position, Value value);

  /// These need every thread of the block.
  void barrier();
  Value shuffleXor(Value value, int64_t laneMask);
  /// A lane with none that far below it keeps its own value.
  Value shuffleUp(Value value, int64_t distance);

  const GpuLimits limits;

private:
  Value shuffle(GpuTarget::Shuffle kind, Value value, int64_t operand);

  KernelDraft &draft;
  std::vector<int> parameters;
  int64_t blocks = 0, threads = 1;
};

void emitGpuMap(KernelDraft &draft, ArrayRef<StoredTensor> outputs);
void emitGpuConcat(KernelDraft &draft, ConcatOp op, int output);
void emitGpuReduce(KernelDraft &draft, ReduceOp op, ArrayRef<int> outputs);
void emitGpuMatmul(KernelDraft &draft, ContractOp op, int output);
void emitGpuNorm(KernelDraft &draft, const RowProgram &program);
void emitGpuScan(KernelDraft &draft, ScanOp op, int output);
void emitGpuScatter(KernelDraft &draft, ScatterOp op, int output);
void emitGpuSort(KernelDraft &draft, SortOp op, ArrayRef<int> outputs);
LogicalResult emitGpuLoopNest(KernelDraft &draft, LoopNestOp op);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_GPU_GPUSTAGE_H
