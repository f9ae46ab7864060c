// A description as JSON. docs/devices.md has the format.

#include "prof/Cost/DeviceDescription.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"

#include <algorithm>

namespace mlir::prof {

using nlohmann::json;
using nlohmann::ordered_json;

static constexpr const char *kFormatName = "prof-device";

/// A field that is ignored could be a misspelling of one that matters.
static void checkFields(const json &object, const std::string &what,
                        std::span<const std::string_view> known) {
  if (!object.is_object())
    throw Error(what + " must be an object");
  for (const auto &[name, value] : object.items())
    if (std::ranges::count(known, name) == 0)
      throw Error((what + " has the unknown field '").append(name) + "'");
}

static const json &getField(const json &object, const std::string &name) {
  if (!object.contains(name))
    throw Error("the field '" + name + "' is missing");
  return object[name];
}

static double getNumber(const json &object, const std::string &name,
                        double least, double most,
                        std::optional<double> otherwise = std::nullopt) {
  if (otherwise && !object.contains(name))
    return *otherwise;
  const json &value = getField(object, name);
  if (!value.is_number() || value < least || value > most)
    throw Error("'" + name + "' is " + formatJsonLine(value).substr(0, 40) +
                ", and must be a number from " + json(least).dump() + " to " +
                json(most).dump());
  return value;
}

static std::string
getText(const json &object, const std::string &name,
        std::initializer_list<std::string_view> choices = {}) {
  const json &value = getField(object, name);
  if (!value.is_string() || value.get_ref<const std::string &>().empty())
    throw Error("'" + name + "' must be text");
  if (!std::empty(choices) &&
      std::ranges::count(choices, value.get<std::string>()) == 0)
    throw Error("'" + name + "' must be " + std::string(choices.begin()[0]) +
                " or " + std::string(choices.begin()[1]));
  return value;
}

static DeviceFigures readFigures(const json &file) {
  auto getWhole = [&](const char *name, double least, double most,
                      std::optional<double> otherwise) {
    return std::llround(getNumber(file, name, least, most, otherwise));
  };
  DeviceFigures figures{
      .isGpu = getText(file, "kind") != "cpu",
      .isDatasheet =
          getText(file, "rates", {"datasheet", "measured"}) == "datasheet",
      .computeCapability =
          static_cast<int>(getWhole("compute_capability", 0, 1000, 0)),
      .multiprocessors =
          static_cast<int>(getWhole("multiprocessors", 1, 1e6, {})),
      .memoryBytes = getWhole("memory_bytes", 1 << 20, 1e15, 0),
      .cacheBytes = getWhole("cache_bytes", 1 << 10, 1e12, 0),
      .memoryGBPerS = getNumber(file, "memory_gb_per_s", 0.01, 1e6),
      .hostGBPerS = getNumber(file, "host_gb_per_s", 0.01, 1e6, 0),
      .powerShare = getNumber(file, "power_share", 0.01, 2, 1),
      .launchUs = getNumber(file, "launch_us", 0, 1e4, 1.2)};
  auto readByType = [&](const std::string &name, double least, double most) {
    const json &numbers = getField(file, name);
    checkFields(numbers, "'" + name + "'",
                std::to_array<std::string_view>(
                    {"f64", "f32", "tf32", "f16", "bf16", "f8E4M3FN", "i8"}));
    std::map<std::string, double> byType;
    for (const auto &[type, number] : numbers.items())
      byType[type] = getNumber(numbers, type, least, most);
    return byType;
  };
  figures.teraflops.merge(readByType("tflop_per_s", 1e-5, 1e6));
  if (file.contains("sustained_share"))
    figures.sustainedShares = readByType("sustained_share", 0.01, 1);
  return figures;
}

/// `features` has the physical model's position of each of the file's.
static ObliviousTree readTree(const json &parts,
                              const std::vector<uint8_t> &features) {
  const json &asked = parts.at(0), &thresholds = parts.at(1),
             &leaves = parts.at(2);
  if (asked.size() > ObliviousTree::kMaxDepth ||
      thresholds.size() != asked.size() ||
      leaves.size() != size_t{1} << asked.size())
    throw Error("a tree's parts do not fit together");
  ObliviousTree tree;
  for (size_t level = 0; level < asked.size(); ++level) {
    auto feature = getInteger<size_t>(asked.at(level));
    if (feature >= features.size())
      throw Error("a tree asks for a feature that is not listed");
    tree.splits.push_back({features[feature], thresholds.at(level)});
  }
  readJson(leaves, tree.leaves);
  return tree;
}

static FittedModel readModel(const ModelName &name, const json &fields,
                             bool isGpu) {
  FittedModel model{PhysicalModel::find(name.physical)};
  if (!model.physical || model.physical->dependsOnType == name.type.empty())
    throw Error("this release has no such model");
  const PhysicalModel &physical = *model.physical;
  checkFields(fields, "it",
              std::to_array<std::string_view>(
                  {"fitted_on", "rows", "error", "low_ratio", "high_ratio",
                   "constants", "features", "trees"}));
  model.fittedOn = getText(fields, "fitted_on");
  model.rows = std::llround(getNumber(fields, "rows", 0, 1e12));
  model.error = getNumber(fields, "error", 0, 1e6, 0);
  model.lowRatio = getNumber(fields, "low_ratio", 1e-6, 1);
  model.highRatio = getNumber(fields, "high_ratio", 1, 1e6);

  const json &constants = getField(fields, "constants");
  std::vector<std::string_view> names;
  model.constants = physical.getAssumedConstants(isGpu);
  for (double &value : model.constants) {
    names.push_back(physical.constants[names.size()].name);
    value = getNumber(constants, std::string(names.back()), 1e-9, 1e12, value);
  }
  checkFields(constants, "'constants'", names);

  model.least.fill(-INFINITY);
  model.greatest.fill(INFINITY);
  std::vector<uint8_t> features;
  for (const json &feature : fields.value("features", json::array())) {
    auto found =
        std::ranges::find(physical.features, feature.at(0).get<std::string>());
    if (found == physical.features.end())
      throw Error("this release has no feature " +
                  formatJsonLine(feature.at(0)));
    features.push_back(found - physical.features.begin());
    model.least[features.back()] = feature.at(1);
    model.greatest[features.back()] = feature.at(2);
  }
  for (const json &tree : fields.value("trees", json::array()))
    model.trees.push_back(readTree(tree, features));
  return model;
}

DeviceDescription DeviceDescription::parse(std::string_view text,
                                           const std::string &path) {
  std::string place = "the device description '" + path + "'";
  try {
    checkNesting(text);
    json file = json::parse(text);
    if (!file.is_object() || file.value("format", json()) != kFormatName)
      throw Error(std::string("its 'format' is not \"") + kFormatName + "\"");
    if (getNumber(file, "version", 1, 1e9) > kFormatVersion)
      throw Error("it is of version " + file["version"].dump() +
                  ", and this release reads " + std::to_string(kFormatVersion) +
                  "; upgrade prof");
    checkFields(
        file, "it",
        std::to_array<std::string_view>(
            {"format", "version", "name", "model", "kind", "compute_capability",
             "multiprocessors", "memory_bytes", "cache_bytes", "rates",
             "memory_gb_per_s", "host_gb_per_s", "tflop_per_s", "power_share",
             "sustained_share", "launch_us", "borrows_from", "models"}));
    DeviceDescription description;
    description.name = getText(file, "name");
    description.model =
        file.contains("model") ? getText(file, "model") : description.name;
    description.kind = getText(file, "kind");
    description.figures = readFigures(file);
    description.borrowsFrom =
        file.value("borrows_from", std::vector<std::string>());
    if (file.contains("models"))
      for (const auto &[own, fields] : file["models"].items()) {
        place = ("the model '" + own).append("' in '").append(path) + "'";
        ModelName name = ModelName::parse(own);
        description.models[name] =
            readModel(name, fields, description.figures.isGpu);
      }
    return description;
  } catch (const std::exception &error) {
    throw Error(place + " is not valid: " + error.what());
  }
}

static ordered_json writeModel(const FittedModel &model) {
  ordered_json constants, features, trees = ordered_json::array();
  for (size_t i = 0; i < model.constants.size(); ++i)
    constants[std::string(model.physical->constants[i].name)] =
        roundToDigits(model.constants[i], 5);
  features = ordered_json::array();
  for (size_t i = 0; i < model.physical->features.size(); ++i)
    features.push_back({model.physical->features[i],
                        roundToDigits(std::max(model.least[i], -1e9F), 4),
                        roundToDigits(std::min(model.greatest[i], 1e9F), 4)});
  for (const ObliviousTree &tree : model.trees) {
    std::vector<int> asked;
    std::vector<double> thresholds;
    for (const ObliviousTree::Split &split : tree.splits) {
      asked.push_back(split.feature);
      thresholds.push_back(roundToDigits(split.threshold, 4));
    }
    trees.push_back({asked, thresholds, tree.leaves});
  }
  return {{"fitted_on", model.fittedOn},
          {"rows", model.rows},
          {"error", roundToDigits(model.error, 3)},
          {"low_ratio", roundToDigits(model.lowRatio, 4)},
          {"high_ratio", roundToDigits(model.highRatio, 4)},
          {"constants", constants},
          {"features", features},
          {"trees", trees}};
}

/// Indents as usual, but gives each element of an array one line. A number to a
/// line would triple the file.
static void print(const ordered_json &value, const std::string &indent,
                  std::string &text) {
  if (!value.is_structured() || value.empty()) {
    text += formatJsonLine(value);
    return;
  }
  const char *separator = value.is_object() ? "{\n" : "[\n";
  for (const auto &[name, element] : value.items()) {
    text += std::exchange(separator, ",\n") + indent + " ";
    if (value.is_array()) {
      text += formatJsonLine(element);
      continue;
    }
    text += formatJsonLine(json(name)) + ": ";
    print(element, indent + " ", text);
  }
  text += "\n" + indent + (value.is_object() ? "}" : "]");
}

std::string DeviceDescription::format() const {
  ordered_json file{{"format", kFormatName},
                    {"version", kFormatVersion},
                    {"name", name},
                    {"model", model},
                    {"kind", kind}};
  auto setIfKnown = [&](const char *field, auto value) {
    if (value > 0)
      file[field] = value;
  };
  setIfKnown("compute_capability", figures.computeCapability);
  file["multiprocessors"] = figures.multiprocessors;
  setIfKnown("memory_bytes", figures.memoryBytes);
  setIfKnown("cache_bytes", figures.cacheBytes);
  file["rates"] = figures.isDatasheet ? "datasheet" : "measured";
  file["memory_gb_per_s"] = roundToDigits(figures.memoryGBPerS, 5);
  setIfKnown("host_gb_per_s", roundToDigits(figures.hostGBPerS, 5));
  file["tflop_per_s"] = ordered_json::object();
  for (const auto &[type, rate] : figures.teraflops)
    file["tflop_per_s"][type] = roundToDigits(rate, 5);
  if (figures.powerShare != 1)
    file["power_share"] = figures.powerShare;
  if (!figures.sustainedShares.empty())
    file["sustained_share"] = figures.sustainedShares;
  file["launch_us"] = figures.launchUs;
  file["borrows_from"] = borrowsFrom;
  file["models"] = ordered_json::object();
  for (const auto &[own, fitted] : models)
    file["models"][own.format()] = writeModel(fitted);
  std::string text;
  print(file, "", text);
  return text + "\n";
}

} // namespace mlir::prof
