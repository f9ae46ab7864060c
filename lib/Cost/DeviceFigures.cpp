#include "prof/Cost/DeviceFigures.h"
#include "prof/Cost/RateTypes.h"

#include <algorithm>

namespace mlir::prof {

/// The shares of their datasheets' peaks that an H100 and an H200 reach. They
/// put measured rates on the scale that the models' constants are for.
static constexpr double kArithmeticShare = 0.75, kBandwidthShare = 0.88;

DeviceFigures DeviceFigures::of(const Ceilings &ceilings, bool isGpu,
                                int multiprocessors) {
  DeviceFigures figures{.isGpu = isGpu,
                        .isDatasheet = false,
                        .multiprocessors = std::max(multiprocessors, 1),
                        .memoryBytes = ceilings.memoryBytes,
                        .launchUs =
                            ceilings.launchUs.value_or(isGpu ? 1.2 : 0.1)};
  if (double timeUs = ceilings.copy.getTimeUs(1000); timeUs > 0)
    figures.memoryGBPerS = 1 / timeUs;
  for (const auto &[type, rate] : ceilings.matmuls)
    if (double timeUs = rate.getTimeUs(1'000'000); timeUs > 0)
      figures.teraflops[type] = 1 / timeUs;
  if (const auto &curve = ceilings.transfers[0]; !curve.empty())
    figures.hostGBPerS = static_cast<double>(curve.rbegin()->first) /
                         curve.rbegin()->second / 1e3 / kBandwidthShare;
  return figures;
}

std::string DeviceFigures::getComputeType(const KernelKey &key) const {
  if (getInfo(key.kind).model != KernelModel::Roofline)
    return "";
  const Conversions &asked = key.shape.conversions;
  std::string type = key.operandType;
  if (isGpu && !asked.computeType.empty() &&
      (!asked.isBlockScaled || computeCapability >= 100))
    type = asked.computeType;
  else if (isGpu && key.allowsTf32)
    type = "tf32";
  // Every 8-bit float is exact in bf16, and that and TF32 are in f32.
  if (type.starts_with("f8") && (!teraflops.contains("f8E4M3FN") ||
                                 (type != "f8E4M3FN" && type != "f8E5M2")))
    type = "bf16";
  bool isNarrow = type == "bf16" || type == "f16" || type == "tf32";
  if ((isNarrow || (!isGpu && type == "i8")) && !teraflops.contains(type) &&
      teraflops.contains("f32"))
    type = "f32";
  return type == key.operandType ? "" : type;
}

double DeviceFigures::getFlopsPerUs(const std::string &type) const {
  auto get = [&](std::string_view name) {
    auto found = teraflops.find(name);
    return found == teraflops.end()
               ? 0
               : found->second * 1e6 / (isDatasheet ? 1 : kArithmeticShare);
  };
  if (double own = get(getRateType(type)); own > 0)
    return own;
  // Half of the scalar cores take integers, and a 64-bit product takes four.
  return type.starts_with('i') ? get("f32") / (type == "i64" ? 8 : 2) : 0;
}

double DeviceFigures::getBytesPerUs() const {
  return memoryGBPerS * 1e3 / (isDatasheet ? 1 : kBandwidthShare);
}

double DeviceFigures::getLeastUs(const KernelKey &key) const {
  if (!isDatasheet)
    return 0;
  std::string type = getComputeType(key);
  double rate = getInfo(key.kind).model == KernelModel::Roofline
                    ? getFlopsPerUs(type.empty() ? key.operandType : type)
                    : getFlopsPerUs("f32");
  return std::max(static_cast<double>(key.bytes) / getBytesPerUs(),
                  rate > 0 ? static_cast<double>(key.flops) / rate : 0);
}

} // namespace mlir::prof
