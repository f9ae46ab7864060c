#include "prof/Cost/DeviceModel.h"

#include "prof/Support/Statistics.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof {

using Estimate = DeviceModel::Estimate;

/// The shares of their datasheets' peaks that an H100 and an H200 reach.
static constexpr double kArithmeticShare = 0.75, kBandwidthShare = 0.88;

static double divide(double timeUs, int64_t work) {
  return work > 0 ? timeUs / static_cast<double>(work) : 0;
}

/// The best rates of kernels long enough to show them stand in for ceilings.
void DeviceModel::inferCeilings(const std::vector<CostRecord> &records) {
  constexpr double kLongEnoughUs = 20;
  std::map<std::string, double> best;
  for (const CostRecord &record : records) {
    if (record.timing.medianUs < kLongEnoughUs)
      continue;
    auto improve = [&](const std::string &name, int64_t work) {
      if (double rate = divide(record.timing.medianUs, work); rate > 0)
        best[name] = std::min(best.try_emplace(name, rate).first->second, rate);
    };
    improve("", record.key.bytes);
    if (record.key.matmul)
      improve(record.key.matmul->getOperandType(), record.key.flops);
  }
  if (auto bytes = best.extract(""); bytes && usPerByte == 0) {
    usPerByte = bytes.mapped();
    ceilingBasis = "the best rates of the stored kernels";
  }
  usPerFlop.merge(best);
}

std::vector<std::string>
DeviceModel::getStandIns(const std::string &type) const {
  std::string operand = MatmulShape{type}.getOperandType();
  std::vector<std::string> types{type, operand};
  if (operand.starts_with("f8"))
    types.emplace_back("f8E4M3FN");
  if (operand.starts_with("f8") || operand == "f16" || operand == "bf16")
    types.insert(types.end(), {"bf16", "f16"});
  if (operand == "tf32" || (!isGpu && operand != "f64"))
    types.emplace_back("f32");
  return types;
}

double DeviceModel::getUsPerFlop(const std::string &type) const {
  for (const std::string &other : getStandIns(type))
    if (auto found = usPerFlop.find(other); found != usPerFlop.end())
      return found->second;
  return 0;
}

void DeviceModel::fitMatmuls(const std::vector<CostRecord> &records) {
  std::map<std::string, std::vector<MatmulModel::Sample>> samples;
  for (const auto &[type, rate] : usPerFlop)
    samples[type];
  for (const CostRecord &record : records)
    if (const std::optional<MatmulShape> &shape = record.key.matmul) {
      samples[shape->type].push_back({*shape, record.timing.medianUs});
      if (record.key.id == shape->getKey())
        imported[*shape] = record;
    }

  for (auto &[type, own] : samples) {
    MatmulModel::Prior prior{(isGpu ? 2.5 : 1) * launchUs, getUsPerFlop(type),
                             usPerByte};
    bool lacksCeilings = prior.usPerFlop == 0 || prior.usPerByte == 0;
    if (lacksCeilings && own.empty())
      continue;
    if (lacksCeilings) {
      const auto &[shape, timeUs] = *std::ranges::max_element(
          own, {}, [](const MatmulModel::Sample &sample) {
            return sample.shape.getFlops();
          });
      prior = {prior.overheadUs, timeUs / shape.getFlops(),
               timeUs / shape.getBytes() / 2};
    }
    matmuls.try_emplace(type, std::move(own), prior);
  }
}

/// Whether the record says anything of kernels other than its own.
static bool isRepresentative(const CostRecord &record) {
  return record.timing.medianUs > 0 && record.key.kind != KernelKind::Ceiling &&
         !record.key.isGenerated && !record.isRefused;
}

DeviceModel::DeviceModel(Ceilings limits,
                         const std::vector<CostRecord> &records, bool isGpu)
    : ceilings(std::move(limits)), isGpu(isGpu),
      launchUs(ceilings.launchUs.value_or(isGpu ? 1.2 : 0.1)) {
  bool isPeak = ceilings.isDatasheet;
  if (ceilings.copy.timeUs > 0) {
    usPerByte = ceilings.copy.getTimeUs(1) / (isPeak ? kBandwidthShare : 1);
    ceilingBasis = isPeak ? "the datasheet's figures" : "the measured ceilings";
  }
  for (const auto &[type, rate] : ceilings.matmuls)
    usPerFlop[type] = rate.getTimeUs(1) / (isPeak ? kArithmeticShare : 1);

  std::vector<CostRecord> usable;
  std::ranges::copy_if(records, std::back_inserter(usable), isRepresentative);
  for (const CostRecord &record : usable)
    if (!record.key.matmul)
      kernels[record.key.kind].push_back(record);
  inferCeilings(usable);
  fitMatmuls(usable);
}

std::optional<Estimate>
DeviceModel::estimateMatmul(const MatmulShape &shape) const {
  std::vector<std::string> types = getStandIns(shape.type);
  // Another type's kernels say more than this one's ceiling only if they run
  // about as fast.
  auto isAsFast = [&](const std::string &type) {
    return getUsPerFlop(type) <= 1.5 * getUsPerFlop(shape.type) ||
           getUsPerFlop(shape.type) == 0;
  };
  for (const std::string &type : types) {
    MatmulShape other{type, shape.batch, shape.m, shape.n, shape.k};
    if (auto exact = imported.find(other);
        exact != imported.end() && isAsFast(type))
      // A trace's matmul ran in PyTorch's layout, which may not be this one's.
      return Estimate{exact->second.timing.medianUs,
                      type == shape.type && exact->second.settings == "table"
                          ? CostSource::Measured
                          : CostSource::Interpolated,
                      "the " + exact->second.settings + "'s " + type +
                          " matmul of this shape",
                      {exact->second.key.id}};
    auto model = matmuls.find(type);
    if (model == matmuls.end() || model->second.getSamples().empty() ||
        !isAsFast(type))
      continue;
    const std::vector<MatmulModel::Sample> &samples =
        model->second.getSamples();
    double most = 0;
    for (const MatmulModel::Sample &sample : samples)
      most = std::max(most, sample.shape.getFlops());
    // Short kernels alone say nothing of the peak.
    if (shape.getFlops() > 16 * most && getUsPerFlop(type) == 0)
      return std::nullopt;
    return Estimate{model->second.predict(other),
                    CostSource::Interpolated,
                    std::to_string(samples.size()) + " " + type + " matmuls" +
                        (shape.getFlops() > most ? ", all smaller" : ""),
                    {},
                    type};
  }
  for (const std::string &type : types)
    if (auto model = matmuls.find(type); model != matmuls.end())
      return Estimate{model->second.predict(shape), CostSource::Modelled,
                      ceilingBasis};
  return std::nullopt;
}

double DeviceModel::getPlainUs(const KernelKey &key,
                               const std::string &computeType) const {
  double timeUs = usPerByte * static_cast<double>(key.bytes);
  if (getInfo(key.kind).model == KernelModel::Roofline) {
    double rate =
        getUsPerFlop(computeType.empty() ? key.operandType : computeType);
    if (rate > 0 && timeUs > 0)
      timeUs = std::max(timeUs, rate * static_cast<double>(key.flops));
    else
      timeUs = 0;
  }
  bool onlyLaunches = usPerByte > 0 && key.bytes == 0;
  return timeUs > 0 || onlyLaunches ? launchUs + timeUs : 0;
}

std::optional<Estimate> DeviceModel::estimate(const KernelKey &key) const {
  if (key.isGenerated)
    return std::nullopt;
  std::string computeType = getComputeType(key);
  if (std::optional<MatmulShape> shape = key.matmul) {
    if (!computeType.empty())
      shape->type = computeType;
    return estimateMatmul(*shape);
  }

  double plainUs = getPlainUs(key, computeType);
  auto getDoublings = [](int64_t a, int64_t b) {
    return std::log2((static_cast<double>(a) + 1) /
                     (static_cast<double>(b) + 1));
  };
  // Each neighbour says by how much the ceilings are missed at about this size.
  constexpr double kReach = 4, kOtherFamily = 1.5;
  double weights = 0, sum = 0;
  std::vector<std::string> neighbours;
  if (auto alike = kernels.find(key.kind); alike != kernels.end())
    for (const CostRecord &other : alike->second) {
      double larger = getDoublings(key.bytes, other.key.bytes),
             denser = getDoublings(key.flops, other.key.flops);
      double distance =
          std::hypot(larger, (denser - larger) / 2,
                     other.key.fusedOps == key.fusedOps ? 0 : kOtherFamily);
      if (distance > kReach)
        continue;
      double otherUs = getPlainUs(other.key, other.computeType),
             weight = 1 / std::pow(distance + 0.1, 3);
      sum += weight * (std::log2(other.timing.medianUs) +
                       (plainUs > 0 && otherUs > 0
                            ? std::log2(plainUs / otherUs)
                            : std::max(larger, (larger + denser) / 2)));
      weights += weight;
      neighbours.push_back(other.key.id);
    }
  if (!neighbours.empty())
    return Estimate{std::exp2(sum / weights), CostSource::Interpolated,
                    std::to_string(neighbours.size()) +
                        " kernels of its kind and about its size",
                    neighbours};
  if (plainUs == 0 || getInfo(key.kind).model == KernelModel::None)
    return std::nullopt;
  return Estimate{plainUs, CostSource::Modelled, ceilingBasis};
}

std::optional<Estimate> DeviceModel::estimateCopy(Transfer transfer,
                                                  int64_t bytes) const {
  if (transfer == Transfer::OnDevice) {
    if (usPerByte == 0)
      return std::nullopt;
    return Estimate{launchUs + 2 * static_cast<double>(bytes) * usPerByte,
                    CostSource::Modelled, ceilingBasis};
  }
  const auto &curve = ceilings.transfers[transfer == Transfer::ToHost];
  if (curve.empty())
    return std::nullopt;
  CostSource source = CostSource::Modelled;
  if (!ceilings.isDatasheet)
    source =
        curve.contains(bytes) ? CostSource::Measured : CostSource::Interpolated;
  return Estimate{interpolate(curve, bytes), source, ceilingBasis};
}

} // namespace mlir::prof
