#include "prof/Trace/Phases.h"

#include "Pattern.h"
#include "prof/Support/TextInput.h"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace mlir::prof::trace {

using Json = nlohmann::json;

struct PhaseRules::Rule {
  explicit Rule(const Json &fields);

  bool appliesTo(const std::deque<Place> &places, const Origin &origin,
                 bool isPlain) const;
  bool matches(const Place &place) const;

  std::string phase;
  std::vector<Pattern> scopes;
  std::optional<int> depth;
  Pattern type, hloCategory, name, kind, source, exceptSource, unlessAnyScope;
  std::optional<bool> plainSgd;
};

PhaseRules::Rule::Rule(const Json &fields) {
  if (!fields.is_object())
    throw Error("it is not an object");
  const std::map<std::string, Pattern *> patterns{
      {"op_type", &type},
      {"hlo_category", &hloCategory},
      {"name", &name},
      {"kind", &kind},
      {"source", &source},
      {"except_source", &exceptSource},
      {"unless_any_scope", &unlessAnyScope}};
  for (const auto &[key, value] : fields.items()) {
    auto require = [&](bool condition, const char *what) {
      if (!condition)
        throw Error("'" + key + "' must be " + what);
    };
    auto getText = [&](const Json &text) {
      require(text.is_string() && !text.get_ref<const std::string &>().empty(),
              "a string that is not empty");
      return text.get<std::string>();
    };
    if (key == "phase") {
      phase = getText(value);
    } else if (key == "scope") {
      for (const Json &each : value.is_array() ? value : Json::array({value}))
        scopes.emplace_back(getText(each));
    } else if (key == "depth") {
      require(value.is_number_unsigned() && value < 1 << 20,
              "a whole number from 0");
      depth = value;
    } else if (key == "plain_sgd") {
      require(value.is_boolean(), "true or false");
      plainSgd = value;
    } else if (patterns.contains(key)) {
      *patterns.at(key) = Pattern(getText(value));
    } else {
      throw Error(
          "'" + key +
          "' is none of phase, scope, depth, op_type, hlo_category, name, "
          "kind, source, except_source, unless_any_scope and plain_sgd");
    }
  }
  if (phase.empty())
    throw Error("it has no 'phase'");
  if (!kind.isEmpty() && !kind.matchesAll("compute") &&
      !kind.matchesAll("collective") && !kind.matchesAll("copy"))
    throw Error("the kind " + fields["kind"].dump() +
                " is none of compute, collective and copy");
  if (depth && scopes.empty())
    throw Error("'depth' needs a 'scope' to be the depth of");
}

/// As it is written, or inside JAX's transforms, as in "transpose(jvp(head))".
static bool matchesScope(const Pattern &pattern, std::string_view name) {
  constexpr int kMostTransforms = 16;
  for (int peeled = 0; !pattern.matchesAll(name); ++peeled) {
    size_t open = name.find('(');
    if (open == std::string::npos || !name.ends_with(')') ||
        peeled == kMostTransforms)
      return false;
    name = name.substr(open + 1, name.size() - open - 2);
  }
  return true;
}

bool PhaseRules::Rule::appliesTo(const std::deque<Place> &places,
                                 const Origin &origin, bool isPlain) const {
  std::string from = getName(origin.producer) + (" " + origin.hardware);
  auto hasScope = [&](const Place &place) {
    return std::ranges::any_of(place.scopes, [&](const Place::Scope &scope) {
      return matchesScope(unlessAnyScope, scope.name);
    });
  };
  return plainSgd.value_or(isPlain) == isPlain &&
         (source.isEmpty() || source.matchesAll(from)) &&
         !exceptSource.matchesAll(from) &&
         (unlessAnyScope.isEmpty() || std::ranges::none_of(places, hasScope));
}

bool PhaseRules::Rule::matches(const Place &place) const {
  auto allows = [](const Pattern &pattern, const std::string &text) {
    return pattern.isEmpty() || pattern.matchesAll(text);
  };
  auto isAround = [&](const Pattern &pattern) {
    return std::ranges::any_of(place.scopes, [&](const Place::Scope &scope) {
      return (!depth || &pattern != scopes.data() || scope.depth == depth) &&
             matchesScope(pattern, scope.name);
    });
  };
  return allows(kind, place.kind) && allows(name, place.name) &&
         allows(hloCategory, place.hloCategory) &&
         (type.isEmpty() || std::ranges::any_of(place.types,
                                                [&](const std::string &each) {
                                                  return type.matchesAll(each);
                                                })) &&
         std::ranges::all_of(scopes, isAround);
}

void PhaseRules::parse(const std::string &text) {
  Json all = Json::parse(text, [](int depth, auto, auto &) {
    if (depth > 8)
      throw Error("it nests deeper than rules can");
    return true;
  });
  if (all.is_array())
    all = {{"rules", all}};
  if (!all.is_object() || !all["rules"].is_array())
    throw Error("it has no list of 'rules'");
  if (all.value("version", 1.0) != 1)
    throw Error("this release reads version 1 only");
  auto addPhase = [&](const std::string &phase) {
    if (phase != "other" && std::ranges::count(phases, phase) == 0)
      phases.push_back(phase);
  };
  std::ranges::for_each(all.value("phases", std::vector<std::string>()),
                        addPhase);
  for (const Json &fields : all["rules"])
    try {
      addPhase(rules.emplace_back(std::make_shared<Rule>(fields))->phase);
    } catch (const std::exception &error) {
      throw Error("rule " + std::to_string(rules.size() + 1) + ": " +
                  getMessage(error));
    }
  phases.emplace_back("other");
}

PhaseRules::PhaseRules(const std::string &name) {
  const char *builtIn = findRuleSet(name);
  try {
    parse(builtIn ? builtIn : readTextFile(name, /*maxBytes=*/1 << 20));
  } catch (const std::exception &error) {
    throw Error(
        "cannot use the rules '" + name +
        "' (give default, dp-sgd or a JSON file): " + getMessage(error));
  }
}

std::vector<size_t> PhaseRules::assign(const std::deque<Place> &places,
                                       const Origin &origin) const {
  bool isPlain = isPlainSgd.value_or(
      std::filesystem::absolute(origin.file.empty() ? "." : origin.file)
          .lexically_normal()
          .string()
          .find("_SGD_") != std::string::npos);
  std::vector<const Rule *> active;
  for (const auto &rule : rules)
    if (rule->appliesTo(places, origin, isPlain))
      active.push_back(rule.get());
  std::vector<size_t> assigned;
  for (const Place &place : places) {
    auto rule = std::ranges::find_if(
        active, [&](const Rule *each) { return each->matches(place); });
    assigned.push_back(std::ranges::find(phases, rule == active.end()
                                                     ? "other"
                                                     : (*rule)->phase) -
                       phases.begin());
  }
  return assigned;
}

} // namespace mlir::prof::trace
