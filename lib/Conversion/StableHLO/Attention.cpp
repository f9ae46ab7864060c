#include "Attention.h"

#include "mlir/IR/Verifier.h"

namespace mlir::prof::hlo {

void AttentionBuilder::addLengths(HloOp &op, Value ofQueries, Value ofKeys) {
  auto find = [&](StringRef name, Value tensor, int64_t most) {
    std::optional<Shape> lengths = op.findIntegers(name, tensor);
    if (!lengths)
      return DenseI64ArrayAttr();
    if (lengths->size() == 1)
      lengths->resize(getNumElements(tensor), lengths->front());
    for (int64_t &length : *lengths)
      length = std::min(length, most);
    return op.b.getDenseI64ArrayAttr(*lengths);
  };
  // The user's lengths are the keys', and in self-attention the queries' too.
  auto getLength = [&](Value tensor) {
    return getRank(tensor) == 4 ? getShape(tensor)[positionsFirst ? 1 : 2] : 0;
  };
  int64_t queries = getLength(operands[0]);
  queryLengths =
      find(queries == getLength(operands[1]) ? StringRef(kSequenceLengthsAttr)
                                             : StringRef(),
           ofQueries, queries);
  keyLengths = find(kSequenceLengthsAttr, ofKeys, INT64_MAX);
  assumesLengths = !keyLengths;
  addOperand(AttentionRole::QueryLengths, ofQueries);
  addOperand(AttentionRole::KeyLengths, ofKeys);
}

AttentionOp AttentionBuilder::build(TensorBuilder &b, bool backward,
                                    TypeRange resultTypes) const {
  SmallVector<StringRef> roles = operandRoles;
  using enum AttentionRole;
  SmallVector<AttentionRole> resultRoles{O, Stats};
  if (backward)
    resultRoles = {Dq, Dk, Dv, Dbias};
  for (AttentionRole role :
       ArrayRef(resultRoles).take_front(resultTypes.size()))
    roles.push_back(stringifyEnum(role));
  auto attention = AttentionOp::create(
      b, resultTypes, operands, b.getStrArrayAttr(roles), APFloat(scale),
      APFloat(dropout), window, causal, positionsFirst, bottomRight,
      queryLengths, keyLengths);
  if (ScopedDiagnosticHandler silence(b.getContext(),
                                      [](Diagnostic &) { return success(); });
      failed(verify(attention))) {
    attention.erase();
    return {};
  }
  if (assumesLengths)
    attention->setAttr(kAssumedAttr, b.getUnitAttr());
  return attention;
}

} // namespace mlir::prof::hlo
