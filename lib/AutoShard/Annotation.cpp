// Constraints go on both sides of each reshard, and around heavy ops and loops.
// Shardy's propagation has no choice left for the maps between those.

#include "ManualRegions.h"
#include "Plans.h"

#include "prof/Support/Error.h"
#include "prof/Support/FieldText.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::autoshard {

static constexpr StringLiteral kShardingAttr = "sdy.sharding";

static Value constrain(OpBuilder &b, Value value, Attribute sharding,
                       Location location) {
  return b
      .create(location, b.getStringAttr("sdy.sharding_constraint"), value,
              value.getType(), {{"sharding", sharding}})
      ->getResult(0);
}

/// For all of the value's uses.
static void pin(Value value, Attribute sharding) {
  OpBuilder b(value.getContext());
  b.setInsertionPointAfterValue(value);
  Value pinned = constrain(b, value, sharding, value.getLoc());
  value.replaceAllUsesExcept(pinned, pinned.getDefiningOp());
}

void normalizeAnnotations(ModuleOp module, StringRef entryName) {
  MLIRContext *context = module.getContext();
  FunctionOpInterface entry = findEntryFunction(module, entryName);
  auto isGspmd = [](Attribute sharding) {
    auto text = dyn_cast_if_present<StringAttr>(sharding);
    if (text && !text.getValue().contains("maximal") &&
        text.getValue().contains("devices="))
      throw Error("the module has GSPMD's shardings, which name no mesh; "
                  "export it with Shardy's");
    return static_cast<bool>(text);
  };
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isGspmd(op->getAttr("mhlo.sharding")) &&
        getCustomCallTarget(op).empty())
      op->removeAttr("mhlo.sharding");
    if (auto function = dyn_cast<FunctionOpInterface>(op);
        function && !function.isExternal()) {
      for (BlockArgument argument : function.getArguments()) {
        isGspmd(
            function.removeArgAttr(argument.getArgNumber(), "mhlo.sharding"));
        if (Attribute own =
                function.getArgAttr(argument.getArgNumber(), kShardingAttr);
            own && function != entry)
          pin(argument, own);
      }
      for (unsigned number = 0; number < function.getNumResults(); ++number)
        isGspmd(function.removeResultAttr(
            number, StringAttr::get(context, "mhlo.sharding")));
    }
    std::string list = getAttributeText(op, kShardingAttr);
    StringRef rest = StringRef(list).split('[').second;
    for (Value result : op->getResults()) {
      rest = rest.substr(rest.find('<'));
      StringRef own = rest.take_front(getGroupLength(rest));
      rest = rest.drop_front(own.size());
      if (!own.empty())
        pin(result, parseAttribute(("#sdy.sharding" + own).str(), context));
    }
    return isManualRegion(op) ? WalkResult::skip() : WalkResult::advance();
  });
}

namespace {

class Annotator {
public:
  explicit Annotator(const Plan &plan)
      : plan(plan), graph(plan.space->graph), choices(plan.space->choices),
        module(graph.getEntry()->getParentOfType<ModuleOp>()), symbols(module),
        b(module.getContext()) {}

  void run();

private:
  /// What one call of a function needs.
  struct Edits {
    llvm::MapVector<Value, Layout> pins;
    std::vector<std::pair<OpOperand *, SmallVector<Layout, 4>>> uses;
    std::vector<int> manualNodes;
    std::vector<std::pair<Operation *, StringAttr>> callees;
  };

  void declareMesh();
  Attribute getAttribute(Layout layout);
  void addEdits(int id);
  void apply(Edits &own, const IRMapping &mapping);
  void annotateCallees();

  const Plan &plan;
  const Graph &graph;
  Choices &choices;
  ModuleOp module;
  SymbolTable symbols;
  OpBuilder b;
  std::string meshSymbol;
  DenseMap<Layout, Attribute> attributes;
  std::map<CallSiteId, Edits> edits;
};

} // namespace

void Annotator::declareMesh() {
  Operation *declared = nullptr;
  for (Operation &op : module.getOps())
    if (op.getName().getStringRef() == "sdy.mesh" &&
        llvm::expectedToOptional(parseSdyMesh(getAttributeText(&op, "mesh"))) ==
            choices.mesh)
      declared = &op;
  if (!declared) {
    std::string axes =
        llvm::join(llvm::map_range(choices.mesh.axes,
                                   [](const Mesh::Axis &axis) {
                                     return '"' + axis.name +
                                            "\"=" + std::to_string(axis.size);
                                   }),
                   ", ");
    std::string name = "mesh";
    while (symbols.lookup(name))
      name += "_";
    b.setInsertionPointToStart(module.getBody());
    declared = b.create(module.getLoc(), b.getStringAttr("sdy.mesh"), {}, {},
                        {{"sym_name", b.getStringAttr(name)},
                         {"mesh", parseAttribute("#sdy.mesh<[" + axes + "]>",
                                                 b.getContext())}});
  }
  llvm::raw_string_ostream(meshSymbol) << FlatSymbolRefAttr::get(
      cast<StringAttr>(getOpAttribute(declared, "sym_name")));
  module->setAttr(
      "mhlo.num_partitions",
      b.getI32IntegerAttr(static_cast<int32_t>(choices.mesh.getSize())));
  module->setAttr("mhlo.num_replicas", b.getI32IntegerAttr(1));
}

Attribute Annotator::getAttribute(Layout layout) {
  Attribute &known = attributes[layout];
  if (!known)
    known = parseAttribute("#sdy.sharding" +
                               formatSharding(choices[layout], meshSymbol),
                           b.getContext());
  return known;
}

void Annotator::addEdits(int id) {
  const Node &node = graph.nodes[id];
  auto isAnchor = [](const Node &each) {
    return each.type->role == Role::Heavy || each.kind == Node::Kind::Carry;
  };
  auto addPin = [&](Value value, CallSiteId call, Layout layout) {
    edits[call].pins.try_emplace(value, layout);
  };
  for (auto [operand, use] : llvm::enumerate(node.operands)) {
    if (!use.source || getDims(use.source->get().getType()).empty())
      continue;
    // A constraint on a term of a sum would keep XLA from joining the terms'
    // reductions, or from moving them out of a loop.
    Layout last = plan.getLayout(id, operand);
    if (!choices[last].partial.empty())
      continue;
    if (graph.isConstant(use.tensor)) {
      if (isAnchor(node))
        edits[use.call].uses.push_back({use.source, {last}});
      continue;
    }
    auto [source, route] = plan.getRoute(id, operand);
    bool moves = route.size() > 1;
    // A partial sum is annotated with where it goes once it is reduced. XLA
    // moves only an all-reduce out of a loop.
    if (graph.getProducer(source).kind == Node::Kind::Carry)
      route[0] = choices.intern(choices[route[0]].dims);
    else if (!choices[route[0]].partial.empty())
      route.erase(route.begin());
    route.erase(llvm::unique(route), route.end());
    Layout first = route[0];
    if (moves || isAnchor(graph.getProducer(source)))
      addPin(graph.tensors[source].value, graph.tensors[source].call, first);
    if (moves || isAnchor(node))
      addPin(use.source->get(), use.call, first);
    if (route.size() > 1)
      edits[use.call].uses.emplace_back(use.source,
                                        ArrayRef(route).drop_front());
  }
  if (node.type->op && !node.operands.empty() &&
      needsManualRegion(node.type->op))
    edits[node.operands[0].call].manualNodes.push_back(id);
}

void Annotator::apply(Edits &own, const IRMapping &mapping) {
  // So that the first use of a shared reshard is the one that makes it.
  DenseMap<Operation *, size_t> positions;
  if (!own.uses.empty())
    own.uses[0].first->getOwner()->getParentOfType<FunctionOpInterface>().walk(
        [&](Operation *op) { positions.try_emplace(op, positions.size()); });
  llvm::sort(own.uses, [&](const auto &first, const auto &second) {
    auto place = [&](OpOperand *use) {
      return std::pair(positions.lookup(use->getOwner()),
                       use->getOperandNumber());
    };
    return place(first.first) < place(second.first);
  });
  for (auto [value, layout] : own.pins)
    pin(mapping.lookupOrDefault(value), getAttribute(layout));
  // XLA would repeat all but the first step of a reshard that each use had for
  // itself.
  DenseMap<std::tuple<Value, Layout, Block *>, Value> shared;
  for (const auto &[source, layouts] : own.uses) {
    Operation *user = mapping.lookupOrDefault(source->getOwner());
    OpOperand &operand = user->getOpOperand(source->getOperandNumber());
    b.setInsertionPoint(user);
    for (Layout layout : layouts) {
      Value &known = shared[{operand.get(), layout, user->getBlock()}];
      if (!known)
        known =
            constrain(b, operand.get(), getAttribute(layout), user->getLoc());
      operand.set(known);
    }
  }
  for (auto [call, callee] : own.callees)
    setOpAttribute(mapping.lookupOrDefault(call),
                   getOpAttribute(call, "callee") ? "callee" : "decomposition",
                   FlatSymbolRefAttr::get(callee));
  for (int id : own.manualNodes)
    makeManual(mapping.lookupOrDefault(graph.sites[graph.nodes[id].site].op),
               choices, plan.get(id), meshSymbol);
}

/// A function gets one copy for each way in which its calls are sharded.
void Annotator::annotateCallees() {
  DenseMap<llvm::hash_code, StringAttr> versions;
  SetVector<Operation *> originals;
  // A call's site comes after its caller's.
  while (!edits.empty() && edits.rbegin()->first > 0) {
    auto entry = edits.extract(std::prev(edits.end()));
    Edits &own = entry.mapped();
    const CallSite &site = graph.sites[entry.key()];
    Operation *function = site.bodies[0].block->getParentOp();
    llvm::hash_code key =
        llvm::hash_combine(function, llvm::hash_combine_range(own.pins),
                           llvm::hash_combine_range(own.callees));
    for (const auto &[source, layouts] : own.uses)
      key = llvm::hash_combine(key, source, llvm::hash_combine_range(layouts));
    for (int id : own.manualNodes)
      key = llvm::hash_combine(key, &plan.get(id));
    StringAttr &name = versions[key];
    if (!name) {
      IRMapping mapping;
      Operation *copy = function->clone(mapping);
      name = symbols.insert(copy, std::next(function->getIterator()));
      apply(own, mapping);
      originals.insert(function);
    }
    CallSiteId caller = site.parent;
    while (caller > 0 && graph.sites[caller].bodies[0].block->getParentOp() ==
                             graph.sites[caller].op)
      caller = graph.sites[caller].parent;
    edits[caller].callees.emplace_back(site.op, name);
  }
  apply(edits[0], IRMapping());
  for (bool erased = true; erased;) {
    DenseSet<Attribute> referenced = findReferencedSymbols(module);
    erased = originals.remove_if([&](Operation *function) {
      bool isUnused =
          !referenced.contains(SymbolTable::getSymbolName(function)) &&
          SymbolTable::getSymbolVisibility(function) !=
              SymbolTable::Visibility::Public;
      if (isUnused)
        symbols.erase(function);
      return isUnused;
    });
  }
}

void Annotator::run() {
  declareMesh();
  FunctionOpInterface entry = graph.getEntry();
  SmallVector<DictionaryAttr> arguments, results;
  auto add = [&](SmallVector<DictionaryAttr> &all, DictionaryAttr old,
                 Type type, Layout layout) {
    NamedAttrList own(old);
    if (isa<RankedTensorType>(type))
      own.set(kShardingAttr, getAttribute(layout));
    all.push_back(own.getDictionary(b.getContext()));
  };
  for (auto [number, node] : llvm::enumerate(graph.arguments))
    add(arguments, entry.getArgAttrDict(number),
        entry.getArgumentTypes()[number], plan.get(node).layouts[0]);
  for (auto [number, node] : llvm::enumerate(graph.results))
    add(results, entry.getResultAttrDict(number),
        entry.getResultTypes()[number], plan.get(node).layouts[0]);
  entry.setAllArgAttrs(arguments);
  entry.setAllResultAttrs(results);
  for (int id = 0; id < std::ssize(graph.nodes); ++id)
    if (!graph.nodes[id].isConstant)
      addEdits(id);
  annotateCallees();
}

void annotate(const Plan &plan) { Annotator(plan).run(); }

} // namespace mlir::prof::autoshard
