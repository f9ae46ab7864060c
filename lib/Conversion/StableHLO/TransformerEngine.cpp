// The custom calls of Transformer Engine's fused attention, which MaxText uses.

#include "Attention.h"
#include "prof/Dialect/IR/OpAttributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::prof::hlo {

using Role = AttentionRole;

namespace {

/// The values of its enums `NVTE_Mask_Type`, `NVTE_QKV_Layout` and
/// `NVTE_Bias_Type`.
enum Mask : uint8_t {
  NoMask,
  Padding,
  Causal,
  PaddingCausal,
  BottomRight,
  PaddingBottomRight
};
enum Layout : uint8_t { AllPacked = 5, KeysPacked = 7, Separate = 9 };
enum Bias : uint8_t { NoBias = 0, AfterScale = 2 };

struct Config {
  int64_t getInteger(StringRef name, int64_t otherwise) const {
    auto value = fields.getAs<IntegerAttr>(name);
    return value ? value.getValue().getSExtValue() : otherwise;
  }
  double getNumber(StringRef name, double otherwise) const {
    auto value = fields.getAs<FloatAttr>(name);
    return value ? value.getValueAsDouble() : otherwise;
  }

  DictionaryAttr fields;
};

} // namespace

/// q, k and v, where the last two or all three may be stacked along
/// dimension 2. Empty if the operands are not as `layout` says.
static SmallVector<Value> separate(HloOp &op, int64_t layout) {
  auto stacked = static_cast<size_t>(layout == AllPacked    ? 3
                                     : layout == KeysPacked ? 2
                                                            : 1);
  SmallVector<Value> tensors(ArrayRef(op.operands).take_front(3 - stacked));
  Value last = op.operands[tensors.size()];
  if (stacked == 1) {
    tensors.push_back(last);
  } else if (Shape shape(getShape(last));
             shape.size() == 5 && shape[2] == static_cast<int64_t>(stacked)) {
    shape[2] = 1;
    for (int64_t i = 0; i < static_cast<int64_t>(stacked); ++i)
      tensors.push_back(op.b.reshape(op.b.slice(last, {0, 0, i, 0, 0}, shape),
                                     pick(shape, {0, 1, 3, 4})));
  }
  if (tensors.size() != 3 ||
      llvm::any_of(tensors, [](Value tensor) { return getRank(tensor) != 4; }))
    return {};
  return tensors;
}

/// From where each example starts.
static Value getLengths(TensorBuilder &b, Value starts) {
  int64_t count = getNumElements(starts) - 1;
  return b.map({b.slice(starts, 1, count), b.slice(starts, int64_t{0}, count)},
               [](ImplicitLocOpBuilder &s, ValueRange x) -> Value {
                 return arith::SubIOp::create(s, x[0], x[1]);
               });
}

/// Gives the results that the kernel has, in their declared shapes. The others
/// are workspaces and random states.
static LogicalResult defineResults(HloOp &op, SmallVector<Value> values) {
  SmallVector<Type> types = lowerResultTypes(op.op);
  values.resize(types.size());
  for (auto [value, type] : llvm::zip(values, types)) {
    if (!isSupportedTensor(type))
      return op.c.unsupported("attention with results of this type");
    ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
    if (value && getNumElements(value) == llvm::product_of(shape))
      value = op.b.reshape(value, shape);
    else if (!value || llvm::product_of(shape) == 0)
      value = UndefinedOp::create(op.b, type);
  }
  return op.define(values);
}

static LogicalResult convertFusedAttention(HloOp &op) {
  Config config;
  for (StringRef name : {"mhlo.backend_config", "backend_config"})
    if (!config.fields)
      config.fields =
          dyn_cast_if_present<DictionaryAttr>(getOpAttribute(op.op, name));
  if (!config.fields)
    return op.c.unsupported(
        "its backend_config does not describe the attention");
  int64_t mask = config.getInteger("mask_type", -1),
          layout = config.getInteger("qkv_layout", -1),
          bias = config.getInteger("bias_type", NoBias),
          right = config.getInteger("window_size_right", -1);
  if (layout != AllPacked && layout != KeysPacked && layout != Separate)
    return op.c.unsupported("attention with several sequences packed in an "
                            "example, or positions before examples");
  if (mask < NoMask || mask > PaddingBottomRight ||
      (bias != NoBias && bias != AfterScale) || right > 0 ||
      config.getInteger("softmax_type", 0) != 0)
    return op.c.unsupported(
        "attention with this mask, bias, window or softmax");
  SmallVector<Value> qkv = separate(op, layout);
  if (qkv.empty())
    return op.c.unsupported("attention with these operands");

  AttentionBuilder builder;
  builder.scale = config.getNumber("scaling_factor", 1);
  builder.dropout = config.getNumber("dropout_probability", 0);
  builder.window =
      std::clamp<int64_t>(config.getInteger("window_size_left", -1), -1,
                          kMaxElements) +
      1;
  builder.causal = mask >= Causal || right == 0;
  builder.bottomRight = mask >= BottomRight;
  builder.positionsFirst = true;
  for (auto [role, tensor] :
       llvm::zip(std::array{Role::Q, Role::K, Role::V}, qkv))
    builder.addOperand(role, tensor);

  // Releases differ in the operands between these, so they are found by type.
  Shape q(getShape(qkv[0])), ofStats{q[0], q[2], q[1]};
  ArrayRef<Value> rest = ArrayRef(op.operands).drop_front(4);
  bool backward = getCustomCallTarget(op.op).contains("backward");
  const Value *stats = llvm::find_if(rest, [&](Value tensor) {
    return getElementType(tensor).isF32() &&
           getNumElements(tensor) == llvm::product_of(ofStats);
  });
  // After the statistics come a random state, the output and its gradient. A
  // seed may have the shape of the examples' starts, but it is unsigned.
  const Value *starts = llvm::find_if(rest, [&](const Value &tensor) {
    return op.op->getOperand(&tensor - op.operands.data()).getType() ==
           RankedTensorType::get({q[0] + 1}, op.b.getI32Type());
  });
  if (rest.end() - starts < 2 || starts[1].getType() != starts->getType() ||
      (backward && rest.end() - stats < 4))
    return op.c.unsupported("attention with these operands");
  if (backward) {
    builder.addOperand(Role::Stats, op.b.reshape(stats[0], ofStats));
    builder.addOperand(Role::Do, stats[3]);
  }
  if (bias == AfterScale)
    builder.addOperand(Role::Bias, op.operands[3]);
  if (backward)
    builder.addOperand(Role::O, stats[2]);
  if (mask % 2 == Padding)
    builder.addLengths(op, getLengths(op.b, starts[0]),
                       getLengths(op.b, starts[1]));

  SmallVector<Type> types(ValueRange(qkv).getTypes());
  if (!backward) {
    q.back() = getShape(qkv[2]).back();
    types = {getTensorType(qkv[0]).clone(q),
             RankedTensorType::get(ofStats, op.b.getF32Type())};
  } else if (bias == AfterScale) {
    types.push_back(op.operands[3].getType());
  }
  AttentionOp attention = builder.build(op.b, backward, types);
  if (!attention)
    return op.c.unsupported("attention with these shapes, types or lengths");

  SmallVector<Value> values(attention.getResults());
  if (backward && layout != Separate) {
    // The gradients are stacked as their operands are.
    MutableArrayRef<Value> stacked =
        MutableArrayRef(values).take_front(3).drop_front(layout == KeysPacked);
    for (Value &value : stacked) {
      Shape shape(getShape(value));
      shape.insert(shape.begin() + 2, 1);
      value = op.b.reshape(value, shape);
    }
    Value joined = op.b.concat(stacked, 2);
    llvm::fill(stacked, Value());
    stacked.front() = joined;
  }
  return defineResults(op, values);
}

void addTransformerEngineHandlers(HandlerTable &table) {
  table["@te_fused_attn_forward_ffi"] =
      table["@te_fused_attn_backward_ffi"] = {convertFusedAttention, 7};
}

} // namespace mlir::prof::hlo
