#include "prof/Cost/DeviceModel.h"
#include "prof/Cost/RateTypes.h"
#include "prof/Cost/RuntimeDescription.h"
#include "prof/Support/Statistics.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof {

using Estimate = DeviceModel::Estimate;

/// Whether the record says anything of kernels other than its own.
static bool isRepresentative(const CostRecord &record) {
  return record.timing.medianUs > 0 && record.key.kind != KernelKind::Ceiling &&
         !record.key.isGenerated && !record.isRefused;
}

/// The best rates of kernels long enough to show them stand in for ceilings
/// that were never measured.
static Ceilings inferCeilings(Ceilings measured,
                              const std::vector<CostRecord> &records) {
  constexpr double kLongEnoughUs = 20;
  Ceilings best;
  for (const CostRecord &record : records) {
    double timeUs = record.timing.medianUs;
    auto improve = [&](Ceilings::Rate &rate, int64_t work) {
      if (work > 0 && (rate.amount == 0 || rate.getTimeUs(work) > timeUs))
        rate = {work, timeUs};
    };
    if (timeUs < kLongEnoughUs)
      continue;
    improve(best.copy, record.key.bytes);
    if (record.key.matmul)
      improve(best.matmuls[record.key.matmul->getOperandType()],
              record.key.flops);
  }
  if (measured.copy.amount == 0)
    measured.copy = best.copy;
  measured.matmuls.merge(best.matmuls);
  // The 16-bit types share their cores, and so do the fp8 ones.
  for (auto [type, twin] :
       {std::pair("f16", "bf16"), {"bf16", "f16"}, {"f8E4M3FN", "f8E5M2"}})
    if (measured.matmuls.contains(twin))
      measured.matmuls.try_emplace(type, measured.matmuls[twin]);
  return measured;
}

DeviceModel::DeviceModel(Ceilings limits,
                         const std::vector<CostRecord> &records,
                         const Environment &environment,
                         DeviceDescription::Pointer given, std::string kernels)
    : ceilings(std::move(limits)), description(std::move(given)),
      kernels(std::move(kernels)) {
  std::vector<CostRecord> usable;
  std::ranges::copy_if(records, std::back_inserter(usable), isRepresentative);
  for (const CostRecord &record : usable)
    if (!record.key.matmul)
      neighbours[record.key.kind].push_back(record);

  bool isDescribed = description != nullptr;
  if (!isDescribed) {
    // A table does not say, and this is a large GPU's.
    constexpr int kUsualMultiprocessors = 108;
    auto bare = std::make_shared<DeviceDescription>();
    bare->figures = DeviceFigures::of(
        inferCeilings(ceilings, usable), environment.isGpu(),
        environment.threads == 0 && environment.isGpu() ? kUsualMultiprocessors
                                                        : environment.threads);
    if (!environment.isGpu())
      bare->figures.teraflops.erase("f16");
    description = bare;
  }
  fitMatmuls(usable, isDescribed);
}

std::string DeviceModel::getComputeType(const KernelKey &key) const {
  return description->figures.getComputeType(key);
}

/// Whether it is the library's call and no more, as a table's rows are.
static bool isPlainMatmul(const KernelKey &key) {
  return key.fusedOps.empty() && key.shape.conversions.convertedBytes == 0;
}

void DeviceModel::fitMatmuls(const std::vector<CostRecord> &records,
                             bool isDescribed) {
  std::map<std::string, std::vector<MatmulModel::Sample>> samples;
  for (const CostRecord &record : records) {
    const std::optional<MatmulShape> &shape = record.key.matmul;
    if (!shape || record.key.shape.kernels.starts_with("pytorch.sm80"))
      continue;
    // A fused one counts for the share of its time that its matmul would take.
    double timeUs = record.timing.medianUs;
    if (!isPlainMatmul(record.key))
      timeUs *= std::exp2(compare(KernelKey::ofMatmul(*shape), record.key));
    samples[shape->type].push_back({*shape, timeUs});
    if (record.key.id == shape->getKey())
      imported[*shape] = record;
  }

  const DeviceFigures &figures = description->figures;
  for (auto &[type, own] : samples) {
    auto [shape, timeUs] = *std::ranges::max_element(
        own, {}, [](const MatmulModel::Sample &sample) {
          return sample.shape.getFlops();
        });
    KernelKey largest = KernelKey::ofMatmul(shape);
    MatmulModel::Base base = [described = description,
                              set = kernels](const MatmulShape &each) {
      return described->estimate(KernelKey::ofMatmul(each), set)
          .value_or(KernelEstimate())
          .timeUs;
    };
    if (!isDescribed || base(shape) == 0) {
      Ceilings rates = description->getCeilings();
      MatmulModel::Prior prior{
          (figures.isGpu ? 2.5 : 1) * figures.launchUs,
          rates.matmuls[Workload(largest, figures).type].getTimeUs(1),
          rates.copy.getTimeUs(1)};
      if (prior.usPerFlop == 0 || prior.usPerByte == 0)
        prior = {prior.overheadUs, timeUs / shape.getFlops(),
                 timeUs / shape.getBytes() / 2};
      base = MatmulModel::fitBase(own, prior);
    }
    matmuls.try_emplace(type, std::move(own), std::move(base));
  }
}

std::vector<std::string>
DeviceModel::getStandIns(const std::string &type) const {
  const DeviceFigures &figures = description->figures;
  std::string operand = MatmulShape{type}.getOperandType();
  std::vector<std::string> others;
  if (operand.starts_with("f8"))
    others.emplace_back("f8E4M3FN");
  if (operand.starts_with("f8") || operand == "f16" || operand == "bf16")
    others.insert(others.end(), {"bf16", "f16"});
  if (operand == "tf32" || (!figures.isGpu && operand != "f64"))
    others.emplace_back("f32");
  // Another type's kernels say more than this one's peak only if they run about
  // as fast.
  std::vector<std::string> types{type, operand};
  std::ranges::copy_if(
      others, std::back_inserter(types), [&](const std::string &other) {
        return !figures.teraflops.contains(getRateType(operand)) ||
               1.5 * figures.getFlopsPerUs(other) >=
                   figures.getFlopsPerUs(operand);
      });
  return types;
}

static double getDoublings(int64_t a, int64_t b) {
  return std::log2((static_cast<double>(a) + 1) / (static_cast<double>(b) + 1));
}

double DeviceModel::compare(const KernelKey &key,
                            const KernelKey &other) const {
  // A rate that was inferred from kernels may be a cache's, or no memory's.
  auto isCached = [](const KernelKey &each) {
    return each.shape.traffic.hotBytes + each.shape.traffic.warmBytes > 0;
  };
  if (ceilings.copy.amount == 0 && (isCached(key) || isCached(other))) {
    KernelKey own = key, theirs = other;
    own.shape.traffic.setCached(0, 0);
    theirs.shape.traffic.setCached(0, 0);
    return compare(own, theirs);
  }
  std::optional<KernelEstimate> own = description->estimate(key, kernels),
                                theirs = description->estimate(other, kernels);
  if (own && theirs && key.shape.isKnown() == other.shape.isKnown())
    return std::log2(own->timeUs / theirs->timeUs);
  if (key.shape.isKnown() && !other.shape.isKnown()) {
    KernelKey bare = key;
    bare.shape = {};
    return compare(bare, other);
  }
  double larger = getDoublings(key.bytes, other.bytes);
  return std::max(larger, (larger + getDoublings(key.flops, other.flops)) / 2);
}

/// `width` is a logarithm.
static KernelEstimate makeRange(double timeUs, double width,
                                std::string basis) {
  return {timeUs, timeUs * std::exp(-width), timeUs * std::exp(width),
          std::move(basis)};
}

/// A normal error is within this many deviations nine times in ten.
static constexpr double kDeviations = 1.65;
/// What another layout, type or cache state is assumed to change, at most.
static constexpr double kUnlikeWidth = 0.15;

MatmulShape DeviceModel::getShapeAsRun(const KernelKey &key) const {
  MatmulShape shape = *key.matmul;
  if (key.allowsTf32 && description->figures.isGpu)
    shape.type = "tf32";
  else if (std::string type = getComputeType(key);
           !type.empty() && description->figures.isGpu)
    shape.type = type;
  return shape;
}

bool DeviceModel::hasImported(const KernelKey &key) const {
  return key.matmul &&
         std::ranges::any_of(getStandIns(getShapeAsRun(key).type),
                             [&](const std::string &type) {
                               return imported.contains(
                                   {type, key.matmul->batch, key.matmul->m,
                                    key.matmul->n, key.matmul->k});
                             });
}

std::optional<Estimate>
DeviceModel::estimateFromMatmuls(const KernelKey &key) const {
  MatmulShape shape = getShapeAsRun(key);
  for (const std::string &type : getStandIns(shape.type)) {
    auto model = matmuls.find(type);
    if (model == matmuls.end())
      continue;
    MatmulShape other{type, shape.batch, shape.m, shape.n, shape.k};
    bool isSame = type == shape.type && isPlainMatmul(key);
    double factor =
        isSame ? 1 : std::exp2(compare(key, KernelKey::ofMatmul(other)));
    if (auto exact = imported.find(other); exact != imported.end()) {
      const CostRecord &record = exact->second;
      std::string basis =
          "the " + record.settings + "'s " + type + " matmul of this shape";
      double timeUs = record.timing.medianUs * factor;
      // A trace's matmul ran in PyTorch's layout, which may not be this one's.
      if (isSame && record.settings == "table")
        return Estimate{
            {timeUs, 0, 0, basis}, CostSource::Measured, {record.key.id}};
      return Estimate{makeRange(timeUs, kUnlikeWidth, basis),
                      CostSource::Interpolated,
                      {record.key.id}};
    }

    const std::vector<MatmulModel::Sample> &samples =
        model->second.getSamples();
    double most = 0;
    for (const MatmulModel::Sample &sample : samples)
      most = std::max(most, sample.shape.getFlops());
    // Short kernels alone say nothing of the peak.
    if (shape.getFlops() > 16 * most &&
        !description->estimate(KernelKey::ofMatmul(other)))
      return std::nullopt;
    auto [timeUs, novelty, baseError] = model->second.predict(other);
    // A few samples understate the base's error.
    constexpr double kLeastWidth = 0.03;
    baseError = std::hypot(
        baseError, 0.3 / std::sqrt(static_cast<double>(samples.size())));
    return Estimate{
        makeRange(timeUs * factor,
                  std::hypot(kLeastWidth, kDeviations * novelty * baseError,
                             isSame ? 0 : kUnlikeWidth),
                  std::to_string(samples.size()) + " " + type + " matmuls" +
                      (shape.getFlops() > most ? ", all smaller" : "")),
        CostSource::Interpolated,
        {},
        type};
  }
  return std::nullopt;
}

/// Each neighbour says by how much the model is off at about this size.
std::optional<Estimate>
DeviceModel::estimateFromNeighbours(const KernelKey &key) const {
  auto alike = neighbours.find(key.kind);
  if (alike == neighbours.end())
    return std::nullopt;
  constexpr double kReach = 4, kOtherFamily = 1.5, kWidthPerDoubling = 0.1;
  double weights = 0, sum = 0, squares = 0, nearest = kReach;
  std::vector<std::string> used;
  for (const CostRecord &other : alike->second) {
    double larger = getDoublings(key.bytes, other.key.bytes),
           denser = getDoublings(key.flops, other.key.flops);
    double distance =
        std::hypot(larger, (denser - larger) / 2,
                   other.key.fusedOps == key.fusedOps ? 0 : kOtherFamily);
    if (distance > kReach || other.key.shape.kernels != key.shape.kernels)
      continue;
    KernelKey theirs = other.key;
    theirs.allowsTf32 = other.computeType == "tf32";
    double weight = 1 / std::pow(distance + 0.1, 3),
           vote = std::log(other.timing.medianUs *
                           std::exp2(compare(key, theirs)));
    sum += weight * vote;
    squares += weight * vote * vote;
    weights += weight;
    nearest = std::min(nearest, distance);
    used.push_back(other.key.id);
  }
  if (used.empty())
    return std::nullopt;
  double mean = sum / weights,
         deviation = std::sqrt(std::max(squares / weights - mean * mean, 0.0));
  return Estimate{makeRange(std::exp(mean),
                            std::hypot(kUnlikeWidth, kDeviations * deviation,
                                       kWidthPerDoubling * nearest),
                            std::to_string(used.size()) +
                                " kernels of its kind and about its size"),
                  CostSource::Interpolated, used};
}

/// The driver passes pageable memory through a buffer, at the host's own rate.
static std::optional<Estimate> estimateTransfer(const DeviceModel &model,
                                                const KernelKey &key) {
  std::optional<Estimate> copy = model.estimateCopy(
      key.kind == KernelKind::ToHost ? Transfer::ToHost : Transfer::ToDevice,
      key.bytes);
  const PyTorchDescription &runtime = PyTorchDescription::get();
  double stagedUs = static_cast<double>(key.bytes) / runtime.hostBytesPerUs;
  if (copy && key.shape.kernels == "pytorch.pageable" &&
      stagedUs > copy->timeUs)
    return Estimate{makeRange(stagedUs, std::log(runtime.hostSpread),
                              "the host's rate for pageable memory"),
                    CostSource::Modelled};
  return copy;
}

std::optional<Estimate> DeviceModel::estimate(const KernelKey &key) const {
  if (key.isGenerated || key.kind == KernelKind::Unknown)
    return std::nullopt;
  if (key.kind == KernelKind::ToDevice || key.kind == KernelKind::ToHost)
    return estimateTransfer(*this, key);
  // PyTorch's slower kernels take several times as long as a table's.
  bool isPlain = !key.shape.kernels.starts_with("pytorch.sm80");
  std::optional<Estimate> own = key.matmul && isPlain
                                    ? estimateFromMatmuls(key)
                                    : estimateFromNeighbours(key);
  if (own && own->source != CostSource::Measured) {
    double leastUs = description->figures.getLeastUs(key);
    for (double *timeUs : {&own->timeUs, &own->lowUs, &own->highUs})
      *timeUs = std::max(*timeUs, leastUs);
  }
  if (own)
    return own;
  std::optional<KernelEstimate> described = description->estimate(key, kernels);
  if (!described)
    return std::nullopt;
  return Estimate{std::move(*described), CostSource::Modelled};
}

std::optional<Estimate> DeviceModel::estimateCopy(Transfer transfer,
                                                  int64_t bytes) const {
  if (transfer == Transfer::OnDevice) {
    std::optional<KernelEstimate> copy =
        description->estimate({.kind = KernelKind::Elementwise,
                               .bytes = 2 * std::min(bytes, INT64_MAX / 2),
                               .shape = {{.writtenBytes = bytes}}});
    return copy ? std::optional(Estimate{*copy, CostSource::Modelled})
                : std::nullopt;
  }
  const auto &curve = ceilings.transfers[transfer == Transfer::ToHost];
  if (curve.empty())
    return std::nullopt;
  double timeUs = interpolate(curve, bytes);
  if (ceilings.isDescribed)
    return Estimate{makeRange(timeUs, kUnlikeWidth, "the link's rate"),
                    CostSource::Modelled};
  return Estimate{makeRange(timeUs, kUnlikeWidth, "the measured ceilings"),
                  curve.contains(bytes) ? CostSource::Measured
                                        : CostSource::Interpolated};
}

} // namespace mlir::prof
