// What the stages of all targets share: a function over buffers, and its loops.

#ifndef PROF_CODEGEN_LOOPSTAGE_H
#define PROF_CODEGEN_LOOPSTAGE_H

#include "prof/Codegen/ElementEmitter.h"

namespace mlir::prof::codegen {

struct Loop {
  /// The adjacent dimensions that it runs over.
  Shape dims;
  /// Less than their product in a slice.
  int64_t size = 1;
  bool sequential = false;
  /// Bytes of the tensors that it reads or writes with unit stride.
  int64_t contiguousBytes = 0;
};

/// One generated function, and the loops over a shape that it runs. Each target
/// shares the loops out among its threads in its own way.
class LoopStage {
public:
  using Carried = SmallVector<Value>;

  LoopStage(Block *entry, KernelBuffers &buffers, double fraction,
            ElementEmitter::PointerSource pointers, bool forGpu);

  /// Makes the loops over `shape`, cut down to the stage's fraction. With a
  /// `body` to probe, dimensions that it walks as one become one loop.
  void plan(ArrayRef<int64_t> shape, ArrayRef<int64_t> sequentialDims,
            function_ref<void(const Indices &)> body = nullptr);

  /// How far one step along `dim` moves the position of one of `accesses`.
  int64_t getStride(const Index &position, int64_t dim) const;

  /// The index in `shape` at the current iteration.
  Indices getIndex();

  /// A loop from `begin` to `end`, whose counter lies in `range`.
  Carried emitFor(Value begin, Value end, Interval range, Carried carried,
                  function_ref<Carried(const Index &, Carried)> body);

  ImplicitLocOpBuilder b;
  ElementEmitter elements;
  KernelBuffers &buffers;
  Block *entry;
  SmallVector<Loop> loops;
  /// What the probed body accesses.
  std::vector<ElementEmitter::Access> accesses;
  /// Iterations of all loops together, and the whole's multiple of that.
  int64_t iterations = 1;
  double scale = 1;

protected:
  std::map<const Loop *, Index> counters;

private:
  double fraction;
  Shape shape;
  Indices symbols;
};

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_LOOPSTAGE_H
