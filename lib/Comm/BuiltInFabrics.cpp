#include "prof/Comm/Fabric.h"
#include "prof/Support/BuiltInFile.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace mlir::prof::comm {

static constexpr std::array kBuiltIn{
#include "BuiltInClusters.inc"
};

static Fabric::Family readFamily(const nlohmann::json &host, const char *name) {
  if (!host.contains(name))
    return {};
  Fabric::Family family{host[name].at("copy_share")};
  for (const nlohmann::json &line : host[name].at("lines"))
    family.protocols.push_back({line.at("start_us"), line.at("hop_us"),
                                1e3 * line.at("gb_per_s").get<double>()});
  return family;
}

static const std::vector<Fabric> &getAll() {
  static const std::vector<Fabric> kAll = [] {
    std::vector<Fabric> all;
    for (const BuiltInFile &builtIn : kBuiltIn) {
      nlohmann::json file = nlohmann::json::parse(builtIn.text);
      const nlohmann::json &host = file.at("host");
      auto get = [&](const char *name) -> double {
        return file.at("network").at(name).at("value");
      };
      all.push_back({file.at("name"), file.at("device"),
                     file.at("ranks_per_host"), readFamily(host, "ring"),
                     readFamily(host, "all_to_all"),
                     readFamily(host, "send_recv"), readFamily(host, "nvls"),
                     1e3 * get("adapter_gb_per_s"), get("adapter_share"),
                     1e3 * get("pair_gb_per_s"), get("hop_us"),
                     get("ring_step_us"), get("peer_us")});
    }
    return all;
  }();
  return kAll;
}

static void lowerCase(std::string &text) {
  for (char &c : text)
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

const Fabric *Fabric::find(std::string name) {
  lowerCase(name);
  auto found = std::ranges::find(getAll(), name, &Fabric::name);
  return found == getAll().end() ? nullptr : &*found;
}

const Fabric *Fabric::findByDevice(std::string device) {
  lowerCase(device);
  std::ranges::replace(device, '-', ' ');
  auto has = [&](const std::string &word) {
    return (" " + device + " ").find(" " + word + " ") != std::string::npos;
  };
  // These are cards, with no switch between them.
  if (has("pcie") || has("nvl"))
    return nullptr;
  auto found = std::ranges::find_if(getAll(), has, &Fabric::device);
  return found == getAll().end() ? nullptr : &*found;
}

const Fabric &Fabric::findNearest(const std::string &device) {
  const Fabric *own = findByDevice(device);
  return own ? *own : getAll().front();
}

std::string Fabric::listBuiltIn() {
  std::string names;
  for (const BuiltInFile &each : kBuiltIn)
    names.append(names.empty() ? "" : ", ").append(each.name);
  return names;
}

} // namespace mlir::prof::comm
