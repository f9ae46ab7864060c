#include "prof/Cost/Ceilings.h"
#include "prof/Cost/RateTypes.h"

#include <algorithm>

namespace mlir::prof {

static constexpr std::string_view kCopy = "copy", kLaunch = "launch",
                                  kMemory = "memory",
                                  kMatmul = "gemm:", kToDevice = "to-device:",
                                  kToHost = "to-host:", kGaps = "gaps";

double Ceilings::Rate::getTimeUs(int64_t work) const {
  if (amount <= 0)
    return 0;
  return timeUs * static_cast<double>(work) / static_cast<double>(amount);
}

static CostRecord makeRecord(std::string_view prefix, const std::string &detail,
                             int64_t flops, int64_t bytes) {
  std::string name = std::string(prefix) + detail;
  return {.key = {.id = Ceilings::kPrefix + name,
                  .kind = KernelKind::Ceiling,
                  .flops = flops,
                  .bytes = bytes},
          .settings = "ceiling",
          .summary = name};
}

CostRecord Ceilings::makeCopyRecord(Transfer transfer, int64_t bytes) {
  if (transfer == Transfer::OnDevice)
    return makeRecord(kCopy, "", 0, 2 * bytes);
  return makeRecord(transfer == Transfer::ToHost ? kToHost : kToDevice,
                    std::to_string(bytes), 0, bytes);
}

CostRecord Ceilings::makeMatmulRecord(const std::string &type, int64_t flops) {
  return makeRecord(kMatmul, type, flops, 0);
}

CostRecord Ceilings::makeLaunchRecord() {
  return makeRecord(kLaunch, "", 0, 0);
}

CostRecord Ceilings::makeGapsRecord() { return makeRecord(kGaps, "", 0, 0); }

CostRecord Ceilings::makeMemoryRecord(int64_t bytes) {
  CostRecord record = makeRecord(kMemory, "", 0, bytes);
  record.timing = {.medianUs = 1, .samples = 1};
  return record;
}

Ceilings Ceilings::read(const std::vector<CostRecord> &records) {
  Ceilings ceilings;
  for (const CostRecord &record : records) {
    const KernelKey &key = record.key;
    double timeUs = record.timing.medianUs;
    if (!key.id.starts_with(kPrefix) || timeUs <= 0)
      continue;
    ceilings.ids.push_back(key.id);
    std::string name = key.id.substr(std::string_view(kPrefix).size());
    if (name == kCopy)
      ceilings.copy = {key.bytes, timeUs};
    else if (name == kLaunch)
      ceilings.launchUs = timeUs;
    else if (name == kGaps)
      ceilings.gapUs = std::max(timeUs - record.timing.busyUs, 0.0) / kGapCount;
    else if (name == kMemory)
      ceilings.memoryBytes = key.bytes;
    else if (name.starts_with(kMatmul) && name != kMatmul && key.flops > 0)
      ceilings.matmuls[name.substr(kMatmul.size())] = {key.flops, timeUs};
    else if (name.starts_with(kToDevice) && key.bytes > 0)
      ceilings.transfers[0][key.bytes] = timeUs;
    else if (name.starts_with(kToHost) && key.bytes > 0)
      ceilings.transfers[1][key.bytes] = timeUs;
  }
  return ceilings;
}

double Ceilings::getRooflineUs(const KernelKey &key,
                               const std::string &computeType) const {
  double memoryUs = copy.getTimeUs(key.bytes);
  if (getInfo(key.kind).model != KernelModel::Roofline || memoryUs == 0)
    return memoryUs;
  std::string type = computeType.empty() ? key.operandType : computeType;
  auto rate = matmuls.find(getRateType(type));
  double arithmeticUs =
      rate == matmuls.end() ? 0 : rate->second.getTimeUs(key.flops);
  return arithmeticUs == 0 ? 0 : std::max(memoryUs, arithmeticUs);
}

} // namespace mlir::prof
