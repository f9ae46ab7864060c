// Names what a plan does to each weight, in the field's words. The search
// itself knows none of them.

#include "Plans.h"

#include "prof/Analysis/CostTable.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::autoshard {

/// The argument that the tensor is a cast, a view or one layer of; null if
/// none.
static const Node *findArgument(const Graph &graph, int tensor) {
  while (true) {
    const Node &node = graph.getProducer(tensor);
    if (node.kind == Node::Kind::Argument)
      return &node;
    if (node.followsHeavy || node.operands.empty())
      return nullptr;
    tensor = node.operands[0].tensor;
  }
}

static bool splits(const Sharding &sharding, int axis) {
  return llvm::any_of(sharding.dims, [&](const MeshAxes &axes) {
    return llvm::is_contained(axes, axis);
  });
}

static std::string nameParallelism(const Plan &plan, int id, unsigned weight,
                                   int axis, const Sharding &stored) {
  const Graph &graph = plan.space->graph;
  const Choices &choices = plan.space->choices;
  unsigned input = 1 - weight;
  const Sharding &ofInput = choices[plan.getLayout(id, input)];
  bool splitsInput = splits(ofInput, axis),
       splitsWeight = splits(choices[plan.getLayout(id, weight)], axis);
  if (!splitsWeight) {
    std::string name = !splitsInput ? "replicated"
                       : llvm::is_contained(ofInput.getAxes(0), axis)
                           ? "data"
                           : "sequence";
    return !splits(stored, axis) ? name
           : name == "data"      ? "FSDP"
                                 : name + " + FSDP";
  }
  const ShardingRule &rule = graph.nodes[id].type->rule;
  bool sums =
      rule.factors[plan.get(id).factors[axis]].kind == FactorKind::Reduction;
  if (splitsInput && !sums)
    return graph.nodes[id].type->op->getName().stripDialect() == "convolution"
               ? "tensor"
               : "expert";
  // Between its matmuls, sequence parallelism splits the tokens.
  bool splitsTokens =
      !sums && !graph.isConstant(graph.nodes[id].operands[input].tensor) &&
      llvm::any_of(plan.getRoute(id, input).second, [&](Layout layout) {
        Sharding tokens = choices[layout];
        tokens.dims.truncate(std::max<size_t>(tokens.dims.size(), 1) - 1);
        return splits(tokens, axis);
      });
  return splitsTokens ? "tensor + sequence" : "tensor";
}

/// JAX names an argument by its path, and PyTorch's exporters an op by its
/// module.
static std::string getName(const Graph &graph, const Node &argument,
                           const Node &user) {
  auto named = graph.getEntry()
                   .getArgument(argument.number)
                   .getLoc()
                   ->findInstanceOf<NameLoc>();
  std::string name =
      named ? named.getName().str() : getScope(graph.sites, user.site);
  return name.empty() ? "argument " + std::to_string(argument.number) : name;
}

/// With `*` for each number in which they differ; none if they differ
/// otherwise.
static std::optional<std::string> unify(StringRef a, StringRef b) {
  auto isNumber = [](char c) { return llvm::isDigit(c) || c == '*'; };
  std::string both;
  while (!a.empty() && !b.empty()) {
    StringRef first = a.take_while(isNumber), second = b.take_while(isNumber);
    if (first.empty() || second.empty()) {
      first = a.take_front();
      second = b.take_front();
      if (first != second)
        return std::nullopt;
    }
    both += first == second ? first : "*";
    a = a.drop_front(first.size());
    b = b.drop_front(second.size());
  }
  return a.empty() && b.empty() ? std::optional(both) : std::nullopt;
}

std::vector<ShardedLayer> explainLayers(const Plan &plan) {
  const Graph &graph = plan.space->graph;
  const Choices &choices = plan.space->choices;
  std::vector<ShardedLayer> layers;
  std::map<std::pair<Shape, std::string>, std::vector<size_t>> alike;
  DenseSet<const Node *> seen;
  for (auto [id, node] : llvm::enumerate(graph.nodes)) {
    StringRef op = node.type->op ? node.type->op->getName().stripDialect() : "";
    if (!llvm::is_contained(
            {"dot", "dot_general", "ragged_dot", "convolution", "gather"},
            op) ||
        node.operands.size() < 2)
      continue;
    std::array sources{findArgument(graph, node.operands[0].tensor),
                       findArgument(graph, node.operands[1].tensor)};
    // A first layer's input is an argument too, but the step does not update
    // it.
    unsigned weight = op != "gather" && sources[1] &&
                      (!sources[0] || sources[0]->operands.size() <=
                                          sources[1]->operands.size());
    const Node *argument = sources[weight];
    if (!argument || !seen.insert(argument).second)
      continue;
    seen.insert(sources[1 - weight]);
    ShardedLayer layer{getName(graph, *argument, node), 1,
                       Shape(getDims(argument->type->types[0])),
                       choices[plan.getLayout(argument->results[0])]};
    for (int axis = 0; axis < std::ssize(choices.mesh.axes); ++axis)
      layer.parallelisms.push_back(nameParallelism(
          plan, static_cast<int>(id), weight, axis, layer.sharding));
    std::vector<size_t> &earlier =
        alike[{layer.shape, layer.sharding.formatDims() +
                                llvm::join(layer.parallelisms, ",")}];
    if (llvm::none_of(earlier, [&](size_t other) {
          std::optional<std::string> both =
              unify(layers[other].name, layer.name);
          layers[other].name = both.value_or(layers[other].name);
          layers[other].count += both.has_value();
          return both.has_value();
        })) {
      earlier.push_back(layers.size());
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

} // namespace mlir::prof::autoshard
