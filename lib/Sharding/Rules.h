#ifndef PROF_LIB_SHARDING_RULES_H
#define PROF_LIB_SHARDING_RULES_H

#include "prof/Dialect/IR/HloAttributes.h"
#include "prof/Sharding/ShardingRule.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::prof::rules {

using enum FactorKind;
using Dim = ShardingRuleBuilder::Dim;
using RuleFn = void (*)(ShardingRuleBuilder &);

/// By an op's name. One of StableHLO, CHLO or MHLO goes without its dialect,
/// and a custom call is `@` and its target.
struct RuleTable : llvm::StringMap<RuleFn> {
  /// `names` is separated by spaces.
  void add(StringRef names, RuleFn rule) {
    for (StringRef name : llvm::split(names, ' '))
      (*this)[name] = rule;
  }
};

void addShapeRules(RuleTable &table);
void addIndexingRules(RuleTable &table);
void addContractionRules(RuleTable &table);

void addElementwise(ShardingRuleBuilder &b);
void addLinalgLoops(ShardingRuleBuilder &b);
/// From the text of an `sdy.op_sharding_rule`.
void addGivenFactors(ShardingRuleBuilder &b, StringRef text);

/// What the op lacks or spells wrongly is empty, and fails the rule later.
inline Shape getList(ShardingRuleBuilder &b, StringRef name) {
  return hlo::readList(b.op, name).value_or(Shape());
}
inline int64_t getInteger(ShardingRuleBuilder &b, StringRef name,
                          int64_t fallback = 0) {
  auto value = dyn_cast_if_present<IntegerAttr>(getOpAttribute(b.op, name));
  return value ? value.getValue().sextOrTrunc(64).getSExtValue() : fallback;
}

} // namespace mlir::prof::rules

#endif // PROF_LIB_SHARDING_RULES_H
