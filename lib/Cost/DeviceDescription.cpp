#include "prof/Cost/DeviceDescription.h"
#include "prof/Cost/RuntimeDescription.h"

#include <cmath>

namespace mlir::prof {

Environment DeviceDescription::getEnvironment() const {
  return {name,
          kind,
          model,
          0,
          {{"source", figures.isDatasheet ? "datasheet" : "description"}}};
}

Ceilings DeviceDescription::getCeilings() const {
  Ceilings ceilings{.memoryBytes = figures.memoryBytes,
                    .sustainedShares = figures.sustainedShares,
                    .isDescribed = true};
  ceilings.copy = {std::llround(figures.memoryGBPerS * 1e6), 1e3};
  for (const auto &[type, rate] : figures.teraflops)
    ceilings.matmuls[type] = {std::llround(rate * 1e6), 1};
  if (figures.hostGBPerS == 0)
    return ceilings;
  // Transfers are times, not limits. No datasheet gives a latency, or what
  // PCIe's packets leave of its rate, so these two are typical.
  constexpr double kLatencyUs = 2, kPayloadShare = 0.88;
  for (std::map<int64_t, double> &curve : ceilings.transfers)
    for (int bytes : {256, 1 << 28})
      curve[bytes] =
          kLatencyUs + bytes / (kPayloadShare * figures.hostGBPerS * 1e3);
  return ceilings;
}

/// The one set among PyTorch's kernels that a recording cannot ask for itself.
static constexpr std::string_view kTritonFlash = "triton-flash";

std::set<std::string> DeviceDescription::getKernelSets() const {
  std::set<std::string> sets;
  for (const auto &[own, fitted] : models)
    sets.insert(own.kernels);
  for (const DeviceDescription *relative : relatives)
    for (const auto &[borrowed, fitted] : relative->models)
      sets.insert(borrowed.kernels);
  if (figures.isGpu)
    sets.insert(std::string(kTritonFlash));
  sets.erase("");
  return sets;
}

/// The type whose kernels are the most like this one's: they run on the same
/// cores.
static std::string getKindredType(const std::string &type, bool isGpu) {
  bool onTensorCores =
      isGpu && (type == "f8" || type == "i8" || type == "tf32");
  return type.empty() ? "" : onTensorCores ? "bf16" : "f32";
}

DeviceDescription::Match
DeviceDescription::findModel(const ModelName &wanted) const {
  ModelName kindred{wanted.kernels, wanted.physical,
                    getKindredType(wanted.type, figures.isGpu)};
  bool hasKindred = !figures.isGpu || wanted.type != "bf16";
  std::vector<const DeviceDescription *> owners{this};
  owners.insert(owners.end(), relatives.begin(), relatives.end());
  if (figures.isGpu && !wanted.kernels.empty())
    owners.push_back(&getPyTorchKernels());
  for (const DeviceDescription *owner : owners) {
    if (auto found = owner->models.find(wanted); found != owner->models.end())
      return {&found->second, owner};
    if (auto found = owner->models.find(kindred);
        hasKindred && found != owner->models.end())
      return {&found->second, owner, /*isForOtherType=*/true};
  }
  if (wanted.kernels.empty())
    return {};
  size_t dot = wanted.kernels.rfind('.');
  return findModel(
      {dot == std::string::npos ? "" : wanted.kernels.substr(0, dot),
       wanted.physical, wanted.type});
}

/// Whether the kernel does something that no table has a column for.
static bool isUnusual(const Workload &work) {
  const KernelShape &shape = work.key.shape;
  if (const std::optional<MatmulShape> &matmul = work.key.matmul)
    return shape.conversions.convertedBytes > 0 ||
           (work.device.isGpu && (matmul->n % 8 != 0 || matmul->k % 8 != 0));
  if (shape.attention)
    return shape.attention->backward || shape.attention->windowed ||
           (!shape.attention->causal && !shape.attention->isDecoding() &&
            work.device.isGpu);
  return shape.groups && shape.groups->sumsRows;
}

/// The constants of PyTorch's kernels are shares of an H100's rates, and some
/// of those rates grow faster between generations than the kernels do.
static void adaptRates(Workload &work, std::string_view kernels,
                       int64_t computeCapability) {
  // Code for Ampere's tensor cores reaches this share of Hopper's peak (arXiv
  // 2402.13499). Blackwell doubles the peak, but not for that code.
  constexpr double kAmpereCodeShare = 0.62;
  if (kernels.starts_with("pytorch.sm80") || kernels == kTritonFlash)
    work.flopsPerUs *= computeCapability < 90    ? 1 / kAmpereCodeShare
                       : computeCapability < 100 ? 1
                                                 : 0.5;
  // These have half as many lanes for floats, and issue as many instructions.
  if (computeCapability < 86)
    work.scalarOpsPerUs *= 2;
}

std::optional<KernelEstimate>
DeviceDescription::estimate(const KernelKey &key,
                            std::string_view kernels) const {
  const PhysicalModel *physical = PhysicalModel::find(key);
  Workload work(key, figures);
  if (!physical || work.bytesPerUs == 0 ||
      (getInfo(key.kind).model == KernelModel::Roofline &&
       work.flopsPerUs == 0))
    return std::nullopt;

  if (kernels.empty() || (kernels == kTritonFlash && !key.shape.attention))
    kernels = key.shape.kernels;
  auto [fitted, owner, isForOtherType] =
      findModel(ModelName::of(*physical, work, kernels));
  // A power cap slows every type, but a gain is of f32's own kernels.
  if (owner != this && (figures.powerShare < 1 || work.type == "f32"))
    work.flopsPerUs *= figures.powerShare;
  if (owner == &getPyTorchKernels())
    adaptRates(work, kernels, figures.computeCapability);
  Features features;
  KernelEstimate estimate;
  double low = 1 / physical->assumedSpread, high = physical->assumedSpread;
  if (fitted) {
    estimate.timeUs =
        physical->predict(work, fitted->constants.data(), features);
    // Another chip has other kernels, so only the physics carries over.
    bool isSameChip =
        owner->figures.computeCapability == figures.computeCapability;
    if (isSameChip)
      estimate.timeUs *= fitted->getCorrection(features);
    // Each step away from the measurements widens the range by an assumed
    // factor.
    double wider =
        (owner == this ? 1
         : isSameChip  ? 1.08
                       : 1.3) *
        (isForOtherType ? 1.15 : 1) *
        (fitted->extrapolates(features) || isUnusual(work) ? 1.1 : 1);
    low = std::min(fitted->lowRatio, 1 / physical->leastSpread) / wider;
    high = std::max(fitted->highRatio, physical->leastSpread) * wider;
    estimate.basis =
        fitted->rows == 0
            ? "the " + std::string(physical->name) +
                  " model, with constants that are assumed from " +
                  fitted->fittedOn
            : "the " + owner->name + "'s " + std::string(physical->name) +
                  " model, fitted on " + std::to_string(fitted->rows) +
                  " rows of " + fitted->fittedOn +
                  (isForOtherType ? ", of another type" : "");
  } else {
    estimate.timeUs = physical->predict(
        work, physical->getAssumedConstants(figures.isGpu).data(), features);
    estimate.basis =
        std::string(figures.isDatasheet ? "the datasheet's figures"
                                        : "the measured ceilings") +
        ", and the " + std::string(physical->name) +
        " model's assumed constants";
  }
  if (key.matmul && figures.isGpu && key.shape.kernels.starts_with("pytorch") &&
      fitted == findModel(ModelName::of(*physical, work, "")).model)
    estimate.timeUs += PyTorchDescription::get().coldMatmulUs;
  if (!std::isfinite(estimate.timeUs))
    return std::nullopt;
  double leastUs = figures.getLeastUs(key);
  estimate.timeUs = std::max(estimate.timeUs, leastUs);
  estimate.lowUs = std::max(estimate.timeUs * low, leastUs);
  estimate.highUs = estimate.timeUs * high;
  return estimate;
}

} // namespace mlir::prof
