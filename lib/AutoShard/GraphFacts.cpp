// What the search needs to know of a graph, whatever the mesh.

#include "Graph.h"

#include "prof/Dialect/Transforms/Rewrites.h"

#include <numeric>

namespace mlir::prof::autoshard {

using Kind = Node::Kind;

/// A step's next state must lie as its state does, or every step would start
/// with a reshard. A result is the next value of the argument that it is
/// declared to alias, or else of the first that it updates in place.
void Graph::tieResults() {
  // For each tensor, the first few arguments that it is an update of.
  constexpr size_t kMostSources = 8;
  std::vector<SmallVector<unsigned, 2>> sources(tensors.size());
  for (const Node &node : nodes)
    for (int result : node.results) {
      SmallVector<unsigned, 2> &own = sources[result];
      if (node.kind == Kind::Argument)
        own.push_back(node.number);
      bool updatesFirst =
          node.kind == Kind::Carry ||
          (node.type->role == Role::Heavy &&
           node.type->op->getName().stripDialect() == "scatter");
      for (const Node::Use &use :
           ArrayRef(node.operands)
               .take_front(updatesFirst ? 1
                           : node.type->role == Role::Heavy
                               ? 0
                               : node.operands.size()))
        if (getDims(tensors[use.tensor].value.getType()) ==
            getDims(tensors[result].value.getType()))
          own.append(sources[use.tensor]);
      llvm::sort(own);
      own.erase(llvm::unique(own), own.end());
      own.truncate(std::min(own.size(), kMostSources));
    }
  FunctionOpInterface entry = getEntry();
  DenseMap<int64_t, unsigned> aliased;
  for (unsigned number = 0; number < arguments.size(); ++number)
    if (auto result =
            entry.getArgAttrOfType<IntegerAttr>(number, "tf.aliasing_output"))
      aliased[result.getValue().getLimitedValue(INT32_MAX)] = number;
  for (auto [number, id] : llvm::enumerate(results)) {
    Node &result = nodes[id];
    Type type = result.type->types[0];
    SmallVector<unsigned, 2> candidates = sources[result.operands[0].tensor];
    if (auto declared = aliased.find(static_cast<int64_t>(number));
        declared != aliased.end())
      candidates.push_back(declared->second);
    const unsigned *found = llvm::find_if(candidates, [&](unsigned each) {
      const Node &argument = nodes[arguments[each]];
      return argument.operands.empty() && argument.type->types[0] == type &&
             (argument.type->wishes.empty() || result.type->wishes.empty() ||
              argument.type->wishes[0] == result.type->wishes[0]);
    });
    if (found == candidates.end())
      continue;
    id = arguments[*found];
    Node &argument = nodes[id];
    ArrayRef<Wish> wishes =
        (result.type->wishes.empty() ? argument : result).type->wishes;
    argument.type = getPortType(
        type, 1, 1, wishes.empty() ? std::nullopt : std::optional(wishes[0]));
    argument.operands = std::exchange(result.operands, {});
    result.type = getPortType(type, 0, 0);
    result.isConstant = true;
  }
}

void Graph::addForks() {
  for (auto [id, node] : llvm::enumerate(nodes))
    for (auto [number, use] : llvm::enumerate(node.operands))
      // What a loop hands on unchanged needs no reshard.
      if (node.kind != Kind::Carry || use.tensor != node.results[0])
        tensors[use.tensor].uses.emplace_back(id, number);
  for (int source = 0, count = static_cast<int>(tensors.size()); source < count;
       ++source) {
    Tensor shared = tensors[source];
    if (shared.uses.size() < 2 || isConstant(source) ||
        getDims(shared.value.getType()).empty())
      continue;
    Node fork{Kind::Fork, getPortType(shared.value.getType(), 1, 1),
              getProducer(source).site};
    fork.runs = 0;
    fork.results.push_back(static_cast<int>(tensors.size()));
    for (auto [user, number] : shared.uses) {
      Node::Use &use = nodes[user].operands[number];
      use.tensor = fork.results[0];
      fork.runs = std::max(fork.runs, use.runs);
    }
    fork.operands.push_back(
        {source, nullptr, shared.call, fork.runs, shared.node});
    shared.node = static_cast<int>(nodes.size());
    shared.number = 0;
    tensors[source].uses = {{shared.node, 0}};
    tensors.push_back(std::move(shared));
    nodes.push_back(std::move(fork));
  }
}

/// XLA adds the partial sums of several matmuls first, and then reduces once.
/// It does the same for what a loop accumulates from zero, through views too.
void Graph::findPartialSums() {
  auto is = [](const Node &node, ArrayRef<StringRef> names) {
    return node.type->op && !node.isConstant &&
           llvm::is_contained(names, node.type->op->getName().stripDialect());
  };
  auto mayBePartial = [&](const Node &node) {
    return node.type->addsPartials || is(node, {"dot_general", "convolution"});
  };
  auto allow = [&](int id) {
    const NodeType *old = nodes[id].type;
    nodes[id].type = intern(llvm::hash_value(old), [&] {
      NodeType type = *old;
      type.addsPartials = true;
      return type;
    });
  };
  for (auto [id, node] : llvm::enumerate(nodes))
    if (is(node, {"add"}) && node.operands.size() == 2 &&
        llvm::all_of(node.operands, [&](const Node::Use &use) {
          return mayBePartial(getProducer(use.tensor));
        }))
      allow(static_cast<int>(id));
  for (auto [id, carry] : llvm::enumerate(nodes)) {
    if (carry.kind != Kind::Carry || !isConstant(carry.operands[0].tensor))
      continue;
    SmallVector<int> path{static_cast<int>(id),
                          tensors[carry.operands[1].tensor].node};
    const Node &add = nodes[path.back()];
    if (!is(add, {"add"}) || add.operands.size() != 2 ||
        (add.operands[0].tensor == carry.results[0]) ==
            (add.operands[1].tensor == carry.results[0]))
      continue;
    int term =
        tensors[add.operands[add.operands[0].tensor == carry.results[0]].tensor]
            .node;
    for (; is(nodes[term], {"transpose", "reshape"});
         term = tensors[nodes[term].operands[0].tensor].node)
      path.push_back(term);
    if (mayBePartial(nodes[term]) || is(nodes[term], {"reduce"}))
      llvm::for_each(path, allow);
  }
}

/// One step's state is not taken to follow the step before.
void Graph::findHeavyNeighbours() {
  for (bool isForward : {true, false}) {
    auto flag = isForward ? &Node::followsHeavy : &Node::feedsHeavy;
    std::vector<int> pending;
    auto mark = [&](int id) {
      if (!std::exchange(nodes[id].*flag, true) &&
          nodes[id].kind != Kind::Argument)
        pending.push_back(id);
    };
    for (int id = 0; id < std::ssize(nodes); ++id)
      if (nodes[id].type->role == Role::Heavy)
        mark(id);
    while (!pending.empty()) {
      const Node &node = nodes[pending.back()];
      pending.pop_back();
      if (!isForward)
        for (const Node::Use &use : node.operands)
          mark(tensors[use.tensor].node);
      else
        for (int result : node.results)
          for (int user : llvm::make_first_range(tensors[result].uses))
            if (nodes[user].kind != Kind::Argument)
              mark(user);
    }
  }
}

static bool onlyViews(const Node &node) {
  return node.type->role == Role::View || node.kind == Kind::Fork ||
         (node.kind == Kind::Op && node.type->role == Role::Port);
}

/// As a compiler fuses: maps and moves are in memory only where they meet
/// something else.
void Graph::findStored() {
  auto store = [&](int tensor) {
    while (!std::exchange(tensors[tensor].isStored, true) &&
           onlyViews(getProducer(tensor)) &&
           !getProducer(tensor).operands.empty())
      tensor = getProducer(tensor).operands[0].tensor;
  };
  for (const Node &node : nodes) {
    Role role = node.type->role;
    if (role == Role::Map || role == Role::Move || onlyViews(node))
      continue;
    llvm::for_each(node.results, store);
    for (const Node::Use &use : node.operands)
      if (role != Role::Reduce)
        store(use.tensor);
  }
  auto inherit = [&](const Node &node) {
    if (onlyViews(node) && !node.operands.empty() && !node.results.empty())
      tensors[node.results[0]].isStored |=
          tensors[node.operands[0].tensor].isStored;
  };
  // Forks come last, and each is needed before its users.
  for (const Node &node : nodes) {
    for (const Node::Use &use : node.operands)
      inherit(getProducer(use.tensor));
    inherit(node);
  }
}

/// The search bounds what is live at one point: where the unsharded program
/// holds most, in its own order.
void Graph::findPeak() {
  // A view or a cast is made again where it is needed, from what it is of.
  auto isRemade = [](const Node &node) {
    return node.operands.size() == 1 &&
           (onlyViews(node) ||
            (node.type->op &&
             node.type->op->getName().stripDialect() == "convert"));
  };
  std::vector<int> ends(tensors.size());
  for (const Node &node : llvm::reverse(nodes))
    for (const Node::Use &use : node.operands)
      for (int tensor = use.tensor; ends[tensor] < use.position;) {
        ends[tensor] = use.position;
        if (isRemade(getProducer(tensor)))
          tensor = getProducer(tensor).operands[0].tensor;
      }
  auto counts = [&](int tensor) {
    const Node &node = getProducer(tensor);
    return !node.isConstant && node.kind != Kind::Argument && !isRemade(node);
  };
  auto getStart = [&](int tensor) {
    const Node &node = getProducer(tensor);
    return node.kind == Kind::Carry && tensors[tensor].number == 1
               ? node.operands[1].position + 1
               : tensors[tensor].node;
  };
  std::vector<double> changes(nodes.size() + 2);
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor)
    if (counts(tensor) && getStart(tensor) < ends[tensor]) {
      auto bytes =
          static_cast<double>(getByteSize(tensors[tensor].value.getType()));
      changes[getStart(tensor)] += bytes;
      changes[ends[tensor]] -= bytes;
    }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  auto peak = static_cast<int>(llvm::max_element(changes) - changes.begin());

  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor)
    tensors[tensor].copiesAtPeak =
        counts(tensor) && getStart(tensor) <= peak && peak < ends[tensor];
  for (int id : arguments) {
    const Node &node = nodes[id];
    tensors[node.results[0]].copiesAtPeak =
        1 +
        (!node.operands.empty() && !isMarkedDonated(getEntry(), node.number));
  }
  // XLA gathers a tensor once for all its uses, and keeps the copy between
  // them.
  for (Node &fork : nodes) {
    if (fork.kind != Kind::Fork)
      continue;
    SmallVector<Node::Use *> uses;
    for (auto [user, number] : tensors[fork.results[0]].uses)
      uses.push_back(&nodes[user].operands[number]);
    auto *late = llvm::find_if(
        uses, [&](Node::Use *use) { return use->position > peak; });
    if (late != uses.end() && llvm::any_of(uses, [&](Node::Use *use) {
          return use->position <= peak;
        }))
      (*late)->keepsCopy = fork.operands[0].keepsCopy = true;
  }
}

} // namespace mlir::prof::autoshard
