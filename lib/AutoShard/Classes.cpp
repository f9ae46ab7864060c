// Which nodes make one choice together: those that stand at the same place in
// repeated layers, and chains of maps, inside which a reshard gains nothing.

#include "Graph.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/IntEqClasses.h"

namespace mlir::prof::autoshard {

using Kind = Node::Kind;

/// A place in a layer is told by the ops before and after it, in program order.
/// That needs no names, and leaves the ends of a stack of layers free to
/// differ.
static std::vector<llvm::hash_code> hashPlaces(const Graph &graph) {
  constexpr int kReach = 48;
  std::vector<int> sequence, types;
  for (auto [id, node] : llvm::enumerate(graph.nodes))
    if (!node.isConstant &&
        !llvm::is_contained({Kind::Fork, Kind::Argument, Kind::Result},
                            node.kind)) {
      sequence.push_back(static_cast<int>(id));
      types.push_back(node.type->number);
    }
  std::vector<llvm::hash_code> places(graph.nodes.size());
  struct Seen {
    int position = -kReach, count = 0;
  };
  DenseMap<llvm::hash_code, Seen> seen;
  for (int position = 0; position < std::ssize(sequence); ++position) {
    int first = std::max(position - kReach, 0),
        last = std::min<int>(position + kReach + 1,
                             static_cast<int>(types.size()));
    llvm::hash_code place = llvm::hash_combine(
        position - first,
        llvm::hash_combine_range(types.begin() + first, types.begin() + last));
    // Short layers may take turns, as matmuls split by columns and by rows do.
    Seen &own = seen[place];
    own = {position, position - own.position < kReach ? own.count + 1 : 0};
    const Node &node = graph.nodes[sequence[position]];
    if (node.feedsHeavy)
      place = llvm::hash_combine(place, own.count % 2);
    else
      // An optimizer runs the same ops for all weights of a shape, so it also
      // matters whose gradient they take.
      for (const Node::Use &use : node.operands) {
        int tensor = use.tensor;
        if (graph.getProducer(tensor).kind == Kind::Fork)
          tensor = graph.getProducer(tensor).operands[0].tensor;
        if (!getDims(graph.tensors[tensor].value.getType()).empty())
          place = llvm::hash_combine(place, places[graph.tensors[tensor].node]);
      }
    places[sequence[position]] = place;
  }
  // A port goes by what it is joined to.
  auto hashUsers = [&](const Node &node) {
    llvm::hash_code place = llvm::hash_value(node.type->number);
    for (auto [user, number] : graph.tensors[node.results[0]].uses)
      place = llvm::hash_combine(place, places[user], number);
    return place;
  };
  for (Kind kind : {Kind::Fork, Kind::Argument, Kind::Result})
    for (auto [id, node] : llvm::enumerate(graph.nodes))
      if (node.kind == kind)
        places[id] =
            kind == Kind::Result ? llvm::hash_value(id) : hashUsers(node);
  return places;
}

/// Whether a reshard of the node's result could as well come after its one
/// user.
static bool fusesWithUser(const Graph &graph, const Node &node) {
  auto isMap = [](const NodeType &type) {
    return type.role == Role::Map && !type.addsPartials &&
           type.rule.getResults().size() == 1;
  };
  const NodeType &type = *node.type;
  bool broadcasts =
      type.op && type.op->getName().stripDialect().starts_with("broadcast");
  if (!(isMap(type) || broadcasts) ||
      graph.tensors[node.results[0]].uses.size() != 1)
    return false;
  const NodeType &user =
      *graph.nodes[graph.tensors[node.results[0]].uses[0].first].type;
  // Then both have the same choices, in the same order.
  return isMap(user) && user.rule.getResults() == type.rule.getResults() &&
         getDims(user.types.back()) == getDims(type.types.back()) &&
         (broadcasts ||
          getByteSize(user.types.back()) <= getByteSize(type.types.back()));
}

void Graph::findClasses() {
  llvm::IntEqClasses tied(nodes.size());
  DenseMap<llvm::hash_code, unsigned> firsts;
  std::vector<llvm::hash_code> places = hashPlaces(*this);
  for (auto [id, node] : llvm::enumerate(nodes)) {
    if (node.isConstant)
      continue;
    tied.join(id,
              firsts.try_emplace(llvm::hash_combine(places[id], node.type), id)
                  .first->second);
    if (fusesWithUser(*this, node))
      tied.join(id, tensors[node.results[0]].uses[0].first);
  }
  // Messages travel fastest in program order, so a fork or an argument goes by
  // its first user.
  classes.assign(nodes.size(), -1);
  DenseMap<unsigned, int> numbers;
  auto number = [&](int id) {
    if (!nodes[id].isConstant)
      classes[id] = numbers.try_emplace(tied.findLeader(id), numbers.size())
                        .first->second;
  };
  for (int id = 0; id < std::ssize(nodes); ++id)
    if (nodes[id].kind != Kind::Argument) {
      for (const Node::Use &use : nodes[id].operands) {
        if (const Node &fork = getProducer(use.tensor); fork.kind == Kind::Fork)
          number(tensors[fork.operands[0].tensor].node);
        number(tensors[use.tensor].node);
      }
      number(id);
    }
  llvm::for_each(arguments, number);
  numClasses = static_cast<int>(numbers.size());
}

} // namespace mlir::prof::autoshard
