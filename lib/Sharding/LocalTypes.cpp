// The attributes that repeat the sizes of an op's tensors.

#include "Rules.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

/// Empty unless it is a static tensor.
static ArrayRef<int64_t> getStaticShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() ? type.getShape() : ArrayRef<int64_t>();
}

/// A size that spans a whole dimension spans a device's part of it.
static void adaptSizes(Operation *op, StringRef name, Value local,
                       Value global) {
  Shape sizes = hlo::readList(op, name).value_or(Shape());
  for (auto [size, part, whole] :
       llvm::zip(sizes, getStaticShape(local), getStaticShape(global)))
    size = size == whole ? part : size;
  if (!sizes.empty())
    setOpAttribute(op, name, DenseI64ArrayAttr::get(op->getContext(), sizes));
}

static void adaptGroups(Operation *op) {
  std::optional<hlo::ConvolutionDims> dims = hlo::ConvolutionDims::read(op);
  if (!dims || op->getNumOperands() != 2)
    return;
  auto getSize = [](Value value, const Shape &layout, size_t role) -> int64_t {
    ArrayRef<int64_t> shape = getStaticShape(value);
    return role < layout.size() && areDistinctDims(layout, std::ssize(shape))
               ? shape[layout[role]]
               : 0;
  };
  auto adapt = [&](StringRef name, int64_t all, int64_t each) {
    auto count = dyn_cast_if_present<IntegerAttr>(getOpAttribute(op, name));
    if (count && !count.getValue().isOne() && each > 0)
      setOpAttribute(op, name, Builder(op).getI64IntegerAttr(all / each));
  };
  adapt("feature_group_count", getSize(op->getOperand(0), dims->input, 1),
        getSize(op->getOperand(1), dims->filter, 1));
  adapt("batch_group_count", getSize(op->getOperand(0), dims->input, 0),
        getSize(op->getResult(0), dims->result, 0));
}

/// Its configuration has the shape of the scores.
static void adaptAttention(Operation *op, hlo::CudnnAttention call) {
  ArrayRef<int64_t> query = getStaticShape(op->getOperand(0));
  llvm::json::Object *scores =
      call.getConfig().getObject("intermediate_tensor_shape");
  llvm::json::Array *sizes = scores ? scores->getArray("dimensions") : nullptr;
  if (!sizes || sizes->size() != 4 || query.size() != 4)
    return;
  (*sizes)[0] = std::to_string(query[0]);
  (*sizes)[1] = std::to_string(query[call.hasPositionsFirst ? 2 : 1]);
  setOpAttribute(
      op, "backend_config",
      StringAttr::get(op->getContext(),
                      llvm::formatv("{0}", llvm::json::Value(std::move(
                                               call.backendConfig)))));
}

void adaptToLocalTypes(Operation *local, Operation *global) {
  if (local->getNumResults() == 0)
    return;
  StringRef name = local->getName().stripDialect();
  if (local->getNumOperands() == 0) {
    auto type = dyn_cast<RankedTensorType>(local->getResult(0).getType());
    if (auto splat = dyn_cast_if_present<SplatElementsAttr>(
            getOpAttribute(local, "value"));
        splat && type && type.hasStaticShape())
      setOpAttribute(local, "value",
                     splat.resizeSplat(splat.getType().clone(type.getShape())));
  } else if (name == "slice" || name == "dynamic_slice" || name == "gather") {
    adaptSizes(local, name == "slice" ? "limit_indices" : "slice_sizes",
               local->getOperand(0), global->getOperand(0));
  } else if (name == "expand_shape" || name == "broadcast") {
    adaptSizes(local,
               name == "broadcast" ? "broadcast_sizes" : "static_output_shape",
               local->getResult(0), global->getResult(0));
  } else if (name == "convolution") {
    adaptGroups(local);
  } else if (auto call = hlo::CudnnAttention::read(local)) {
    adaptAttention(local, std::move(*call));
  }
}

} // namespace mlir::prof
