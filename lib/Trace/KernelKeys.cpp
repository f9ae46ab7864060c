// From a recorded op's operands to what a device model needs of its kernels. A
// trace has no results' shapes, so this knows only the ops whose results follow
// from their operands. They take most of a model's time.

#include "Operands.h"
#include "Pattern.h"

#include "prof/Support/FieldText.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace mlir::prof::trace {

using Operands = std::span<const Operand>;

bool usesTf32(std::string_view kernel) {
  static const Pattern kTensorFloat("tf32|tensorop_s1688");
  return kTensorFloat.matchesPart(kernel);
}

static int64_t toCount(double value) {
  return std::llround(std::clamp(value, 0.0, 9e18));
}

static KernelKey makeKey(KernelKind kind, const std::string &kernels,
                         const Operand &main, int64_t readBytes,
                         int64_t writtenBytes) {
  KernelKey key{.kind = kind,
                .operandType = std::string(main.type.name),
                .bytes = readBytes + writtenBytes};
  key.shape.kernels = kernels.empty() ? "pytorch" : "pytorch." + kernels;
  key.shape.traffic = Traffic::ofLoneKernel(key.bytes, writtenBytes);
  key.shape.loops.elementBytes = main.type.bytes;
  return key;
}

static KernelKey describeMatmul(MatmulShape shape, std::string_view kernel) {
  if (shape.type == "f32" && usesTf32(kernel))
    shape.type = "tf32";
  KernelKey key = KernelKey::ofMatmul(shape);
  key.shape.kernels = "pytorch";
  // A GPU that has no TF32 runs it in f32.
  if (shape.type == "tf32")
    key.allowsTf32 = true;
  return key;
}

static std::vector<KernelKey> describeAttention(std::string_view name,
                                                Operands all) {
  // Where the query is, and the argument that says whether it is causal.
  static const std::map<std::string_view, std::pair<size_t, size_t>> kPlaces{
      {"_flash_attention_forward", {0, 8}},
      {"_flash_attention_backward", {1, 11}},
      {"_efficient_attention_forward", {0, 9}},
      {"_efficient_attention_backward", {1, 14}},
      {"_cudnn_attention_forward", {0, 10}},
      {"_cudnn_attention_backward", {1, 14}},
      {"_scaled_dot_product_cudnn_attention", {0, 6}},
      {"_scaled_dot_product_cudnn_attention_backward", {1, 14}}};
  auto places = kPlaces.find(name);
  if (places == kPlaces.end() || all.size() <= places->second.second)
    return {};
  auto [first, mask] = places->second;
  const Operand &query = all[first], &key = all[first + 1],
                &value = all[first + 2];
  const std::string &causal = all[mask].value;
  if (causal.empty() || query.sizes.size() != 4 || key.sizes.size() != 4 ||
      query.getElements() == 0 || key.getElements() == 0)
    return {};
  bool isCudnn = name.find("cudnn") != std::string::npos;
  size_t head = isCudnn ? 3 : 2, position = 5 - head;
  AttentionShape shape{query.getSize(4),      query.getSize(head),
                       key.getSize(head),     query.getSize(position),
                       key.getSize(position), query.getSize(1),
                       value.getSize(1)};
  shape.causal = causal != "False" && causal != "0";
  shape.backward = first == 1;
  shape.pairs =
      AttentionShape::countPairs(shape.queries, shape.keys, shape.causal, 0, 0);
  int64_t inputs = query.getBytes() + key.getBytes() + value.getBytes();
  KernelKey own =
      makeKey(KernelKind::Attention,
              std::string(isCudnn                      ? "cudnn"
                          : name.starts_with("_flash") ? "sm80-flash"
                                                       : "sm80-efficient") +
                  (shape.backward ? "-backward" : ""),
              query, inputs + (shape.backward ? 2 * query.getBytes() : 0),
              shape.backward ? inputs : query.getBytes());
  own.flops = toCount(shape.getFlops());
  own.shape.attention = shape;
  return {own};
}

/// `passes` has one of "f", "d" and "w" for the forward pass, and for the
/// data's and the weights' gradients.
static std::vector<KernelKey> describeConvolution(const Operand &input,
                                                  const Operand &weight,
                                                  int64_t positions,
                                                  std::string_view passes,
                                                  std::string_view kernel) {
  if (input.sizes.size() < 3 || weight.sizes.size() != input.sizes.size() ||
      input.getElements() == 0 || weight.getElements() == 0 || positions < 1)
    return {};
  int64_t inputs = weight.sizes[1],
          groups = std::max<int64_t>(input.sizes[1] / inputs, 1),
          outputs = std::max<int64_t>(weight.sizes[0] / groups, 1),
          taps = weight.getElements() / weight.sizes[0] / inputs,
          large = input.getElements() / input.sizes[1];
  double resultBytes = static_cast<double>(positions) *
                       static_cast<double>(weight.sizes[0] * input.type.bytes);
  if (resultBytes > 1e14)
    return {};
  bool isStrided = large >= 2 * positions;
  std::vector<KernelKey> keys;
  for (char pass : passes) {
    int64_t written = pass == 'f'   ? toCount(resultBytes)
                      : pass == 'd' ? input.getBytes()
                                    : weight.getBytes();
    KernelKey &key = keys.emplace_back(makeKey(
        KernelKind::Conv,
        std::string(groups > 1 && inputs == 1 ? "depthwise" : "conv") +
            (pass == 'f'   ? ""
             : pass == 'd' ? "-data"
                           : "-weights"),
        input,
        input.getBytes() + weight.getBytes() + toCount(resultBytes) - written,
        written));
    // cuDNN takes TF32 by default, and only some of its kernels say so.
    key.allowsTf32 =
        input.type.name == "f32" && kernel.find("scudnn") == std::string::npos;
    key.flops = toCount(2 * static_cast<double>(positions) *
                        static_cast<double>(weight.getElements()));
    key.shape.conv =
        pass == 'f' ? ConvShape{groups, positions, outputs, inputs, taps}
        : pass == 'd'
            ? ConvShape{groups,
                        large,
                        inputs,
                        outputs,
                        toCount(std::ceil(static_cast<double>(taps) *
                                          static_cast<double>(positions) /
                                          static_cast<double>(large))),
                        isStrided}
            : ConvShape{groups, inputs * taps, outputs, positions,
                        1,      isStrided};
  }
  return keys;
}

/// 0 if its padding, stride and dilation are not recorded.
static int64_t countPositions(Operands all) {
  const Operand &input = all[0], &weight = all[1];
  std::array<std::vector<int64_t>, 3> lists;
  for (size_t i = 0; i < lists.size(); ++i)
    if (lists[i] = parseIntegers(all[2 + i].value).value_or(lists[i]);
        lists[i].size() + 2 != input.sizes.size() ||
        weight.sizes.size() != input.sizes.size())
      return 0;
  auto count = static_cast<double>(input.sizes[0]);
  for (size_t dim = 0; dim < lists[0].size(); ++dim) {
    auto get = [&](size_t list) {
      return static_cast<double>(lists[list][dim]);
    };
    count *= std::floor(
        (static_cast<double>(input.sizes[dim + 2]) + 2 * get(0) -
         get(2) * static_cast<double>(weight.sizes[dim + 2] - 1) - 1) /
            std::max(get(1), 1.0) +
        1);
  }
  return toCount(std::min(count, 1e13));
}

static KernelKey describeRows(const std::string &kernels, const Operand &input,
                              bool isBackward, int64_t operations) {
  KernelKey key =
      makeKey(KernelKind::Norm, kernels + (isBackward ? "-backward" : ""),
              input, (1 + isBackward) * input.getBytes(), input.getBytes());
  LoopShape &loops = key.shape.loops;
  key.flops = input.getElements();
  loops.length = std::max<int64_t>(input.getSize(1), 1);
  loops.rows = key.flops / loops.length;
  loops.operations = key.flops * operations;
  loops.rowSums = 2;
  return key;
}

static KernelKey describeSoftmax(const Operand &input, bool isBackward) {
  int64_t bytes = input.getSize(1) * input.type.bytes;
  KernelKey key =
      describeRows(input.getSize(1) <= (isBackward ? 1024 : 2048) ? "softmax"
                   : input.getSize(1) > 9 << 10    ? "long-softmax"
                   : isBackward || bytes % 16 == 0 ? "block-softmax"
                                                   : "unaligned-softmax",
                   input, isBackward, 4);
  key.shape.loops.rowSums -= isBackward;
  key.shape.loops.slowOperations = isBackward ? 0 : 2 * key.flops;
  return key;
}

/// As if its tensors were dense, so that a strided one stands out.
static std::vector<KernelKey> describeMap(std::string_view name, Operands all) {
  static const Pattern kPlain(
      "(add|sub|mul|div|neg|relu|clamp(_min)?|threshold_backward|addc(mul|div)|"
      "lerp|copy|fill|masked_fill|where|(sigmoid|tanh)_backward)_?"),
      kSlow("((gelu|silu)(_backward)?|sigmoid|tanh|exp|r?sqrt)_?");
  bool isSlow = kSlow.matchesAll(name);
  if (!isSlow && !kPlain.matchesAll(name))
    return {};
  const Operand &result =
      *std::ranges::max_element(all, {}, &Operand::getBytes);
  bool overwrites = name == "copy_" || name == "fill_";
  int64_t read = 0;
  for (const Operand &operand : all.subspan(overwrites))
    read += operand.sizes.empty() ? 0 : operand.getBytes();
  KernelKey key = makeKey(KernelKind::Elementwise, "", result, read,
                          (overwrites ? all[0] : result).getBytes());
  key.shape.loops.operations = key.flops = result.getElements();
  key.shape.loops.slowOperations = isSlow ? 2 * key.flops : 0;
  return {key};
}

std::vector<KernelKey> describeKernels(const Op &op, std::string_view kernel) {
  if (std::optional<MatmulShape> shape = readMatmul(op))
    return {describeMatmul(*shape, kernel)};
  std::vector<Operand> all = readOperands(op);
  constexpr size_t kMostOperands = 64;
  if (!op.name.starts_with("aten::") || all.empty() ||
      all.size() > kMostOperands || !all[0].isTensor())
    return {};
  std::string_view name = std::string_view(op.name).substr(6);
  if (name == "cudnn_convolution" && all.size() > 4)
    return describeConvolution(all[0], all[1], countPositions(all), "f",
                               kernel);
  if (name == "convolution_backward" && all.size() > 10 &&
      all[7].value == "False" && all[0].sizes.size() > 2 && all[0].sizes[1] > 0)
    return describeConvolution(
        all[1], all[2], all[0].getElements() / all[0].sizes[1],
        std::string(all[10].value.starts_with("[True") ? "d" : "") +
            (all[10].value.find(", True,") != std::string::npos ? "w" : ""),
        kernel);
  bool isBackward = name.find("_backward") != std::string::npos;
  if (name.starts_with("_softmax") || name.starts_with("_log_softmax")) {
    const std::string &dim =
        all[std::min<size_t>(1 + isBackward, all.size() - 1)].value;
    if (dim == "-1" || dim == std::to_string(std::ssize(all[0].sizes) - 1))
      return {describeSoftmax(all[0], isBackward)};
  }
  if (name.starts_with("native_layer_norm"))
    return {
        describeRows("layer-norm", all[0], isBackward, isBackward ? 12 : 7)};
  if (name.find("attention") != std::string::npos)
    return describeAttention(name, all);
  return describeMap(name, all);
}

DeviceDescription::Pointer findDescription(const std::string &name,
                                           const Origin &origin) {
  // A slice of a GPU is not that GPU.
  if (name.empty())
    return origin.deviceModel.find("MIG") == std::string::npos
               ? DeviceDescription::findSameChip(origin.deviceModel)
               : nullptr;
  if (!DeviceDescription::isNamedBy(name))
    throw Error("'" + name +
                "' is neither a description's .json file nor one of " +
                DeviceDescription::listBuiltIn());
  return DeviceDescription::open(name);
}

std::optional<KernelEstimate> estimateKernels(const DeviceDescription &device,
                                              std::vector<KernelKey> keys) {
  KernelEstimate sum;
  for (KernelKey &key : keys) {
    // A device's own model is of the newest FlashAttention that runs on it.
    if (key.shape.kernels.starts_with("pytorch.sm80-flash") &&
        device.figures.computeCapability < 90)
      key.shape.kernels = "pytorch";
    std::optional<KernelEstimate> own = device.estimate(key);
    if (!own)
      return std::nullopt;
    sum = {sum.timeUs + own->timeUs, sum.lowUs + own->lowUs,
           sum.highUs + own->highUs};
  }
  return keys.empty() ? std::nullopt : std::optional(sum);
}

} // namespace mlir::prof::trace
