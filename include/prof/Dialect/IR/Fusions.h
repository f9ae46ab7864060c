// What a fusion does, in the terms that merging kernels, modelling them and
// generating them all ask in.

#ifndef PROF_DIALECT_IR_FUSIONS_H
#define PROF_DIALECT_IR_FUSIONS_H

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// The names of a fusion's or a compound's distinct parts, in order.
std::vector<std::string> getFusedOps(Operation *kernel);

/// Adds the scalar ops of the fusion to those of `loops`.
void countOperations(FusionOp fusion, LoopShape &loops);

/// The reduction, scan, scatter or sort that gives it its kind; null if it has
/// none.
Operation *findHardestOp(FusionOp fusion);

/// Whether it reads a large tensor against the order of its memory.
bool transposes(FusionOp fusion);

/// The operand of a fusion that one of its ops' values is, if any.
Value getOuterValue(Value inner);

/// What a fusion is to a norm over `rows` rows of `length` elements.
enum class RowRole : uint8_t { None, Map, RowSum, ColumnSum };
/// `isOwn` says which operands the norm computes itself, and so has only a row
/// of at a time.
RowRole getRowRole(FusionOp fusion, int64_t rows, int64_t length,
                   function_ref<bool(Value)> isOwn);
/// The rows and their length, if the fusion sums along the last dimensions.
std::optional<std::pair<int64_t, int64_t>> matchRowSum(FusionOp fusion);

/// A fusion whose work a matmul can do as it reads its operand.
struct Prologue {
  enum class Kind : uint8_t {
    /// A contiguous part of the source.
    Slice,
    /// The source, or a part of it, in another type, with any scales and
    /// offsets.
    Conversion,
    /// A conversion of all of an fp8 source, times one scale or one for each
    /// block.
    Scaled,
    BlockScaled
  };
  static std::optional<Prologue> match(FusionOp fusion);

  FusionOp fusion;
  Kind kind;
  /// The body's argument that holds the data.
  BlockArgument source;
  /// A slice's offset is a multiple of this many elements.
  int64_t alignment = 1;
};

/// The parts of a `prof.fused_matmul`.
struct MatmulParts {
  explicit MatmulParts(FusedMatmulOp op);

  ContractOp matmul;
  /// For each operand.
  std::array<std::optional<Prologue>, 2> prologues;
  FusionOp epilogue;
};

/// Whether a matmul can do the fusion's work as it writes `product`, which is
/// an operand of the fusion.
bool isEpilogue(FusionOp fusion, Value product);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_FUSIONS_H
