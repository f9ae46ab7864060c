// Works out small values that constants decide, such as shapes, indices and
// loop bounds.

#ifndef PROF_DIALECT_IR_CONSTANTEVALUATOR_H
#define PROF_DIALECT_IR_CONSTANTEVALUATOR_H

#include "prof/Dialect/IR/Shapes.h"

namespace mlir::prof {

/// Marks a constant that only stands for what a global holds at first, or for a
/// number that differs between devices, so that nothing follows from its value.
inline constexpr StringLiteral kVariesAttr = "prof.varies";

/// Values for tensors of one element. A null one says that it is not known.
using Assumptions = SmallVector<std::pair<Value, Attribute>>;

/// Computes single elements of tensors that depend only on constants: shapes,
/// offsets and loop bounds.
class ConstantEvaluator {
public:
  explicit ConstantEvaluator(const Assumptions &assumptions = {}) {
    for (auto [scalar, value] : assumptions)
      known[{scalar, 0}] = value;
  }

  /// The element at a row-major position, or null if it is not constant.
  Attribute getElement(Value tensor, int64_t position = 0);

  /// All elements of a small integer tensor.
  std::optional<Shape> getIntegers(Value tensor);

private:
  Attribute compute(Value tensor, int64_t position);

  DenseMap<std::pair<Value, int64_t>, Attribute> known;
  unsigned depth = 0;
};

/// The one value of all of a tensor's elements, or null.
Attribute getSplatValue(Value tensor);

bool isZeroSplat(Value tensor);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_CONSTANTEVALUATOR_H
