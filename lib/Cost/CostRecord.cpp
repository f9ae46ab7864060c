#include "Serialization.h"
#include "prof/Support/Error.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"

using nlohmann::json;
using nlohmann::ordered_json;

namespace mlir::prof {

static double keepFiveDigits(double value) { return roundToDigits(value, 5); }

void CostRecord::setTiming(const worker::Timing &timing) {
  timeUs = keepFiveDigits(timing.medianUs);
  spread = keepFiveDigits(timing.spread);
  samples = timing.samples;
  noisy = timing.noisy;
  timer = timing.timer;
  busyUs = keepFiveDigits(timing.busyUs);
  launchUs = keepFiveDigits(timing.launchUs);
  throttled = timing.throttled;
  kernelNames = timing.kernelNames;
}

worker::Timing CostRecord::getTiming() const {
  return {timeUs, spread,   samples,   noisy,      timer,
          busyUs, launchUs, throttled, kernelNames};
}

json CostRecord::getLabel() const {
  return {{"kernel", kernel},
          {"settings", settings},
          {"summary", summary},
          {"fraction", fraction},
          {"compute_type", computeType},
          {"flops", flops},
          {"bytes", bytes},
          {"product", matmul},
          {"refresh", replacesStored}};
}

ordered_json writeRecord(const CostRecord &record) {
  ordered_json line{{"kernel", record.kernel},
                    {"settings", record.settings},
                    {"summary", record.summary},
                    {"time_us", record.timeUs},
                    {"spread", record.spread},
                    {"samples", record.samples},
                    {"noisy", record.noisy},
                    {"fraction", record.fraction},
                    {"compute_type", record.computeType},
                    {"flops", record.flops},
                    {"bytes", record.bytes}};
  if (!record.matmul.empty())
    line["product"] = record.matmul;
  if (record.timer != "host")
    line.update({{"timer", record.timer},
                 {"busy_us", record.busyUs},
                 {"launch_us", record.launchUs},
                 {"throttled", record.throttled},
                 {"kernel_names", record.kernelNames}});
  return line;
}

CostRecord readRecord(const json &line) {
  CostRecord record{line.at("kernel"),
                    line.at("settings"),
                    line.at("summary"),
                    line.at("time_us"),
                    line.at("spread"),
                    getInteger<int>(line.at("samples")),
                    line.at("noisy"),
                    line.at("fraction"),
                    line.at("compute_type"),
                    getInteger<int64_t>(line.at("flops")),
                    getInteger<int64_t>(line.at("bytes")),
                    line.value("timer", "host"),
                    line.value("busy_us", 0.0),
                    line.value("launch_us", 0.0),
                    line.value("throttled", false),
                    line.value("kernel_names", std::vector<std::string>()),
                    line.value("product", "")};
  if (record.kernel.empty() || record.timeUs < 0 || record.spread < 0 ||
      record.samples < 1 || record.fraction <= 0 || record.fraction > 1 ||
      record.busyUs < 0 || record.launchUs < 0)
    throw Error("a value is out of range");
  return record;
}

} // namespace mlir::prof
