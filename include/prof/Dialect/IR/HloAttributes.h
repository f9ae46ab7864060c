// What the attributes of StableHLO's ops say, for lowering and for sharding
// rules. Nothing here checks them against the op's types.

#ifndef PROF_DIALECT_IR_HLOATTRIBUTES_H
#define PROF_DIALECT_IR_HLOATTRIBUTES_H

#include "prof/Dialect/IR/OpAttributes.h"
#include "prof/Dialect/IR/Shapes.h"

#include "llvm/Support/JSON.h"

namespace mlir::prof::hlo {

/// Empty if the op lacks the attribute, and none if that is no list of
/// integers.
std::optional<Shape> readList(Operation *op, StringRef name);

/// The same for a list inside a structured attribute's text.
std::optional<Shape> readField(StringRef text, StringRef name);

/// A convolution's dimensions: of the input and the result, the batch, the
/// features and then the spatial ones; of the filter, the output's features
/// and the input's first.
struct ConvolutionDims {
  static std::optional<ConvolutionDims> read(Operation *op);

  Shape input, filter, result;
};

/// The dimension numbers that gather and scatter share, under different names.
struct Addressing {
  static std::optional<Addressing> read(Operation *op);

  /// The dimensions of the indices that enumerate the windows.
  Shape getListDims(Value indices) const {
    return getOtherDims(vectorDim, getRank(indices));
  }
  /// The dimensions of the operand that a window spans.
  Shape getSpannedDims(Value operand) const {
    Shape absent = collapsedDims;
    absent.append(batchDims);
    return getOtherDims(absent, getRank(operand));
  }

  /// Of the result or the updates.
  Shape windowDims;
  /// Of the operand.
  Shape collapsedDims, batchDims, startDims;
  /// Of the indices.
  Shape indexBatchDims;
  int64_t vectorDim = 0;
};

/// A custom call that JAX emits for cuDNN's fused attention.
struct CudnnAttention {
  /// None for any other op, and if its `backend_config` does not describe it.
  static std::optional<CudnnAttention> read(Operation *op);

  llvm::json::Object &getConfig() {
    return *backendConfig.getObject("cudnn_fmha_backend_config");
  }

  llvm::json::Object backendConfig;
  bool isBackward = false, hasBias = false;
  /// Whether the query's dimensions are batch, position, head, feature.
  bool hasPositionsFirst = false;
};

} // namespace mlir::prof::hlo

#endif // PROF_DIALECT_IR_HLOATTRIBUTES_H
