// How exactly a matmul or a convolution must be computed. The `precision`
// attribute holds StableHLO's level or algorithm as text, and only this reads
// it.

#ifndef PROF_DIALECT_IR_PRECISION_H
#define PROF_DIALECT_IR_PRECISION_H

#include "mlir/IR/Operation.h"

namespace mlir::prof {

struct Precision {
  enum class Level : uint8_t { Default, High, Highest };
  struct Algorithm {
    /// The types that the operands are rounded to, such as "tf32".
    std::string lhsType, rhsType;
    /// Several matmuls emulate one in f32.
    int64_t passes;
  };

  /// An op with no attribute is computed in full.
  static Precision of(Operation *op);

  bool allowsTf32() const {
    return algorithm ? algorithm->lhsType == "tf32" : level != Level::Highest;
  }
  /// Whether fp8 sums may stay in the tensor cores' narrower accumulators.
  bool allowsFastAccumulation() const { return level == Level::Default; }

  Level level = Level::Highest;
  /// If set, it replaces the level.
  std::optional<Algorithm> algorithm;
};

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_PRECISION_H
