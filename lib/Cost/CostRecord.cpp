#include "Serialization.h"

#include "prof/Support/Error.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

using nlohmann::json;
using nlohmann::ordered_json;

CostRecord CostRecord::ofMatmul(const MatmulShape &shape,
                                const std::string &settings, double timeUs,
                                int samples) {
  return {.key = KernelKey::ofMatmul(shape),
          .settings = settings,
          .summary = shape.type +
                     " matmul, batch x m x n x k = " + shape.formatSizes(),
          .timing = {.medianUs = roundToDigits(timeUs, 6),
                     .samples = samples,
                     .timer = settings}};
}

void CostRecord::setTiming(const Timing &taken) {
  timing = taken;
  for (double *value :
       {&timing.medianUs, &timing.spread, &timing.busyUs, &timing.launchUs})
    *value = roundToDigits(*value, 5);
}

json CostRecord::getLabel() const {
  json label = writeRecord(*this);
  for (const char *field : {"time_us", "spread", "samples", "noisy"})
    label.erase(field);
  label.emplace("product", "");
  label["refresh"] = replacesStored;
  return label;
}

ordered_json writeRecord(const CostRecord &record) {
  const KernelKey &key = record.key;
  const Timing &timing = record.timing;
  ordered_json line{{"kernel", key.id},
                    {"settings", record.settings},
                    {"summary", record.summary},
                    {"time_us", timing.medianUs},
                    {"spread", timing.spread},
                    {"samples", timing.samples},
                    {"noisy", timing.noisy},
                    {"fraction", record.fraction},
                    {"compute_type", record.computeType},
                    {"flops", key.flops},
                    {"bytes", key.bytes},
                    {"kind", getInfo(key.kind).name}};
  if (!key.fusedOps.empty())
    line["fused_ops"] = key.fusedOps;
  if (!key.operandType.empty())
    line["operand_type"] = key.operandType;
  if (key.matmul)
    line["product"] = key.matmul->getKey();
  if (key.shape.isKnown())
    line["shape"] = writeShape(key.shape);
  if (key.isGenerated)
    line["generated"] = true;
  if (record.isRefused)
    line["refused"] = true;
  if (timing.timer != "host" || timing.launchUs > 0)
    line.update({{"timer", timing.timer},
                 {"busy_us", timing.busyUs},
                 {"launch_us", timing.launchUs},
                 {"throttled", timing.throttled},
                 {"kernel_names", timing.kernelNames}});
  return line;
}

static void checkRanges(const CostRecord &record) {
  const Timing &timing = record.timing;
  if (record.key.id.empty() || timing.medianUs < 0 || timing.spread < 0 ||
      timing.samples < 1 || record.fraction <= 0 || record.fraction > 1 ||
      timing.busyUs < 0 || timing.launchUs < 0)
    throw Error("a value is out of range");
}

static CostRecord readLabel(const json &label) {
  CostRecord record{
      .key = {.id = label.at("kernel"),
              .kind = findKernelKind(label.value("kind", "")),
              .isGenerated = label.value("generated", false),
              .fusedOps = label.value("fused_ops", std::vector<std::string>()),
              .operandType = label.value("operand_type", ""),
              .matmul = MatmulShape::fromKey(label.value("product", "")),
              .flops = getInteger<int64_t>(label.at("flops")),
              .bytes = getInteger<int64_t>(label.at("bytes")),
              .shape = readShape(label.value("shape", json::object()))},
      .settings = label.at("settings"),
      .summary = label.at("summary"),
      .fraction = label.at("fraction"),
      .computeType = label.at("compute_type"),
      .isRefused = label.value("refused", false),
      .replacesStored = label.value("refresh", false)};
  if (!label.contains("kind"))
    migrateFromVersion1(record);
  return record;
}

CostRecord readRecord(const json &line) {
  CostRecord record = readLabel(line);
  record.timing = {line.at("time_us"),
                   line.at("spread"),
                   getInteger<int>(line.at("samples")),
                   line.at("noisy"),
                   line.value("timer", "host"),
                   line.value("busy_us", 0.0),
                   line.value("launch_us", 0.0),
                   line.value("throttled", false),
                   line.value("kernel_names", std::vector<std::string>())};
  checkRanges(record);
  return record;
}

std::optional<CostRecord> readResult(const json &line) {
  const json &result = line.at("result");
  if (result.at("status").get<std::string>() != "ok")
    return std::nullopt;
  CostRecord record = readLabel(line.at("label"));
  record.setTiming(result.at("timings").at(0).get<Timing>());
  checkRanges(record);
  return record;
}

} // namespace mlir::prof
