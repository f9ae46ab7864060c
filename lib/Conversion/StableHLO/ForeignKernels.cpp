// Custom calls that prof has no code for, but whose work their tensors tell:
// Transformer Engine's matmuls, norms and casts, and JAX's random numbers.

#include "HloOp.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace mlir::prof::hlo {

/// A workspace comes last, as bytes.
static bool isWorkspace(Type type) {
  auto tensor = cast<ShapedType>(type);
  return tensor.getRank() == 1 && tensor.getElementType().isInteger(8);
}

static LogicalResult defineLaunch(HloOp &op, KernelKey key) {
  SmallVector<Type> types = lowerResultTypes(op.op);
  if (types.empty() || !llvm::all_of(types, isSupportedTensor))
    return op.c.unsupported("its result's shape is not static");
  key.bytes = key.shape.traffic.writtenBytes = 0;
  for (Type type :
       ArrayRef(types).drop_back(types.size() > 1 && isWorkspace(types.back())))
    key.shape.traffic.writtenBytes += getByteSize(type);
  key.bytes = key.shape.traffic.writtenBytes;
  for (Value operand : op.operands)
    key.bytes += getByteSize(operand.getType());
  StringRef target = getCustomCallTarget(op.op);
  std::string call = llvm::formatv(
      "{0} {1}", target,
      op.b.getFunctionType(ValueRange(op.operands).getTypes(), types));
  return op.c.define(op.op,
                     LaunchOp::create(op.b, types, op.operands, target, call,
                                      key.format(), /*reason=*/nullptr,
                                      op.b.getI64IntegerAttr(std::ssize(types)),
                                      /*workspace_bytes=*/nullptr)
                         .getResults());
}

static LogicalResult convertStreamingCall(HloOp &op) {
  Value first = op.operands[0];
  StringRef target = getCustomCallTarget(op.op);
  KernelKey key{.kind = KernelKind::Elementwise,
                .operandType = getTypeName(getElementType(first))};
  LoopShape &loops = key.shape.loops;
  loops.elementBytes = getElementBytes(getElementType(first));
  // Threefry has twenty rounds of four ops.
  loops.operations =
      getNumElements(first) * (target.contains("threefry") ? 80 : 4);
  if ((target.contains("norm") || target.contains("softmax")) &&
      getRank(first) > 0 && getNumElements(first) > 0) {
    key.kind = KernelKind::Norm;
    loops.length = getShape(first).back();
    loops.rows = getNumElements(first) / loops.length;
    loops.rowSums = 2;
    loops.columnSums = target.contains("norm_backward");
  }
  return defineLaunch(op, key);
}

/// Releases differ in how they say which dimensions are summed, and the sizes
/// of the three matrices say so too. Each operand is followed by its scale.
static LogicalResult convertGemm(HloOp &op) {
  auto result = dyn_cast<RankedTensorType>(lowerResultTypes(op.op)[0]);
  Value lhs = op.operands[0], rhs = op.operands[2];
  auto count = [](auto tensor) {
    return static_cast<double>(tensor.getNumElements());
  };
  double product = result && result.hasStaticShape() ? count(result) : 0;
  int64_t depth = std::llround(
      std::sqrt(count(getTensorType(lhs)) * count(getTensorType(rhs)) /
                std::max(product, 1.0)));
  MatmulShape shape{MatmulShape::nameType(
      getTypeName(getElementType(lhs)), getTypeName(getElementType(rhs)),
      getTypeName(getElementTypeOrSelf(lowerResultTypes(op.op)[0])))};
  shape.k = std::max<int64_t>(depth, 1);
  shape.m = getNumElements(lhs) / shape.k;
  shape.n = getNumElements(rhs) / shape.k;
  // One that also gathers or scatters has matrices that do not fit together.
  if (!shape.isValid() || shape.m * shape.k != getNumElements(lhs) ||
      static_cast<double>(shape.m) * static_cast<double>(shape.n) != product)
    return op.c.unsupported("a matmul with these shapes or types");
  return defineLaunch(op, KernelKey::ofMatmul(shape));
}

void addForeignKernelHandlers(HandlerTable &table) {
  table["@te_gemm_ffi"] = table["@te_gemm_v2_ffi"] = {convertGemm, 3};
  for (const char *name :
       {"te_act_lu", "te_dact_dbias_quantize", "te_dbias_quantize",
        "te_dequantize", "te_norm_forward", "te_norm_backward",
        "te_scaled_softmax_forward", "te_scaled_softmax_backward",
        "te_scaled_masked_softmax_forward", "te_scaled_masked_softmax_backward",
        "te_scaled_upper_triang_masked_softmax_forward",
        "te_scaled_upper_triang_masked_softmax_backward", "cu_threefry2x32"})
    table[(Twine("@") + name + "_ffi").str()] = {convertStreamingCall, 1};
}

} // namespace mlir::prof::hlo
