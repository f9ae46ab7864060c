#include "prof/Cost/RuntimeDescription.h"
#include "prof/Support/BuiltInFile.h"

#include <array>
#include <nlohmann/json.hpp>

namespace mlir::prof {

static constexpr std::array kBuiltIn{
#include "BuiltInRuntimes.inc"
};

static RuntimeDescription parse(std::string_view text) {
  nlohmann::json file = nlohmann::json::parse(text);
  auto get = [&](const char *name) { return file.at(name).at("value"); };
  return {get("gap_us"),
          get("contention"),
          get("most_contention"),
          get("combined_bytes"),
          get("combined_count"),
          get("matmul_workspace_bytes"),
          get("most_workspace_bytes"),
          get("communicator_bytes"),
          get("headroom"),
          get("measured_error")};
}

const RuntimeDescription &RuntimeDescription::getOwn() {
  static const RuntimeDescription kOwn = parse(kBuiltIn[0].text);
  return kOwn;
}

const PyTorchDescription &PyTorchDescription::get() {
  static const PyTorchDescription kOwn = [] {
    nlohmann::json file = nlohmann::json::parse(kBuiltIn[1].text);
    auto get = [&](const char *name) { return file.at(name).at("value"); };
    PyTorchDescription own{{},
                           get("host_spread"),
                           get("host_gb_per_s").get<double>() * 1e3,
                           get("gap_us"),
                           get("cold_matmul_us"),
                           get("block_bytes"),
                           get("matmul_workspace_bytes"),
                           get("range_share"),
                           get("accumulation_share"),
                           get("fault_share"),
                           get("most_fault_share")};
    for (const auto &[what, cost] : file.at("host_us").items())
      own.hostUs[what] = cost.at("value");
    return own;
  }();
  return kOwn;
}

double PyTorchDescription::getHostUs(std::string_view what) const {
  auto found = hostUs.find(what);
  return found == hostUs.end() ? 0 : found->second;
}

double getMegatronLaunchUs() {
  return nlohmann::json::parse(kBuiltIn[2].text).at("launch_us").at("value");
}

} // namespace mlir::prof
