// Finds descriptions by name.

#include "prof/Cost/DeviceDescription.h"
#include "prof/Support/BuiltInFile.h"
#include "prof/Support/Error.h"
#include "prof/Support/TextInput.h"

#include <algorithm>
#include <mutex>
#include <ranges>

namespace mlir::prof {

using Pointer = DeviceDescription::Pointer;

static constexpr std::array kBuiltIn{
#include "BuiltInDevices.inc"
};

/// In lower case, with a dash for each other character.
static std::string simplify(std::string name) {
  for (char &c : name) {
    bool isKept = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z');
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a')
        : isKept             ? c
                             : '-';
  }
  return name;
}

static const BuiltInFile *findBuiltIn(const std::string &name) {
  const auto *found =
      std::ranges::find(kBuiltIn, simplify(name), &BuiltInFile::name);
  return found == kBuiltIn.end() ? nullptr : found;
}

/// Each is read once, and lives as long as the process.
static Pointer load(const BuiltInFile &builtIn) {
  // Relatives borrow from each other.
  static std::recursive_mutex mutex;
  static std::map<std::string_view, Pointer> loaded;
  std::scoped_lock lock(mutex);
  if (!loaded.contains(builtIn.name)) {
    auto description = std::make_shared<DeviceDescription>(
        DeviceDescription::parse(builtIn.text, std::string(builtIn.name)));
    loaded[builtIn.name] = description;
    description->findRelatives();
  }
  return loaded[builtIn.name];
}

void DeviceDescription::findRelatives() {
  relatives.clear();
  for (const std::string &relative : borrowsFrom) {
    const BuiltInFile *builtIn = findBuiltIn(relative);
    if (!builtIn)
      throw Error("'" + name + "' borrows from '" + relative +
                  "', which is not one of " + listBuiltIn());
    relatives.push_back(load(*builtIn).get());
  }
}

const DeviceDescription &DeviceDescription::getPyTorchKernels() {
  static constexpr BuiltInFile kFile{std::array{
#include "BuiltInKernels.inc"
  }[0]};
  return *load(kFile);
}

static bool isFileName(const std::string &device) {
  return device.size() > 5 && device[device.size() - 5] == '.' &&
         simplify(device).ends_with("json");
}

bool DeviceDescription::isNamedBy(const std::string &device) {
  return isFileName(device) || findBuiltIn(device);
}

Pointer DeviceDescription::open(const std::string &device) {
  if (!isFileName(device)) {
    const BuiltInFile *builtIn = findBuiltIn(device);
    return builtIn ? load(*builtIn) : nullptr;
  }
  auto description = std::make_shared<DeviceDescription>(
      parse(readTextFile(device, /*maxBytes=*/16 << 20), device));
  description->findRelatives();
  return description;
}

static bool hasWord(const std::string &name, std::string_view word) {
  return ("-" + simplify(name) + "-").find("-" + std::string(word) + "-") !=
         std::string::npos;
}

Pointer DeviceDescription::findSameChip(const std::string &name) {
  // A variant's name is its chip's and more words, and the longest fits best.
  const BuiltInFile *found = nullptr;
  for (const BuiltInFile &each : kBuiltIn)
    if (std::ranges::all_of(std::views::split(each.name, '-'),
                            [&](auto word) {
                              return hasWord(name,
                                             std::string_view(
                                                 &*word.begin(),
                                                 std::ranges::distance(word)));
                            }) &&
        (!found || each.name.size() > found->name.size()))
      found = &each;
  return found ? load(*found) : nullptr;
}

Pointer DeviceDescription::findAlike(const std::string &name) {
  Pointer found = hasWord(name, "mig") ? nullptr : findSameChip(name);
  if (!found || found->name.find('-') != std::string::npos)
    return found;
  for (std::string_view variant : {"pcie", "nvl", "40gb", "16gb"})
    if (hasWord(name, variant))
      return nullptr;
  return found;
}

Pointer DeviceDescription::findFor(const Environment &environment) {
  Pointer found = findAlike(environment.device);
  return found && found->kind == environment.kind ? found : nullptr;
}

std::string DeviceDescription::listBuiltIn() {
  std::string names;
  for (const BuiltInFile &each : kBuiltIn) {
    if (!names.empty())
      names += &each == &kBuiltIn.back() ? " and " : ", ";
    names += each.name;
  }
  return names;
}

} // namespace mlir::prof
