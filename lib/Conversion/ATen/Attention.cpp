#include "Rules.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Support/Error.h"

namespace mlir::prof::aten {

static std::string chooseKernels(const Planner &p, bool isBackward) {
  std::string kernels = p.name.contains("cudnn")       ? "cudnn"
                        : p.name.contains("efficient") ? "sm80-efficient"
                                                       : "sm80-flash";
  // A device's own model is of the newest FlashAttention that runs on it.
  if (kernels == "sm80-flash" && (p.recording.computeCapability < 90 ||
                                  p.call.arguments.contains("library")))
    return "";
  kernels += p.call.find("attn_bias") && kernels == "cudnn" ? "-masked" : "";
  return kernels + (isBackward ? "-backward" : "");
}

static int64_t getSize(const Tensor &tensor, int dim) {
  return std::max<int64_t>(tensor.getSize(dim), 1);
}

/// For sequences that are packed in one tensor. Returns false if their lengths
/// are not known.
static bool setPackedLengths(const Call &call, AttentionShape &shape,
                             int64_t window) {
  auto queryStarts = call.known.find("cum_seq_q"),
       keyStarts = call.known.find("cum_seq_k");
  if (queryStarts == call.known.end() || keyStarts == call.known.end() ||
      queryStarts->second.size() != keyStarts->second.size())
    return false;
  auto getLength = [](const Shape &starts, size_t i, int64_t all) {
    int64_t start = std::clamp<int64_t>(starts[i - 1], 0, all);
    return std::clamp(starts[i], start, all) - start;
  };
  int64_t count = 0;
  shape.pairs = 0;
  for (size_t i = 1; i < queryStarts->second.size(); ++i) {
    int64_t queries = getLength(queryStarts->second, i, shape.queries),
            keys = getLength(keyStarts->second, i, shape.keys);
    if (queries == 0 || keys == 0)
      continue;
    ++count;
    shape.pairs += AttentionShape::countPairs(queries, keys, shape.causal,
                                              keys - queries, window);
  }
  shape.batch = std::max<int64_t>(count, 1);
  shape.pairs /= static_cast<double>(shape.batch);
  shape.queries = llvm::divideCeilSigned(shape.queries, shape.batch);
  // Long sequences have most of the pairs, and the model must see so many keys.
  shape.keys =
      std::max<int64_t>(llvm::divideCeilSigned(shape.keys, shape.batch),
                        std::llround((1 + shape.causal) * shape.pairs /
                                     static_cast<double>(shape.queries)));
  return true;
}

bool planAttention(Planner &p) {
  bool isFlex = p.name.starts_with("flex_attention");
  bool hasHeadsFirst = isFlex || p.name.starts_with("_scaled_dot_product_") ||
                       p.name.starts_with("_cudnn_attention");
  if (!hasHeadsFirst && !p.name.starts_with("_flash_attention") &&
      !p.name.starts_with("_efficient_attention"))
    return false;
  Tensor query = p.call.get("query"), key = p.call.get("key"),
         value = p.call.get("value");
  // Inductor passes the buffers that they are views of.
  if (isFlex)
    for (auto [tensor, name] : {std::pair(&query, "query_shape"),
                                {&key, "key_shape"},
                                {&value, "value_shape"}})
      if (tensor->shape = p.call.getIntegers(name);
          !isSupportedShape(tensor->shape))
        throw Error(std::string("its ") + name + " is out of range");
  bool isPacked = query.getRank() == 3;
  hasHeadsFirst &= !isPacked;
  int head = hasHeadsFirst ? -3 : -2, position = -5 - head;
  AttentionShape shape{getSize(query, -4),     getSize(query, head),
                       getSize(key, head),     getSize(query, position),
                       getSize(key, position), getSize(query, -1),
                       getSize(value, -1)};
  shape.causal = p.call.getNumber("is_causal") != 0 ||
                 p.call.getNumber("custom_mask_type") != 0;
  shape.backward = p.name.ends_with("_backward");
  auto window = static_cast<int64_t>(
      std::clamp(p.call.getNumber("window_size_left", -1), -1.0, 1e15) + 1);
  shape.windowed = window > 0;
  shape.pairs = AttentionShape::countPairs(
      shape.queries, shape.keys, shape.causal,
      hasHeadsFirst ? 0 : shape.keys - shape.queries, window);
  // The share of its blocks that a flex attention's mask keeps.
  double density = p.call.getNumber("density", isFlex ? -1 : 1);
  shape.pairs *= std::clamp(density, 0.0, 1.0);
  if (density < 0 || p.call.find("seqused_k") || p.call.find("cu_seqlens_q") ||
      (isPacked && !setPackedLengths(p.call, shape, window))) {
    p.add(KernelKind::Unknown);
    p.plan.kernels.back().reason =
        "its work depends on a mask or on lengths whose values are not known";
    return true;
  }
  KernelKey &own =
      p.add(KernelKind::Attention, chooseKernels(p, shape.backward));
  own.operandType = query.type;
  own.flops = std::llround(std::min(shape.getFlops(), 9e18));
  own.shape.attention = shape;
  return true;
}

} // namespace mlir::prof::aten
