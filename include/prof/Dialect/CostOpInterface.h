// Lets a host compiler's own ops say what they cost. See docs/embedding.md.

#ifndef PROF_DIALECT_COSTOPINTERFACE_H
#define PROF_DIALECT_COSTOPINTERFACE_H

#include "mlir/IR/OpDefinition.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof {

/// What an op says of itself. With neither a time nor work, it is unknown.
struct OpEstimate {
  /// It is taken as `given`.
  std::optional<double> timeUs;
  /// Without a time, one is `modelled` from this and the device's ceilings.
  std::optional<Work> work;
  /// The operands' element type, if the FLOPs are those of matmuls.
  Type productType;
};

} // namespace mlir::prof

#include "prof/Dialect/CostOpInterface.h.inc"

#endif // PROF_DIALECT_COSTOPINTERFACE_H
