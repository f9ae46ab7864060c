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
          get("measured_error")};
}

const RuntimeDescription &RuntimeDescription::getOwn() {
  static const RuntimeDescription kOwn = parse(kBuiltIn[0].text);
  return kOwn;
}

} // namespace mlir::prof
