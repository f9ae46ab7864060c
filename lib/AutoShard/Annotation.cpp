// Constraints go on both sides of each reshard, and around heavy ops and loops.
// Shardy's propagation has no choice left for the maps between those.

#include "Plans.h"

#include "prof/Dialect/IR/HloAttributes.h"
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
  std::string format(Layout layout) const {
    return "<" + meshSymbol + ", " + choices[layout].formatDims() + ">";
  }
  Attribute getAttribute(Layout layout);
  Layout getReduced(int tensor, ArrayRef<Layout> route);
  void addEdits(int id);
  void makeManual(Operation *op, const Choice &choice);
  void apply(const Edits &own, const IRMapping &mapping);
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
    known = parseAttribute("#sdy.sharding" + format(layout), b.getContext());
  return known;
}

/// A partial sum is annotated with where it goes once it is reduced. For the
/// terms of a sum that is where the sum goes, and XLA then joins their
/// reductions.
Layout Annotator::getReduced(int tensor, ArrayRef<Layout> route) {
  for (Layout layout : route)
    if (choices[layout].partial.empty())
      return layout;
  int sum = graph.nodes[graph.tensors[tensor].uses[0].first].results[0];
  if (graph.tensors[sum].uses.empty())
    return choices.intern(choices[route[0]].dims);
  auto [user, operand] = graph.tensors[sum].uses[0];
  return getReduced(sum, plan.getRoute(user, operand).second);
}

void Annotator::addEdits(int id) {
  const Node &node = graph.nodes[id];
  auto isAnchor = [](const Node &each) {
    return each.type->role == Role::Heavy || each.kind == Node::Kind::Carry;
  };
  auto addPin = [&](Value value, CallSiteId call, Layout layout) {
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument || argument.getOwner() != &graph.getEntry().front())
      edits[call].pins.try_emplace(value, layout);
  };
  for (auto [operand, use] : llvm::enumerate(node.operands)) {
    if (!use.source || getDims(use.source->get().getType()).empty())
      continue;
    if (graph.isConstant(use.tensor)) {
      if (isAnchor(node))
        edits[use.call].uses.push_back(
            {use.source, {plan.getLayout(id, operand)}});
      continue;
    }
    auto [source, route] = plan.getRoute(id, operand);
    Layout first = getReduced(source, route);
    bool moves = route.size() > 1 || first != route[0];
    if (moves || isAnchor(graph.getProducer(source)))
      addPin(graph.tensors[source].value, graph.tensors[source].call, first);
    if (moves || isAnchor(node))
      addPin(use.source->get(), use.call, first);
    if (const Layout *start = llvm::find(route, first);
        start != route.end() && start + 1 != route.end())
      edits[use.call].uses.push_back(
          {use.source, {start + 1, std::as_const(route).end()}});
  }
  // XLA's partitioner knows no way to split cuDNN's calls.
  if (node.type->op && !node.operands.empty() &&
      hlo::CudnnAttention::read(node.type->op))
    edits[node.operands[0].call].manualNodes.push_back(id);
}

void Annotator::makeManual(Operation *op, const Choice &choice) {
  ArrayRef<Layout> inputs =
      ArrayRef(choice.layouts).take_front(op->getNumOperands());
  SmallVector<OpResult> used;
  SmallVector<Layout> outputs;
  for (auto [result, layout] : llvm::zip(
           op->getResults(), llvm::drop_begin(choice.layouts, inputs.size())))
    if (!result.use_empty()) {
      used.push_back(result);
      outputs.push_back(layout);
    }
  auto formatAll = [&](ArrayRef<Layout> layouts) {
    std::string list = llvm::join(
        llvm::map_range(layouts, [&](Layout each) { return format(each); }),
        ", ");
    return parseAttribute("#sdy.sharding_per_value<[" + list + "]>",
                          b.getContext());
  };
  Sharding all{choices.mesh,
               {llvm::to_vector<4>(llvm::seq<int>(choices.mesh.axes.size()))}};
  OperationState state(
      op->getLoc(), "sdy.manual_computation", op->getOperands(),
      llvm::map_to_vector(used, [](Value each) { return each.getType(); }),
      {{"in_shardings", formatAll(inputs)},
       {"out_shardings", formatAll(outputs)},
       {"manual_axes",
        parseAttribute(("#sdy<manual_axes" +
                        StringRef(all.formatDims()).drop_front().drop_back() +
                        ">")
                           .str(),
                       b.getContext())}});
  state.addRegion();
  b.setInsertionPoint(op);
  Operation *region = b.create(state);
  Block *body = b.createBlock(&region->getRegion(0));
  for (auto [type, layout] : llvm::zip(op->getOperandTypes(), inputs))
    body->addArgument(choices.getLocalType(type, layout), op->getLoc());
  Operation *local = b.clone(*op);
  local->setOperands(body->getArguments());
  for (auto [result, layout] :
       llvm::zip(local->getResults(),
                 llvm::drop_begin(choice.layouts, inputs.size())))
    result.setType(choices.getLocalType(result.getType(), layout));
  adaptToLocalTypes(local, op);
  b.create(op->getLoc(), b.getStringAttr("sdy.return"),
           llvm::map_to_vector(used, [&](OpResult each) -> Value {
             return local->getResult(each.getResultNumber());
           }));
  for (auto [old, fresh] : llvm::zip(used, region->getResults()))
    old.replaceAllUsesWith(fresh);
  op->erase();
}

void Annotator::apply(const Edits &own, const IRMapping &mapping) {
  for (auto [value, layout] : own.pins)
    pin(mapping.lookupOrDefault(value), getAttribute(layout));
  for (const auto &[source, layouts] : own.uses) {
    Operation *user = mapping.lookupOrDefault(source->getOwner());
    OpOperand &operand = user->getOpOperand(source->getOperandNumber());
    b.setInsertionPoint(user);
    for (Layout layout : layouts)
      operand.set(
          constrain(b, operand.get(), getAttribute(layout), user->getLoc()));
  }
  for (auto [call, callee] : own.callees)
    setOpAttribute(mapping.lookupOrDefault(call),
                   getOpAttribute(call, "callee") ? "callee" : "decomposition",
                   FlatSymbolRefAttr::get(callee));
  for (int id : own.manualNodes)
    makeManual(mapping.lookupOrDefault(graph.sites[graph.nodes[id].site].op),
               plan.get(id));
}

/// A function gets one copy for each way in which its calls are sharded.
void Annotator::annotateCallees() {
  DenseMap<llvm::hash_code, StringAttr> versions;
  SetVector<Operation *> originals;
  // A call's site comes after its caller's.
  while (!edits.empty() && edits.rbegin()->first > 0) {
    auto entry = edits.extract(std::prev(edits.end()));
    const Edits &own = entry.mapped();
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
