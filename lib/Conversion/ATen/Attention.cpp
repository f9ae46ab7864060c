#include "Rules.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof::aten {

static std::string chooseKernels(const Planner &p, bool isBackward) {
  std::string kernels = p.name.contains("cudnn")       ? "cudnn"
                        : p.name.contains("efficient") ? "sm80-efficient"
                                                       : "sm80-flash";
  // Up to Ampere, FlashAttention 2 is what the device's own model is of.
  if (kernels == "sm80-flash" && p.recording.computeCapability < 90)
    return "";
  kernels += p.call.find("attn_bias") && kernels == "cudnn" ? "-masked" : "";
  return kernels + (isBackward ? "-backward" : "");
}

bool planAttention(Planner &p) {
  bool hasHeadsFirst = p.name.starts_with("_scaled_dot_product_") ||
                       p.name.starts_with("_cudnn_attention");
  if (!hasHeadsFirst && !p.name.starts_with("_flash_attention") &&
      !p.name.starts_with("_efficient_attention"))
    return false;
  const Tensor &query = p.call.get("query"), &key = p.call.get("key"),
               &value = p.call.get("value");
  // Sequences that are packed in one have lengths that are data.
  if (query.getRank() != 4)
    return false;
  int head = hasHeadsFirst ? 1 : 2, position = 3 - head;
  auto getSize = [](const Tensor &tensor, int dim) {
    return std::max<int64_t>(tensor.getSize(dim), 1);
  };
  AttentionShape shape{getSize(query, 0),      getSize(query, head),
                       getSize(key, head),     getSize(query, position),
                       getSize(key, position), getSize(query, 3),
                       getSize(value, 3)};
  shape.causal = p.call.getNumber("is_causal") != 0 ||
                 p.call.getNumber("custom_mask_type") != 0;
  shape.backward = p.name.ends_with("_backward");
  auto window = static_cast<int64_t>(
      std::clamp(p.call.getNumber("window_size_left", -1), -1.0, 1e15) + 1);
  shape.windowed = window > 0;
  shape.pairs = AttentionShape::countPairs(
      shape.queries, shape.keys, shape.causal,
      hasHeadsFirst ? 0 : shape.keys - shape.queries, window);
  KernelKey &own =
      p.add(KernelKind::Attention, chooseKernels(p, shape.backward));
  own.operandType = query.type;
  own.flops = std::llround(std::min(shape.getFlops(), 9e18));
  own.shape.attention = shape;
  return true;
}

} // namespace mlir::prof::aten
