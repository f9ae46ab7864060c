#include "Rules.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

#include "prof/Sharding/ShardingRuleOpInterface.cpp.inc"

namespace mlir::prof {

ShardingRuleBuilder::ShardingRuleBuilder(Operation *op) : op(op) {
  rule.numOperands = op->getNumOperands();
  for (ValueRange values :
       {ValueRange(op->getOperands()), ValueRange(op->getResults())})
    for (Type type : values.getTypes()) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      isValid &=
          tensor ? isSupportedShape(tensor.getShape()) : !isa<TensorType>(type);
      shapes.push_back(tensor ? tensor.getShape() : ArrayRef<int64_t>());
      rule.tensors.emplace_back(shapes.back().size());
    }
}

ArrayRef<int64_t> ShardingRuleBuilder::getShape(size_t tensor) const {
  return isValid && tensor < shapes.size() ? shapes[tensor]
                                           : ArrayRef<int64_t>();
}

int64_t ShardingRuleBuilder::getSize(Dim dim) const {
  return dim.dim >= 0 && dim.dim < getRank(dim.tensor)
             ? shapes[dim.tensor][dim.dim]
             : 1;
}

void ShardingRuleBuilder::add(FactorKind kind, ArrayRef<Dim> dims,
                              std::optional<int64_t> size) {
  for (auto [tensor, dim] : dims)
    isValid &= dim >= 0 && dim < getRank(tensor);
  if (!isValid || dims.empty())
    return;
  for (auto [tensor, dim] : dims)
    rule.tensors[tensor][dim].push_back(static_cast<int>(rule.factors.size()));
  rule.factors.push_back({size.value_or(getSize(dims[0])), kind});
}

void ShardingRuleBuilder::addAligned(
    function_ref<FactorKind(int64_t)> getKind) {
  int64_t rank = getRank(getResult());
  for (int64_t dim = 0; dim < rank; ++dim) {
    SmallVector<Dim> dims{{getResult(), dim}};
    for (size_t tensor = 0; tensor < shapes.size(); ++tensor)
      if (tensor != getResult() && getRank(tensor) == rank)
        dims.push_back({tensor, dim});
    add(getKind(dim), dims);
  }
}

std::optional<ShardingRule> ShardingRuleBuilder::build() && {
  for (size_t tensor = 0; tensor < shapes.size(); ++tensor) {
    llvm::SmallDenseSet<int> seen;
    for (int64_t dim = 0; dim < getRank(tensor); ++dim) {
      SmallVector<int, 1> &own = rule.tensors[tensor][dim];
      if (own.empty())
        add(FactorKind::Replicated, {{tensor, dim}});
      double product = 1;
      bool isFree = false;
      for (int factor : own) {
        product *= static_cast<double>(rule.factors[factor].size);
        isFree |= rule.factors[factor].splitsFreely();
        isValid &= seen.insert(factor).second && rule.factors[factor].size >= 0;
      }
      isValid &=
          !isFree || product == static_cast<double>(getSize({tensor, dim}));
    }
  }
  return isValid ? std::optional(std::move(rule)) : std::nullopt;
}

ShardingRule ShardingRule::getIdentity(ArrayRef<int64_t> shape,
                                       size_t numOperands, size_t numResults) {
  ShardingRule rule{.numOperands = numOperands};
  TensorFactors dims;
  for (int64_t size : shape) {
    dims.push_back({static_cast<int>(rule.factors.size())});
    rule.factors.push_back({size, FactorKind::Parallel});
  }
  rule.tensors.assign(numOperands + numResults, dims);
  return rule;
}

static rules::RuleFn findBuiltIn(Operation *op) {
  static const rules::RuleTable table = [] {
    rules::RuleTable own;
    rules::addShapeRules(own);
    rules::addIndexingRules(own);
    rules::addContractionRules(own);
    return own;
  }();
  OperationName name = op->getName();
  if (auto target = dyn_cast_if_present<StringAttr>(
          getOpAttribute(op, "call_target_name")))
    if (rules::RuleFn rule = table.lookup(("@" + target.getValue()).str()))
      return rule;
  bool isHlo = name.getDialectNamespace().ends_with("hlo");
  if (rules::RuleFn rule =
          table.lookup(isHlo ? name.stripDialect() : name.getStringRef()))
    return rule;
  if (isa<linalg::LinalgOp>(op))
    return rules::addLinalgLoops;
  if (op->hasTrait<OpTrait::Elementwise>() ||
      op->hasTrait<OpTrait::tosa::TosaElementwiseOperator>() ||
      (name.getDialectNamespace() == "chlo" &&
       name.stripDialect().starts_with("broadcast_")))
    return rules::addElementwise;
  return nullptr;
}

std::optional<ShardingRule> ShardingRule::find(Operation *op) {
  ShardingRuleBuilder b(op);
  if (auto own = dyn_cast<ShardingRuleOpInterface>(op))
    own.addShardingFactors(b);
  else if (std::string given = getAttributeText(op, "sdy.sharding_rule");
           !given.empty())
    rules::addGivenFactors(b, given);
  else if (rules::RuleFn rule = findBuiltIn(op))
    rule(b);
  else
    return std::nullopt;
  return std::move(b).build();
}

} // namespace mlir::prof
