// Turns call sites into nodes.

#include "Graph.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Support/Error.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof::autoshard {

ArrayRef<int64_t> getDims(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

bool isManualRegion(Operation *op) {
  return op->getName().getStringRef() == "sdy.manual_computation";
}

[[noreturn]] static void refuse(Operation *op, const Twine &reason) {
  std::string position = getSourcePosition(op->getLoc());
  throw Error((op->getName().getStringRef() + (position.empty() ? "" : " at ") +
               position + ": " + reason)
                  .str());
}

static llvm::hash_code hashOp(Operation *op) {
  llvm::hash_code hash =
      llvm::hash_combine(op->getName(), op->getRawDictionaryAttrs(),
                         op->getPropertiesAsAttribute(),
                         llvm::hash_combine_range(op->getOperandTypes()),
                         llvm::hash_combine_range(op->getResultTypes()));
  // A reduction's rule depends on its initial value.
  if (Operation *init =
          op->getName().stripDialect() == "reduce" && op->getNumOperands() > 0
              ? op->getOperands().back().getDefiningOp()
              : nullptr)
    hash = llvm::hash_combine(hash, getOpAttribute(init, "value"));
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      hash = llvm::hash_combine(hash, hashOp(&inner));
  return hash;
}

static Role findRole(Operation *op, const ShardingRule &rule) {
  bool isElementwise = llvm::all_of(rule.factors, [](auto factor) {
    return factor.kind == FactorKind::Parallel || factor.size == 1;
  });
  return llvm::StringSwitch<Role>(op->getName().stripDialect())
      .Cases({"broadcast", "broadcast_in_dim", "reshape", "transpose", "slice",
              "collapse_shape", "expand_shape", "propagation_barrier"},
             Role::View)
      .Cases({"concatenate", "pad", "reverse", "dynamic_slice",
              "dynamic_update_slice", "bitcast_convert", "tuple",
              "get_tuple_element"},
             Role::Move)
      .Case("reduce", Role::Reduce)
      .Cases({"dot_general", "gather", "scatter", "custom_call"}, Role::Heavy)
      .Default(isElementwise ? Role::Map : Role::Heavy);
}

const NodeType *Graph::intern(llvm::hash_code key,
                              function_ref<NodeType()> make) {
  if (const NodeType *known = knownTypes.lookup(key))
    return known;
  types.push_back(make());
  types.back().number = static_cast<int>(types.size()) - 1;
  return knownTypes[key] = &types.back();
}

const NodeType *Graph::getPortType(Type type, size_t numOperands,
                                   size_t numResults,
                                   std::optional<Wish> wish) {
  llvm::hash_code key = llvm::hash_combine(type, numOperands, numResults);
  if (wish)
    key = llvm::hash_combine(key, wish->sharding.formatDims(),
                             llvm::hash_combine_range(wish->open.isOpen),
                             llvm::hash_combine_range(wish->open.replicated));
  return intern(key, [&] {
    NodeType own{
        Role::Port,
        ShardingRule::getIdentity(getDims(type), numOperands, numResults),
        SmallVector<Type>(numOperands + numResults, type)};
    if (wish)
      own.wishes.push_back(*wish);
    return own;
  });
}

class Graph::Builder {
public:
  Builder(Graph &graph, const Mesh &mesh, std::vector<CallSiteFacts> facts)
      : graph(graph), mesh(mesh), facts(std::move(facts)) {}

  void addEntry();

private:
  /// Where an op runs.
  struct Place {
    CallSiteId call;
    double runs;
  };

  std::optional<Wish> readWish(Attribute sharding, Operation *op, Type type,
                               size_t position = 0) const;
  int addNode(Node::Kind kind, const NodeType *type, CallSiteId site,
              Place place, unsigned number = 0);
  std::optional<Wish> readBoundary(Attribute sharding, Type type) const;
  void checkType(int node, size_t tensor, Value value) const;
  void addUse(int node, OpOperand &operand, Place place);
  void addResult(int node, Value value, Place place);
  const NodeType *getOpType(Operation *op);
  void addBody(const CallSite::Body &body, Place place);
  void addLeaf(CallSiteId id, Place place);
  void addCall(CallSiteId id, Place place);
  void addLoop(CallSiteId id, Place place);
  void addConditional(CallSiteId id, Place place);

  Graph &graph;
  const Mesh &mesh;
  /// Empty if the module has no loops.
  std::vector<CallSiteFacts> facts;
  /// For the latest call of each function.
  DenseMap<Value, int> tensors;
};

/// A sharding on an empty mesh is what JAX writes for one device, and asks for
/// nothing.
std::optional<Wish> Graph::Builder::readWish(Attribute sharding, Operation *op,
                                             Type type, size_t position) const {
  if (!sharding)
    return std::nullopt;
  Wish wish;
  llvm::Error error = Sharding::fromSdy(sharding, op, position, &wish.open)
                          .moveInto(wish.sharding);
  if (!error)
    error = wish.sharding.getLocalShape(getDims(type)).takeError();
  if (error)
    refuse(op, "its sharding cannot be kept: " + toString(std::move(error)));
  if (wish.sharding.mesh.axes.empty())
    return std::nullopt;
  if (wish.sharding.mesh != mesh)
    refuse(op, "its sharding is on the mesh (" + wish.sharding.mesh.describe() +
                   "), and the search is on (" + mesh.describe() + ")");
  if (!wish.sharding.partial.empty())
    refuse(op, "a sharding with unreduced axes cannot be kept");
  wish.sharding.dims.resize(getDims(type).size());
  wish.open.isOpen.resize(getDims(type).size());
  return wish;
}

int Graph::Builder::addNode(Node::Kind kind, const NodeType *type,
                            CallSiteId site, Place place, unsigned number) {
  graph.nodes.push_back({kind, type, site, number, place.runs});
  return graph.nodesOfSites[site].emplace_back(graph.nodes.size() - 1);
}

/// Nothing has verified the ops of a dialect that is not registered.
void Graph::Builder::checkType(int node, size_t tensor, Value value) const {
  const Node &own = graph.nodes[node];
  if (Type type = own.type->types[tensor]; type != value.getType())
    refuse(graph.sites[own.site].op,
           llvm::formatv("it has {0} in place of {1}", value.getType(), type));
}

void Graph::Builder::addUse(int node, OpOperand &operand, Place place) {
  auto found = tensors.find(operand.get());
  if (found == tensors.end())
    refuse(operand.getOwner(),
           "it uses a value from outside its function's body");
  checkType(node, graph.nodes[node].operands.size(),
            graph.tensors[found->second].value);
  graph.nodes[node].operands.push_back(
      {found->second, &operand, place.call, place.runs,
       static_cast<int>(graph.nodes.size()) - 1});
}

void Graph::Builder::addResult(int node, Value value, Place place) {
  if (auto type = dyn_cast<TensorType>(value.getType());
      type &&
      !(isa<RankedTensorType>(type) && isSupportedShape(type.getShape())))
    refuse(graph.sites[graph.nodes[node].site].op,
           llvm::formatv(
               "only tensors of static shapes can be sharded, and it has {0}",
               type));
  SmallVector<int, 1> &results = graph.nodes[node].results;
  checkType(node, graph.nodes[node].type->rule.numOperands + results.size(),
            value);
  graph.tensors.push_back(
      {value, place.call, node, static_cast<unsigned>(results.size())});
  tensors[value] = results.emplace_back(graph.tensors.size() - 1);
}

const NodeType *Graph::Builder::getOpType(Operation *op) {
  if (llvm::is_contained({"sdy.sharding_constraint", "sdy.reshard"},
                         op->getName().getStringRef()) &&
      op->getNumOperands() == 1 && op->getNumResults() == 1) {
    Type type = op->getOperand(0).getType();
    return graph.getPortType(
        type, 1, 1, readWish(getOpAttribute(op, "sharding"), op, type));
  }
  return graph.intern(hashOp(op), [&] {
    if (isCollective(op))
      refuse(op, "the module has collectives, so it is partitioned already");
    std::optional<ShardingRule> rule = ShardingRule::find(op);
    NodeType type{
        Role::Heavy, {}, SmallVector<Type>(op->getOperandTypes()), op};
    llvm::append_range(type.types, op->getResultTypes());
    bool hasRule = rule.has_value();
    if (hasRule)
      type.role = findRole(op, *rule);
    else
      rule = ShardingRuleBuilder(op).build();
    if (!rule)
      refuse(op, "only tensors of static shapes can be sharded");
    type.rule = *rule;
    for (auto [number, own] : llvm::enumerate(type.types)) {
      size_t operands = op->getNumOperands();
      if (isManualRegion(op))
        type.wishes.push_back(
            readWish(getOpAttribute(op, number < operands ? "in_shardings"
                                                          : "out_shardings"),
                     op, own, number < operands ? number : number - operands)
                .value_or(Wish{{mesh}}));
      else if (!getDims(own).empty() && !hasRule)
        graph.withoutRules.insert(getCustomCallTarget(op).empty()
                                      ? op->getName().getStringRef().str()
                                      : getCustomCallTarget(op).str());
    }
    return type;
  });
}

void Graph::Builder::addLeaf(CallSiteId id, Place place) {
  Operation *op = graph.sites[id].op;
  if (op->getName().getStringRef() == "sdy.sharding_group")
    return;
  if (op->getName().stripDialect() == "optimization_barrier" &&
      op->getNumOperands() == op->getNumResults()) {
    for (auto [operand, result] :
         llvm::zip(op->getOpOperands(), op->getResults())) {
      int node = addNode(Node::Kind::Barrier,
                         graph.getPortType(result.getType(), 1, 1), id, place,
                         result.getResultNumber());
      addUse(node, operand, place);
      addResult(node, result, place);
    }
    return;
  }
  int node = addNode(Node::Kind::Op, getOpType(op), id, place);
  for (OpOperand &operand : op->getOpOperands())
    addUse(node, operand, place);
  for (Value result : op->getResults())
    addResult(node, result, place);
  Node &own = graph.nodes[node];
  own.isConstant =
      (own.type->role == Role::View || own.type->role == Role::Map) &&
      own.results.size() == 1 &&
      llvm::all_of(own.operands, [&](const Node::Use &use) {
        return graph.isConstant(use.tensor);
      });
}

void Graph::Builder::addCall(CallSiteId id, Place place) {
  const CallSite &site = graph.sites[id];
  Block &body = *site.bodies[0].block;
  if (body.getNumArguments() != site.op->getNumOperands() ||
      body.back().getNumOperands() != site.op->getNumResults())
    refuse(site.op, "its values do not match its body's");
  auto pass = [&](ValueRange to, ValueRange from) {
    for (auto [own, other] : llvm::zip(to, from)) {
      int tensor = tensors.lookup(other);
      tensors[own] = tensor;
    }
  };
  pass(body.getArguments(), site.op->getOperands());
  addBody(site.bodies[0],
          {body.getParentOp() == site.op ? place.call : id, place.runs});
  pass(site.op->getResults(), body.back().getOperands());
}

void Graph::Builder::addLoop(CallSiteId id, Place place) {
  const CallSite &site = graph.sites[id];
  if (!site.op->getName().getStringRef().ends_with("hlo.while"))
    refuse(site.op, "only StableHLO's loops can be sharded");
  std::optional<int64_t> trips = facts[id].trips;
  if (!trips && facts[id].live)
    refuse(site.op, "its trip count is not known; give trip-count=");
  Place inside{place.call, place.runs * static_cast<double>(trips.value_or(0))};
  Block &test = *site.bodies[0].block, &body = *site.bodies[1].block;
  if (!llvm::all_equal({site.op->getNumOperands(), site.op->getNumResults(),
                        test.getNumArguments(), body.getNumArguments(),
                        body.back().getNumOperands()}) ||
      test.back().getNumOperands() != 1)
    refuse(site.op, "its values do not match its body's");
  for (OpOperand &first : site.op->getOpOperands()) {
    unsigned number = first.getOperandNumber();
    int node = addNode(Node::Kind::Carry,
                       graph.getPortType(first.get().getType(), 2, 2), id,
                       inside, number);
    addUse(node, first, place);
    addResult(node, body.getArgument(number), inside);
    addResult(node, site.op->getResult(number), place);
    tensors[test.getArgument(number)] = graph.nodes[node].results[0];
  }
  for (const CallSite::Body &each : site.bodies)
    addBody(each, inside);
  for (auto [node, next] :
       llvm::zip(graph.getNodes(id), body.back().getOpOperands()))
    addUse(node, next, inside);
  // The condition takes no sharding, but the per-device program needs its
  // value.
  addUse(addNode(Node::Kind::Result,
                 graph.getPortType(test.back().getOperand(0).getType(), 1, 0),
                 id, inside),
         test.back().getOpOperand(0), inside);
}

void Graph::Builder::addConditional(CallSiteId id, Place place) {
  const CallSite &site = graph.sites[id];
  if (!site.op->getName().getDialectNamespace().ends_with("hlo") ||
      site.op->getNumOperands() != 1 ||
      llvm::any_of(site.bodies, [&](const CallSite::Body &body) {
        return body.block->back().getOperandTypes() !=
               site.op->getResultTypes();
      }))
    refuse(site.op, "only StableHLO's conditionals can be sharded");
  addUse(addNode(Node::Kind::Result,
                 graph.getPortType(site.op->getOperand(0).getType(), 1, 0), id,
                 place),
         site.op->getOpOperand(0), place);
  Place inside{place.call,
               place.runs / static_cast<double>(site.bodies.size())};
  for (const CallSite::Body &body : site.bodies)
    addBody(body, inside);
  for (OpResult result : site.op->getResults()) {
    int node =
        addNode(Node::Kind::Join,
                graph.getPortType(result.getType(), site.bodies.size(), 1), id,
                place, result.getResultNumber());
    for (const CallSite::Body &body : site.bodies)
      addUse(node, body.block->back().getOpOperand(result.getResultNumber()),
             inside);
    addResult(node, result, place);
  }
}

void Graph::Builder::addBody(const CallSite::Body &body, Place place) {
  for (CallSiteId id : body.sites) {
    const CallSite &site = graph.sites[id];
    if (site.kind == CallSite::Kind::Leaf || isManualRegion(site.op))
      addLeaf(id, place);
    else if (site.kind == CallSite::Kind::Call)
      addCall(id, place);
    else if (site.kind == CallSite::Kind::Loop)
      addLoop(id, place);
    else
      addConditional(id, place);
  }
}

/// JAX takes a random key for one element, so its words stay together.
std::optional<Wish> Graph::Builder::readBoundary(Attribute sharding,
                                                 Type type) const {
  std::optional<Wish> wish = readWish(sharding, graph.getEntry(), type);
  ArrayRef<int64_t> shape = getDims(type);
  if (wish || shape.empty() || shape.back() > 4 ||
      !getElementTypeOrSelf(type).isUnsignedInteger(32))
    return wish;
  wish = Wish{{mesh, SmallVector<MeshAxes, 4>(shape.size())},
              {SmallVector<bool>(shape.size(), true)}};
  wish->open.isOpen.back() = false;
  return wish;
}

void Graph::Builder::addEntry() {
  FunctionOpInterface entry = graph.getEntry();
  Place place{0, 1};
  for (BlockArgument argument : entry.getArguments()) {
    unsigned number = argument.getArgNumber();
    std::optional<Wish> wish = readBoundary(
        entry.getArgAttr(number, "sdy.sharding"), argument.getType());
    addResult(graph.arguments.emplace_back(
                  addNode(Node::Kind::Argument,
                          graph.getPortType(argument.getType(), 0, 1, wish), 0,
                          place, number)),
              argument, place);
  }
  addBody(graph.sites[0].bodies[0], place);
  for (OpOperand &result : entry.front().back().getOpOperands()) {
    unsigned number = result.getOperandNumber();
    Type type = result.get().getType();
    std::optional<Wish> wish =
        readBoundary(entry.getResultAttr(number, "sdy.sharding"), type);
    addUse(graph.results.emplace_back(
               addNode(Node::Kind::Result, graph.getPortType(type, 1, 0, wish),
                       0, place, number)),
           result, place);
  }
}

Graph::Graph(ModuleOp module, const LoweringOptions &options,
             const Mesh &mesh) {
  ErrorCatcher errors(module.getContext());
  FunctionOpInterface entry = findEntryFunction(module, options.entry);
  if (!entry)
    throw Error(errors.message);
  FailureOr<CallSiteTree> tree = CallSiteTree::build(entry);
  if (failed(tree))
    throw Error(errors.message);
  sites = std::move(*tree);
  nodesOfSites.resize(sites.size());
  // Lowering is what counts trips, and it takes long for layers that are
  // unrolled.
  std::vector<CallSiteFacts> facts;
  hasLoops = llvm::any_of(llvm::seq(sites.size()), [&](CallSiteId id) {
    return sites[id].kind == CallSite::Kind::Loop;
  });
  if (hasLoops) {
    FailureOr<LoweredProgram> lowered = lowerToProf(module, options);
    if (failed(lowered))
      throw Error(errors.message);
    facts = std::move(lowered->facts);
  }
  Builder(*this, mesh, std::move(facts)).addEntry();
  tieResults();
  addForks();
  findPartialSums();
  findHeavyNeighbours();
  findStored();
  findPeak();
  findClasses();
}

} // namespace mlir::prof::autoshard
