// Sorts a step's work into forward, backward and other phases, by rules on its
// names.

#ifndef PROF_TRACE_PHASES_H
#define PROF_TRACE_PHASES_H

#include "prof/Trace/Places.h"

#include <memory>

namespace mlir::prof::trace {

/// Gives each op one phase. docs/traces.md has the rules' format.
class PhaseRules {
public:
  /// Takes "default", "dp-sgd" or a file's path. Throws `Error`.
  explicit PhaseRules(const std::string &name = "default");

  /// In the order to show them; the last is "other".
  const std::vector<std::string> &getPhases() const { return phases; }

  /// The position of each place's phase. They are all the places of one trace
  /// or module, since some rules look at the whole.
  std::vector<size_t> assign(const std::deque<Place> &places,
                             const Origin &origin) const;

  /// Whether runs are plain SGD. If unset, those with "_SGD_" in their path
  /// are.
  std::optional<bool> isPlainSgd;

private:
  struct Rule;
  void parse(const std::string &text);

  std::vector<std::string> phases;
  std::vector<std::shared_ptr<const Rule>> rules;
};

/// The JSON of a built-in rule set; null if there is none of that name.
const char *findRuleSet(std::string_view name);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_PHASES_H
