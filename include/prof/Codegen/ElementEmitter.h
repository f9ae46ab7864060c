// Fusion itself. To compute one element of a tensor, this emits the scalar code
// of all the ops that lead to it, so that nothing between them is stored.

#ifndef PROF_CODEGEN_ELEMENTEMITTER_H
#define PROF_CODEGEN_ELEMENTEMITTER_H

#include "prof/Codegen/Index.h"
#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof::codegen {

/// The buffers of one kernel, by their position in its table of pointers.
struct KernelBuffers {
  int add() {
    touchedBytes.push_back(0);
    return static_cast<int>(touchedBytes.size()) - 1;
  }

  /// The tensors that are in memory so far.
  DenseMap<Value, int> positions;
  /// How far into each buffer the stages reach.
  SmallVector<int64_t> touchedBytes;
};

/// Emits the code for one element of a tensor, or one vector of them, by
/// working back through the ops that compute it to tensors in memory. It knows
/// nothing of loops or threads.
class ElementEmitter {
public:
  /// Gives the pointer to a buffer, valid anywhere in the function.
  using PointerSource = std::function<Value(int buffer)>;

  /// `fraction` is the share of each gathered or scattered tensor that a slice
  /// may address.
  ElementEmitter(ImplicitLocOpBuilder &builder, PointerSource pointerSource,
                 KernelBuffers &buffers, double fraction, bool forGpu)
      : b(builder), indices(builder, /*narrowScalars=*/forGpu),
        pointerSource(std::move(pointerSource)), buffers(buffers),
        fraction(fraction), forGpu(forGpu) {}

  /// In lanes where `mask` is false, the index may be out of range, and the
  /// result is arbitrary.
  Value get(Value tensor, const Indices &index, Value mask = {});

  /// The index of a tensor's element at a row-major position.
  Indices locate(Value tensor, const Index &position) {
    return indices.delinearize(position, getShape(tensor));
  }

  /// Accesses `buffer` as a tensor of the type of `like`.
  Value load(int buffer, Value like, const Indices &index);
  void store(int buffer, Value like, const Indices &index, Value value,
             Value mask = {});

  /// Accesses plain numbers at a pointer.
  Value loadRaw(Value pointer, Type element, const Index &offset,
                Value mask = {}, bool invariant = false);
  void storeRaw(Value pointer, const Index &offset, Value value,
                Value mask = {});
  Value getPointer(int buffer);

  struct MovedIndex {
    Indices index;
    /// Whether no start needed clamping; null if there are no starts.
    Value inRange;
  };
  /// `map(index) + starts(index)` of a gather or a scatter.
  MovedIndex applyStarts(Value input, AffineMap map, ValueRange starts,
                         ArrayRef<int64_t> startDims, const Indices &index,
                         Value mask = {});

  /// A position that the code computes: an address, or an index used as a
  /// value, for which `bytes` is 0.
  struct Access {
    Index position;
    int64_t bytes;
    /// What is accessed; null for an index used as a value.
    Value tensor;
  };
  /// Calls `emitCode` and discards its code, to see what it accesses.
  std::vector<Access> probe(function_ref<void()> emitCode);

  /// The address of one element of `buffer`, for atomic access.
  Value getAddress(int buffer, Value like, const Indices &index);

  ImplicitLocOpBuilder &b;
  IndexContext indices;
  /// Tensors whose element is known already, wherever `get` is asked for it.
  DenseMap<Value, Value> pinned;
  /// If set, sees the stored form of each element that `get` reads from memory,
  /// and returns what to use in its place.
  std::function<Value(Value tensor, Value stored)> interceptLoad;

private:
  Value compute(Operation *op, const Indices &index, Value mask);
  Value computePad(PadOp op, const Indices &index, Value mask);
  Index getOffset(int buffer, Value like, const Indices &index);
  Value emitAsValue(const Index &index);
  Index redirectMaskedLanes(const Index &offset, Value mask, int64_t count);
  uint32_t getAlignment(Type element, const Index &offset) const;
  Value getAddress(Value pointer, Type element, const Index &offset);

  PointerSource pointerSource;
  KernelBuffers &buffers;
  double fraction;
  bool forGpu;
  DenseMap<int, Value> pointers;
  std::map<std::tuple<const void *, const void *, Indices>, Value> known;
  std::vector<Access> *probed = nullptr;
};

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_ELEMENTEMITTER_H
