#include "prof/Support/Timing.h"

#include "prof/Support/Json.h"

namespace mlir::prof {

void to_json(nlohmann::json &json, const Timing &value) {
  json = {{"medianUs", value.medianUs},
          {"spread", value.spread},
          {"samples", value.samples},
          {"noisy", value.noisy},
          {"timer", value.timer},
          {"busyUs", value.busyUs},
          {"launchUs", value.launchUs},
          {"throttled", value.throttled},
          {"kernelNames", value.kernelNames}};
}

void from_json(const nlohmann::json &json, Timing &value) {
  readJson(json.at("medianUs"), value.medianUs);
  readJson(json.at("spread"), value.spread);
  readJson(json.at("samples"), value.samples);
  readJson(json.at("noisy"), value.noisy);
  readJson(json.at("timer"), value.timer);
  readJson(json.at("busyUs"), value.busyUs);
  readJson(json.at("launchUs"), value.launchUs);
  readJson(json.at("throttled"), value.throttled);
  readJson(json.at("kernelNames"), value.kernelNames);
}

} // namespace mlir::prof
