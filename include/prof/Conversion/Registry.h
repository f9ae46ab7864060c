// Which function converts which source op. prof's own dialects are here from
// the start. A host compiler adds its own before it runs any pass:
//
//   registerConversion("mine.relu", [](Converter &c, Operation *op) {
//     return c.define(op, c.b.map(c.get(op->getOperands()), buildRelu));
//   });

#ifndef PROF_CONVERSION_REGISTRY_H
#define PROF_CONVERSION_REGISTRY_H

#include "mlir/IR/Operation.h"

#include <functional>

namespace mlir::prof {

class Converter;

/// See `Converter` for how to write one.
using ConversionFn = std::function<LogicalResult(Converter &, Operation *)>;

struct ConversionOptions {
  /// Set it if the function casts the op to its C++ class.
  bool needsRegisteredOp = false;
  /// If not set, an op with types that no kernel computes on is `unsupported`
  /// before the function sees it.
  bool checksTypes = false;
};

struct Conversion {
  ConversionFn convert;
  ConversionOptions options;
};

/// `name` is an op's or a dialect's, and the op's own comes first. It replaces
/// any earlier conversion of that name. No pass may be running.
void registerConversion(StringRef name, ConversionFn convert,
                        ConversionOptions options = {});

/// Null if there is none.
const Conversion *findConversion(OperationName name);

} // namespace mlir::prof

#endif // PROF_CONVERSION_REGISTRY_H
