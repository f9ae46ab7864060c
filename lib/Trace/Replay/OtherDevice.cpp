// Replays a recording on another GPU. Each kernel keeps its recorded time,
// times the ratio of the two devices' models for it, so what a model gets wrong
// for both cancels.

#include "../Operands.h"
#include "../Pattern.h"
#include "Changes.h"

#include "prof/Support/Text.h"

#include <cmath>

namespace mlir::prof::trace {
namespace {

struct DevicePair {
  std::optional<double> compare(const std::vector<KernelKey> &keys) const {
    std::optional<KernelEstimate> before = estimateKernels(*from, keys),
                                  after = estimateKernels(*to, keys);
    if (!before || !after)
      return std::nullopt;
    return after->timeUs / before->timeUs;
  }

  DeviceDescription::Pointer from, to;
};

} // namespace

/// The type that a kernel multiplies in, by its name; empty if it does not.
static std::string findMatmulType(const std::string &kernel) {
  static const Pattern kMultiplies("(?i)gemm|nvjet|matmul|xmma|cutlass|cudnn::"
                                   "cnn|[sh]\\d*cudnn|conv(olve|[123]d)|"
                                   "[dw]grad|fprop|winograd|flash_?(fwd|bwd|"
                                   "attn)|fmha|sdpa|^cijk|^triton_tem"),
      kMoves("(?i)splitKreduce|nchwToNhwc|nhwcToNchw|transform|fbgemm|dot_do_o|"
             "convert_dq"),
      kFp8("(?i)e4m3|e5m2|fp8|nvjet_(sm\\d+_)?[qr]"),
      kHalf("(?i)bf16|bfloat|fp?16|half|h\\d{3,}|hgemm|hcudnn|nvjet|flash|_[BH]"
            "[BH]S_"),
      kDouble("(?i)dgemm|f64|d884"), kConvolves("(?i)cudnn|conv|grad|fprop");
  if (!kMultiplies.matchesPart(kernel) || kMoves.matchesPart(kernel))
    return "";
  // Every GPU with bf16 multiplies f16 as fast.
  return kFp8.matchesPart(kernel)      ? "f8E4M3FN"
         : kHalf.matchesPart(kernel)   ? "f16"
         : kDouble.matchesPart(kernel) ? "f64"
         // By default, cuDNN takes TF32 on a GPU that has it.
         : usesTf32(kernel) || kConvolves.matchesPart(kernel) ? "tf32"
                                                              : "f32";
}

/// A square matmul, or a plain map, that takes about so long on the device.
static KernelKey makeStandIn(const DeviceDescription &device,
                             const std::string &type, double timeUs) {
  KernelKey key;
  for (int64_t size = 64; size < 1 << 15; size += size / 256 * 64 + 64) {
    key = KernelKey::ofMatmul(
        {type.empty() ? "f32"
                      : MatmulShape::nameType(
                            type, type, MatmulShape::getUsualResultType(type)),
         1, size, size, size});
    if (type.empty()) {
      key = {.kind = KernelKind::Elementwise,
             .operandType = "f32",
             .flops = size * size,
             .bytes = 12 * size * size};
      key.shape.loops = {.operations = key.flops, .elementBytes = 4};
      key.shape.traffic.writtenBytes = key.bytes / 3;
    }
    key.shape.kernels = "pytorch";
    if (std::optional<KernelEstimate> own = device.estimate(key);
        !own || own->timeUs >= timeUs)
      break;
  }
  return key;
}

static DevicePair findDevices(const Origin &origin, const WhatIf &whatIf) {
  DevicePair pair{findDescription(whatIf.recordedDevice, origin),
                  findDescription(whatIf.device, origin)};
  if (origin.hardware != "GPU")
    throw Error("--device needs a trace of a GPU, and this is of a " +
                origin.hardware);
  if (!pair.from)
    throw Error((origin.deviceModel.empty()
                     ? "the trace does not name its GPU"
                     : "there is no description of the trace's GPU, '" +
                           origin.deviceModel + "'") +
                "; give one with --recorded-device");
  return pair;
}

void changeDevice(const Graph &graph, const WhatIf &whatIf, Changes &changes) {
  DevicePair pair = findDevices(graph.ranks[0], whatIf);
  std::vector<std::pair<double, double>> sums(graph.labels.size());
  for (Graph::Part part : graph.parts) {
    sums[part.label].first += part.nanoseconds / 1e3;
    ++sums[part.label].second;
  }
  std::map<std::pair<uint32_t, uint32_t>, std::optional<double>> byShapes;
  std::map<std::pair<std::string, int>, std::optional<double>> byTime;
  double shapedUs = 0, allUs = 0;
  for (size_t i = 0; i < graph.labels.size(); ++i) {
    const Label &label = graph.labels[i];
    const std::string &name = graph.texts[label.name];
    auto [totalUs, count] = sums[i];
    if (label.role != Label::Role::Work || totalUs == 0 ||
        (label.cause != Cause::Kernel &&
         (label.cause != Cause::Copy ||
          name.find("DtoD") == std::string::npos)))
      continue;
    std::optional<double> factor;
    if (uint32_t op = graph.labels[label.parent].parent;
        op != Label::kNone && graph.labels[op].shapes != Label::kNone &&
        !name.starts_with("Memset")) {
      auto [entry, isNew] =
          byShapes.try_emplace({graph.labels[op].shapes, label.name});
      if (isNew)
        entry->second = pair.compare(
            describeKernels(graph.shapedOps[graph.labels[op].shapes], name));
      factor = entry->second;
    }
    shapedUs += factor ? totalUs : 0;
    allUs += totalUs;
    if (!factor) {
      std::string type = findMatmulType(name);
      // The ratio changes slowly with the size.
      auto step = static_cast<int>(std::lround(2 * std::log2(totalUs / count)));
      auto [entry, isNew] = byTime.try_emplace({type, step});
      if (isNew)
        entry->second = pair.compare(
            {makeStandIn(*pair.from, type, std::exp2(step / 2.0))});
      if (factor = entry->second; !factor)
        throw Error("the " + pair.from->name + " or the " + pair.to->name +
                    " has no model for kernels such as '" + name + "'");
    }
    changes.factors[i] *= *factor;
  }
  changes.notes.push_back(
      "kernels are scaled from the " + pair.from->name + "'s models to the " +
      pair.to->name +
      "'s: " + formatFixed(allUs > 0 ? 100 * shapedUs / allUs : 0, 0) +
      "% of their time by recorded shapes, and the rest as a matmul or a map "
      "of the same duration. The host, the copies to and from it, and the "
      "collectives stay as recorded");
}

} // namespace mlir::prof::trace
