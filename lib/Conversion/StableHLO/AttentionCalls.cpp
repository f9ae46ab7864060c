// The custom calls that JAX emits for cuDNN's fused attention.

#include "Attention.h"

namespace mlir::prof::hlo {

using Role = AttentionRole;

static LogicalResult convertAttention(HloOp &op) {
  std::optional<CudnnAttention> call = CudnnAttention::read(op.op);
  if (!call)
    return op.c.unsupported(
        "its backend_config does not describe the attention");
  const llvm::json::Object *config = &call->getConfig();
  bool backward = call->isBackward, hasBias = call->hasBias;

  SmallVector<Role> roles{Role::Q, Role::K, Role::V};
  if (backward)
    roles.append({Role::Stats, Role::Do});
  if (hasBias)
    roles.push_back(Role::Bias);
  if (backward)
    roles.push_back(Role::O);
  StringRef mask = config->getString("mask_type").value_or("NO_MASK");
  if (mask == "ALIBI" ||
      config->getInteger("max_seg_per_batch").value_or(1) > 1)
    return op.c.unsupported(
        "attention with ALiBi, or with several sequences packed in an example");
  bool isPaged = config->getBoolean("is_paged_attention").value_or(false),
       hasLengths = isPaged || mask.starts_with("PADDING");
  if (op.operands.size() !=
      roles.size() + (hasLengths ? 2 : 0) + (isPaged ? 2 : 0))
    return op.c.unsupported("attention with these operands");

  AttentionBuilder builder;
  builder.scale = config->getNumber("fmha_scale").value_or(1);
  builder.dropout = config->getNumber("dropout_rate").value_or(0);
  builder.window = config->getInteger("sliding_window_length").value_or(0);
  builder.causal = mask.ends_with("CAUSAL");
  builder.positionsFirst = call->hasPositionsFirst;
  for (auto [role, operand] : llvm::zip(roles, op.operands))
    builder.addOperand(role, operand);
  ArrayRef<Value> tables = ArrayRef(op.operands).drop_front(roles.size());
  if (hasLengths)
    builder.addLengths(op, tables[0], tables[1]);
  for (auto [role, pages] :
       llvm::zip(std::array{Role::KeyPages, Role::ValuePages},
                 tables.drop_front(hasLengths ? 2 : 0)))
    builder.addOperand(
        role, getRank(pages) == 4
                  ? op.b.reshape(
                        pages, {getShape(pages)[0],
                                llvm::product_of(getShape(pages).drop_front())})
                  : pages);

  // Results are declared with the heads first, and stored like the operands.
  // The last is a workspace.
  const Shape swapped{0, 2, 1, 3};
  auto isSwapped = [&](size_t result) {
    return builder.positionsFirst && result < (backward ? 3 : 1);
  };
  SmallVector<Type> types;
  for (auto [number, declared] : llvm::enumerate(lowerResultTypes(op.op))) {
    auto type = dyn_cast<RankedTensorType>(declared);
    if (!type || !isSupportedTensor(type) ||
        (isSwapped(number) && type.getRank() != 4))
      return op.c.unsupported("attention with results of this type");
    types.push_back(
        isSwapped(number) ? type.clone(pick(type.getShape(), swapped)) : type);
  }
  if (types.size() < 2)
    return op.c.unsupported("attention with these results");
  Type workspace = types.pop_back_val();
  AttentionOp attention = builder.build(op.b, backward, types);
  if (!attention)
    return op.c.unsupported("attention with these shapes, types or lengths");

  SmallVector<Value> values;
  for (OpResult result : attention.getResults())
    values.push_back(isSwapped(result.getResultNumber())
                         ? op.b.transpose(result, swapped)
                         : result);
  values.push_back(UndefinedOp::create(op.b, workspace));
  return op.define(values);
}

void addAttentionHandlers(HandlerTable &table) {
  for (const char *bias : {"", "ScaleBias"})
    for (const char *dropout : {"", "Dropout"})
      for (const char *direction : {"", "Backward"})
        table[(Twine("@__cudnn$fmha") + bias + "Softmax" + dropout + direction)
                  .str()] = {convertAttention, 3};
  addTransformerEngineHandlers(table);
}

} // namespace mlir::prof::hlo
