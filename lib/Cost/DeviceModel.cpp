#include "prof/Cost/DeviceModel.h"

#include "prof/Support/Statistics.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof {

using Estimate = DeviceModel::Estimate;
using Kind = Estimate::Kind;

/// The shares of their datasheets' peaks that an H100 and an H200 reach.
static constexpr double kArithmeticShare = 0.75, kBandwidthShare = 0.88;

/// Such as "fusion(addf,reduce)".
static std::string getFamily(const CostRecord &record) {
  return record.summary.substr(0, record.summary.find(' '));
}

/// Kernels of one class are about as far from the ceilings as each other.
static std::string getClass(const CostRecord &record) {
  std::string family = getFamily(record);
  for (const char *part : {"sort", "scatter", "scan", "reduce", "gather"})
    if (family.find(part) != std::string::npos)
      return part;
  return family.substr(0, family.find('('));
}

static double divide(double timeUs, int64_t work) {
  return work > 0 ? timeUs / static_cast<double>(work) : 0;
}

void DeviceModel::addCeiling(const CostRecord &record) {
  std::string name =
      record.kernel.substr(std::string_view(kCeilingPrefix).size());
  bool isPeak = record.settings == "datasheet";
  if (name == "copy") {
    usPerByte =
        divide(record.timeUs, record.bytes) / (isPeak ? kBandwidthShare : 1);
    ceilingBasis = isPeak ? "the datasheet's figures" : "the measured ceilings";
  } else if (name == "launch") {
    launchUs = record.timeUs;
  } else if (name == "memory") {
    memoryBytes = record.bytes;
  } else if (name.starts_with("gemm:") && record.flops > 0) {
    usPerFlop[name.substr(5)] =
        divide(record.timeUs, record.flops) / (isPeak ? kArithmeticShare : 1);
  } else if (name.starts_with("to-") && record.bytes > 0) {
    transfers[name.starts_with("to-host")][record.bytes] = record.timeUs;
  }
}

/// The best rates of kernels long enough to show them stand in for ceilings.
void DeviceModel::inferCeilings(const std::vector<CostRecord> &records) {
  constexpr double kLongEnoughUs = 20;
  std::map<std::string, double> best;
  for (const CostRecord &record : records) {
    if (record.kernel.starts_with(kCeilingPrefix) ||
        record.timeUs < kLongEnoughUs)
      continue;
    auto improve = [&](const std::string &name, int64_t work) {
      if (double rate = divide(record.timeUs, work); rate > 0)
        best[name] = std::min(best.try_emplace(name, rate).first->second, rate);
    };
    improve("", record.bytes);
    if (std::optional<MatmulShape> shape = MatmulShape::fromKey(record.matmul))
      improve(shape->getOperandType(), record.flops);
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
    if (std::optional<MatmulShape> shape = MatmulShape::fromKey(record.matmul);
        shape && record.timeUs > 0) {
      samples[shape->type].push_back({*shape, record.timeUs});
      if (record.kernel == record.matmul)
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

DeviceModel::DeviceModel(const std::vector<CostRecord> &records, bool isGpu)
    : isGpu(isGpu), launchUs(isGpu ? 1.2 : 0.1) {
  for (const CostRecord &record : records)
    if (record.timeUs > 0 && record.kernel.starts_with(kCeilingPrefix))
      addCeiling(record);
    else if (record.timeUs > 0 && record.matmul.empty())
      kernels[getClass(record)].push_back(record);
  inferCeilings(records);
  fitMatmuls(records);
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
      return Estimate{exact->second.timeUs,
                      type == shape.type && exact->second.settings == "table"
                          ? Kind::Measured
                          : Kind::Interpolated,
                      "the " + exact->second.settings + "'s " + type +
                          " matmul of this shape",
                      {exact->second.kernel}};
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
                    Kind::Interpolated,
                    std::to_string(samples.size()) + " " + type + " matmuls" +
                        (shape.getFlops() > most ? ", all smaller" : ""),
                    {},
                    type};
  }
  for (const std::string &type : types)
    if (auto model = matmuls.find(type); model != matmuls.end())
      return Estimate{model->second.predict(shape), Kind::Modelled,
                      ceilingBasis};
  return std::nullopt;
}

double DeviceModel::getPlainUs(const CostRecord &kernel) const {
  double timeUs = usPerByte * static_cast<double>(kernel.bytes);
  if (std::string name = getClass(kernel);
      name == "conv" || name == "attention" || name == "contract") {
    // The first operand's type ends the summary's second word.
    std::string operand = kernel.summary.substr(0, kernel.summary.find(','));
    double rate =
        getUsPerFlop(kernel.computeType.empty()
                         ? operand.substr(operand.find_last_of("x ") + 1)
                         : kernel.computeType);
    timeUs = rate > 0 && timeUs > 0
                 ? std::max(timeUs, rate * static_cast<double>(kernel.flops))
                 : 0;
  }
  return timeUs > 0 || (usPerByte > 0 && kernel.bytes == 0) ? launchUs + timeUs
                                                            : 0;
}

std::optional<Estimate> DeviceModel::estimate(const CostRecord &kernel) const {
  if (std::optional<MatmulShape> shape = MatmulShape::fromKey(kernel.matmul))
    return estimateMatmul(*shape);
  double plainUs = getPlainUs(kernel);
  auto getDoublings = [](int64_t a, int64_t b) {
    return std::log2((static_cast<double>(a) + 1) /
                     (static_cast<double>(b) + 1));
  };
  // Each neighbour says by how much the ceilings are missed at about this size.
  constexpr double kReach = 4, kOtherFamily = 1.5;
  double weights = 0, sum = 0;
  std::vector<std::string> neighbours;
  if (auto alike = kernels.find(getClass(kernel)); alike != kernels.end())
    for (const CostRecord &other : alike->second) {
      double larger = getDoublings(kernel.bytes, other.bytes),
             denser = getDoublings(kernel.flops, other.flops);
      double distance =
          std::hypot(larger, (denser - larger) / 2,
                     getFamily(other) == getFamily(kernel) ? 0 : kOtherFamily);
      if (distance > kReach)
        continue;
      double otherUs = getPlainUs(other),
             weight = 1 / std::pow(distance + 0.1, 3);
      sum += weight * (std::log2(other.timeUs) +
                       (plainUs > 0 && otherUs > 0
                            ? std::log2(plainUs / otherUs)
                            : std::max(larger, (larger + denser) / 2)));
      weights += weight;
      neighbours.push_back(other.kernel);
    }
  if (!neighbours.empty())
    return Estimate{std::exp2(sum / weights), Kind::Interpolated,
                    std::to_string(neighbours.size()) +
                        " kernels of its kind and about its size",
                    neighbours};
  // A scalar loop can be any number of times slower than its traffic.
  if (plainUs == 0 || getClass(kernel) == "loop_nest")
    return std::nullopt;
  return Estimate{plainUs, Kind::Modelled, ceilingBasis};
}

std::optional<Estimate>
DeviceModel::estimateCopy(worker::CopyCall::Direction direction,
                          int64_t bytes) const {
  auto size = static_cast<double>(bytes);
  if (direction == worker::CopyCall::Direction::OnDevice)
    return usPerByte > 0
               ? std::optional(Estimate{launchUs + 2 * size * usPerByte,
                                        Kind::Modelled, ceilingBasis})
               : std::nullopt;
  const auto &curve =
      transfers[direction == worker::CopyCall::Direction::ToHost];
  if (curve.empty())
    return std::nullopt;
  bool isPeak = ceilingBasis.find("datasheet") != std::string::npos;
  return Estimate{interpolate(curve, bytes),
                  isPeak                  ? Kind::Modelled
                  : curve.contains(bytes) ? Kind::Measured
                                          : Kind::Interpolated,
                  ceilingBasis};
}

} // namespace mlir::prof
