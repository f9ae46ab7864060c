// Turns a what-if into a factor for each label.

#include "../Pattern.h"
#include "Changes.h"

#include "prof/Support/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace mlir::prof::trace {

std::vector<std::string> WhatIf::listRemovable() {
  std::vector<std::string> names{"syncs", "stragglers", "unexplained"};
  for (const CauseNames &cause : kCauses)
    names.emplace_back(cause.key);
  return names;
}

WhatIf::Scale WhatIf::Scale::parse(const std::string &text) {
  size_t sign = text.rfind('=');
  Scale scale{text.substr(0, sign), -1};
  const char *end = text.data() + text.size();
  constexpr double kLargest = 1e6;
  if (sign == std::string::npos || sign == 0 ||
      std::from_chars(text.data() + sign + 1, end, scale.factor).ptr != end ||
      !(scale.factor >= 0 && scale.factor <= kLargest))
    throw Error("'" + text +
                "' is not a regular expression, an equals sign and a factor "
                "from 0 to a million, such as gemm=0.5");
  return scale;
}

std::string WhatIf::formatOptions() const {
  std::string text;
  auto format = [](double number) {
    std::array<char, 32> digits{};
    return std::string(digits.begin(),
                       std::to_chars(digits.begin(), digits.end(), number).ptr);
  };
  for (const std::string &name : without)
    text += " --without " + name;
  if (networkSpeedup != 1)
    text += " --network-speedup " + format(networkSpeedup);
  for (auto [option, scales] :
       {std::pair(" --scale ", &kernelScales), {" --scale-host ", &hostScales}})
    for (const Scale &scale : *scales)
      text +=
          option + quoteForShell(scale.pattern + "=" + format(scale.factor));
  if (!device.empty())
    text += " --device " + quoteForShell(device);
  return text.empty() ? text : text.substr(1);
}

static bool isDeviceWork(const Label &label) {
  return label.cause <= Cause::Collective;
}

/// Which labels match, or are inside one that does. `counts` picks those whose
/// own names are tried.
template <typename Counts>
static std::vector<bool> findMatches(const Graph &graph, const Pattern &pattern,
                                     Counts counts) {
  std::vector<std::optional<bool>> byText(graph.texts.size());
  auto matches = [&](uint32_t text) {
    if (!byText[text])
      byText[text] = text != 0 && pattern.matchesPart(graph.texts[text]);
    return *byText[text];
  };
  std::vector<bool> found;
  found.reserve(graph.labels.size());
  for (const Label &label : graph.labels)
    found.push_back((label.parent != Label::kNone && found[label.parent]) ||
                    counts(label, matches));
  return found;
}

/// Returns how many distinct names it changed.
template <typename Takes>
static size_t multiply(const Graph &graph, const std::vector<bool> &found,
                       double factor, Changes &changes, Takes takes) {
  std::vector<bool> names(graph.texts.size());
  for (size_t i = 0; i < found.size(); ++i)
    if (const Label &label = graph.labels[i]; found[i] && takes(label)) {
      changes.factors[i] *= factor;
      names[label.name] = true;
    }
  return std::ranges::count(names, true);
}

static bool isHostTime(const Graph &graph, const Label &label) {
  // A launch's latency is inside its kernel's label.
  return label.cause >= Cause::Launch && label.cause <= Cause::Compile &&
         (label.role != Label::Role::Gap ||
          !isDeviceWork(graph.labels[label.parent]));
}

static void scaleKernels(const Graph &graph, const WhatIf::Scale &scale,
                         Changes &changes) {
  Pattern pattern(scale.pattern);
  std::string quoted = "'" + scale.pattern + "'";
  if (size_t count = multiply(graph,
                              findMatches(graph, pattern,
                                          [](const Label &label, auto matches) {
                                            return isDeviceWork(label) &&
                                                   matches(label.name);
                                          }),
                              scale.factor, changes, isDeviceWork))
    return changes.notes.push_back(quoted + " matches " +
                                   std::to_string(count) + " kernels by name");
  // With no device, an annotation's own time is as much its work as its ops
  // are.
  bool isCpu = graph.ranks[0].hardware == "CPU";
  if (multiply(graph,
               findMatches(graph, pattern,
                           [](const Label &label, auto matches) {
                             return matches(label.name) || matches(label.path);
                           }),
               scale.factor, changes, [&](const Label &label) {
                 return isDeviceWork(label) ||
                        (isCpu && isHostTime(graph, label));
               }) > 0)
    return changes.notes.push_back(
        quoted + " matches no kernel's name, so it scales the work of the ops "
                 "and scopes that it matches");
  changes.warnings.push_back(quoted +
                             " matches no kernel, and nothing that launches "
                             "one; --scale-host is for the host's own time");
}

static void scaleHost(const Graph &graph, const WhatIf::Scale &scale,
                      Changes &changes) {
  bool isCpu = graph.ranks[0].hardware == "CPU";
  if (multiply(graph,
               findMatches(graph, Pattern(scale.pattern),
                           [](const Label &label, auto matches) {
                             return matches(label.name) ||
                                    matches(label.source);
                           }),
               scale.factor, changes, [&](const Label &label) {
                 return isHostTime(graph, label) ||
                        (isCpu && label.cause == Cause::Kernel);
               }) == 0)
    changes.warnings.push_back("'" + scale.pattern +
                               "' matches nothing that the host does");
}

static void remove(const Graph &graph, const std::string &name,
                   Changes &changes) {
  if (name == "syncs") {
    changes.keepsSyncs = false;
  } else if (name == "stragglers") {
    if (std::optional<LateRank> late = LateRank::find(graph))
      late->catchUp(graph, changes.factors);
    else
      changes.warnings.emplace_back("no process is seen to wait for another in "
                                    "a collective, so there is no straggler to "
                                    "remove; that takes the traces of several");
  }
  std::array<bool, kCauses.size()> isRemoved{};
  for (size_t i = 0; i < kCauses.size(); ++i)
    isRemoved[i] =
        name == kCauses[i].key ||
        (name == "host" && static_cast<Cause>(i) == Cause::Launch) ||
        (name == "unexplained" && isUnexplained(static_cast<Cause>(i)));
  for (size_t i = 0; i < graph.labels.size(); ++i)
    if (isRemoved[static_cast<size_t>(graph.labels[i].cause)])
      changes.factors[i] = 0;
}

Changes::Changes(const Graph &graph, const WhatIf &whatIf)
    : factors(graph.labels.size(), 1) {
  if (!whatIf.device.empty())
    changeDevice(graph, whatIf, *this);
  for (const std::string &name : whatIf.without)
    remove(graph, name, *this);
  for (const WhatIf::Scale &scale : whatIf.kernelScales)
    scaleKernels(graph, scale, *this);
  for (const WhatIf::Scale &scale : whatIf.hostScales)
    scaleHost(graph, scale, *this);
  if (whatIf.networkSpeedup == 1)
    return;
  bool communicates = false;
  for (size_t i = 0; i < graph.labels.size(); ++i)
    if (graph.labels[i].cause == Cause::Collective) {
      factors[i] /= whatIf.networkSpeedup;
      communicates = true;
    }
  if (!std::ranges::all_of(graph.meetings, &Graph::Meeting::isWhole))
    warnings.emplace_back(
        "some ranks have no trace, so a wait for them that is in every step is "
        "taken for a transfer, and the network may matter less");
  if (!communicates)
    warnings.emplace_back(
        "the trace has no collectives for a network to speed up");
}

} // namespace mlir::prof::trace
