// What the sources of fused attention share.

#ifndef PROF_LIB_CONVERSION_STABLEHLO_ATTENTION_H
#define PROF_LIB_CONVERSION_STABLEHLO_ATTENTION_H

#include "HloOp.h"

namespace mlir::prof::hlo {

/// A `prof.attention` in the making.
struct AttentionBuilder {
  void addOperand(AttentionRole role, Value tensor) {
    operandRoles.push_back(stringifyEnum(role));
    operands.push_back(tensor);
  }
  /// Adds tensors of the examples' lengths, and takes their values from the
  /// op's attribute or from constants.
  void addLengths(HloOp &op, Value ofQueries, Value ofKeys);
  /// Null, with nothing built, if its tensors do not fit together.
  AttentionOp build(TensorBuilder &b, bool backward,
                    TypeRange resultTypes) const;

  double scale = 1, dropout = 0;
  int64_t window = 0;
  bool causal = false, positionsFirst = false, bottomRight = false;

private:
  SmallVector<StringRef> operandRoles;
  SmallVector<Value> operands;
  DenseI64ArrayAttr queryLengths, keyLengths;
  bool assumesLengths = false;
};

void addTransformerEngineHandlers(HandlerTable &table);

} // namespace mlir::prof::hlo

#endif // PROF_LIB_CONVERSION_STABLEHLO_ATTENTION_H
