#include "Plans.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "prof/Comm/Collective.h"

namespace mlir::prof::autoshard {
namespace {

class Partitioner {
public:
  explicit Partitioner(const Plan &plan)
      : plan(plan), graph(plan.space->graph), choices(plan.space->choices),
        b(graph.sites[0].op->getContext()), values(graph.tensors.size()) {}

  OwningOpRef<ModuleOp> run();

private:
  Type getLocalType(int tensor) const {
    return choices.getLocalType(graph.tensors[tensor].value.getType(),
                                plan.getLayout(tensor));
  }
  Value create(StringRef name, Value input, Type type,
               ArrayRef<NamedAttribute> attributes);
  Value slice(Value value, Type type);
  Value reshard(Value value, ShapedType type, Layout from, Layout to);
  Value makeConstant(int tensor, Layout layout);
  Value get(int node, unsigned operand);
  Operation *copy(Operation *op, ValueRange operands, TypeRange types,
                  bool withRegions);
  void addOp(int id);
  void addPorts(CallSiteId id);
  void addBody(const CallSite::Body &body);

  const Plan &plan;
  const Graph &graph;
  Choices &choices;
  OpBuilder b;
  Block *body = nullptr;
  std::vector<Value> values;
  /// As XLA does, it reshards a tensor once for all uses in a block.
  DenseMap<std::tuple<int, Layout, Block *>, Value> copies;
  std::map<MeshAxes, DenseIntElementsAttr> groups;
};

} // namespace

Value Partitioner::create(StringRef name, Value input, Type type,
                          ArrayRef<NamedAttribute> attributes) {
  return b
      .create(input.getLoc(), b.getStringAttr("stablehlo." + name), input, type,
              attributes)
      ->getResult(0);
}

Value Partitioner::slice(Value value, Type type) {
  if (value.getType() == type)
    return value;
  auto fill = [&](int64_t each) {
    return b.getDenseI64ArrayAttr(Shape(getDims(type).size(), each));
  };
  return create("slice", value, type,
                {{"start_indices", fill(0)},
                 {"strides", fill(1)},
                 {"limit_indices", b.getDenseI64ArrayAttr(getDims(type))}});
}

Value Partitioner::reshard(Value value, ShapedType type, Layout from,
                           Layout to) {
  auto getType = [&](ArrayRef<MeshAxes> dims) {
    return choices.getLocalType(type, choices.intern(to_vector<4>(dims)));
  };
  for (const ReshardStep &step :
       llvm::cantFail(planResharding(type, choices[from], choices[to]))) {
    bool permutes = step.collective == comm::Collective::SendRecv;
    MeshAxes axes = step.axes;
    llvm::sort(axes);
    DenseIntElementsAttr own = permutes ? nullptr : groups[axes];
    if (!own) {
      Shape flat;
      for (const Shape &line : choices.mesh.getGroups(axes))
        for (auto [position, device] : llvm::enumerate(line)) {
          flat.push_back(device);
          flat.append(permutes,
                      line[(position + line.size() / 2) % line.size()]);
        }
      int64_t width = permutes ? 2 : choices.mesh.getSize(axes);
      own = DenseIntElementsAttr::get(
          RankedTensorType::get({std::ssize(flat) / width, width},
                                b.getI64Type()),
          flat);
      if (!permutes)
        groups[axes] = own;
    }
    value =
        create(permutes ? "collective_permute" : getName(step.collective),
               slice(value, getType(step.before)), getType(step.after),
               {{permutes ? "source_target_pairs" : "replica_groups", own}});
    // The simulator would take it for a reduce-scatter in more cases than XLA
    // does.
    if (step.collective == comm::Collective::AllReduce)
      value = create("optimization_barrier", value, value.getType(), {});
  }
  return slice(value, choices.getLocalType(type, to));
}

Operation *Partitioner::copy(Operation *op, ValueRange operands,
                             TypeRange types, bool withRegions) {
  IRMapping mapping;
  mapping.map(op->getOperands(), operands);
  // A reduction's body may use a constant from outside.
  if (withRegions)
    op->walk([&](Operation *inner) {
      for (Value used : inner->getOperands())
        if (Operation *outer = used.getDefiningOp(); inner != op && outer &&
                                                     !op->isAncestor(outer) &&
                                                     !mapping.contains(used))
          mapping.map(used,
                      outer->getNumOperands() == 0
                          ? Value(b.clone(*outer)->getResult(0))
                          : body->addArgument(used.getType(), used.getLoc()));
    });
  Operation *own =
      withRegions ? b.clone(*op, mapping) : b.cloneWithoutRegions(*op, mapping);
  own->setOperands(operands);
  for (auto [result, type] : llvm::zip(own->getResults(), types))
    result.setType(type);
  own->removeAttr("sdy.sharding");
  adaptToLocalTypes(own, op);
  return own;
}

/// Computes only the device's part, if the op's rule has a way to.
Value Partitioner::makeConstant(int tensor, Layout layout) {
  if (Value known = copies.lookup({tensor, layout, b.getBlock()}))
    return known;
  const Node &node = graph.getProducer(tensor);
  Operation *op = graph.sites[node.site].op;
  ArrayRef<Choice> all = choices.get(*node.type);
  const Choice *choice = llvm::find_if(
      all, [&](const Choice &each) { return each.layouts.back() == layout; });
  if (Attribute data = getOpAttribute(op, "value");
      choice == all.end() || (data && !isa<SplatElementsAttr>(data)))
    choice = all.begin();
  SmallVector<Value> operands;
  for (auto [use, own] : llvm::zip(node.operands, choice->layouts))
    operands.push_back(makeConstant(use.tensor, own));
  Type type = node.type->types.back();
  Value value = copy(op, operands,
                     choices.getLocalType(type, choice->layouts.back()), true)
                    ->getResult(0);
  return copies[{tensor, layout, b.getBlock()}] =
             slice(value, choices.getLocalType(type, layout));
}

Value Partitioner::get(int node, unsigned operand) {
  if (int tensor = graph.nodes[node].operands[operand].tensor;
      graph.isConstant(tensor))
    return makeConstant(tensor, plan.getLayout(node, operand));
  auto [tensor, route] = plan.getRoute(node, operand);
  Value value = values[tensor];
  for (auto [from, to] : llvm::zip(route, llvm::drop_begin(route))) {
    Value &known = copies[{tensor, to, b.getBlock()}];
    if (!known)
      known = reshard(value,
                      cast<ShapedType>(graph.tensors[tensor].value.getType()),
                      from, to);
    value = known;
  }
  return value;
}

void Partitioner::addOp(int id) {
  const Node &node = graph.nodes[id];
  if (node.isConstant)
    return;
  auto operands =
      llvm::map_to_vector(llvm::seq<unsigned>(node.operands.size()),
                          [&](unsigned operand) { return get(id, operand); });
  auto types = llvm::map_to_vector(
      node.results, [&](int tensor) { return getLocalType(tensor); });
  ValueRange results = operands;
  if (node.type->op)
    results =
        copy(graph.sites[node.site].op, operands, types, /*withRegions=*/true)
            ->getResults();
  for (auto [tensor, value] : llvm::zip(node.results, results))
    values[tensor] = value;
}

/// For a loop, a conditional or a barrier.
void Partitioner::addPorts(CallSiteId id) {
  const CallSite &site = graph.sites[id];
  ArrayRef<int> ports = graph.getNodes(id), all = ports;
  bool isLoop = site.kind == CallSite::Kind::Loop,
       branches = site.kind == CallSite::Kind::Conditional;
  ports = ports.drop_back(isLoop).drop_front(branches);
  auto getAll = [&](ArrayRef<int> nodes, unsigned operand) {
    return llvm::map_to_vector(nodes,
                               [&](int node) { return get(node, operand); });
  };
  auto types = llvm::map_to_vector(ports, [&](int node) {
    return getLocalType(graph.nodes[node].results.back());
  });
  Operation *own = copy(site.op, getAll(branches ? all.take_front() : ports, 0),
                        types, /*withRegions=*/false);
  for (auto [number, body] : llvm::enumerate(site.bodies)) {
    OpBuilder::InsertionGuard guard(b);
    Block *block = b.createBlock(&own->getRegion(number));
    for (auto [node, type] : llvm::zip(isLoop ? ports : ArrayRef<int>(), types))
      values[graph.nodes[node].results[0]] =
          block->addArgument(type, own->getLoc());
    addBody(body);
    copy(&body.block->back(),
         isLoop && number == 0 ? getAll(all.back(), 0) : getAll(ports, number),
         {},
         /*withRegions=*/false);
  }
  for (auto [node, result] : llvm::zip(ports, own->getResults()))
    values[graph.nodes[node].results.back()] = result;
}

void Partitioner::addBody(const CallSite::Body &body) {
  for (CallSiteId id : body.sites) {
    ArrayRef<int> nodes = graph.getNodes(id);
    if (!nodes.empty() && graph.nodes[nodes[0]].kind == Node::Kind::Op)
      addOp(nodes[0]);
    else if (!nodes.empty())
      addPorts(id);
    else if (graph.sites[id].kind == CallSite::Kind::Call)
      addBody(graph.sites[id].bodies[0]);
  }
}

OwningOpRef<ModuleOp> Partitioner::run() {
  FunctionOpInterface entry = graph.getEntry();
  OwningOpRef<ModuleOp> module = ModuleOp::create(entry.getLoc());
  module.get()->setAttr(
      "mhlo.num_partitions",
      b.getI32IntegerAttr(static_cast<int32_t>(choices.mesh.getSize())));
  b.setInsertionPointToEnd(module->getBody());
  auto function = func::FuncOp::create(b, entry.getLoc(), entry.getName(),
                                       b.getFunctionType({}, {}));
  // Manual regions and reductions name meshes and call functions.
  for (Operation &other : *entry->getBlock())
    if (&other != entry)
      b.clone(other);
  body = function.addEntryBlock();
  b.setInsertionPointToEnd(body);
  for (auto [node, argument] :
       llvm::zip(graph.arguments, entry.getArguments())) {
    int tensor = graph.nodes[node].results[0];
    values[tensor] = body->addArgument(getLocalType(tensor), argument.getLoc());
  }
  addBody(graph.sites[0].bodies[0]);
  auto results = llvm::map_to_vector(graph.results,
                                     [&](int node) { return get(node, 0); });
  func::ReturnOp::create(b, entry.getLoc(), results);
  function.setType(b.getFunctionType(body->getArgumentTypes(),
                                     ValueRange(results).getTypes()));
  SmallVector<DictionaryAttr> attributes;
  for (unsigned number = 0; number < body->getNumArguments(); ++number) {
    NamedAttrList own(number < entry.getNumArguments()
                          ? entry.getArgAttrDict(number)
                          : nullptr);
    own.erase("sdy.sharding");
    attributes.push_back(own.getDictionary(b.getContext()));
  }
  function.setAllArgAttrs(attributes);
  return module;
}

OwningOpRef<ModuleOp> makePerDeviceModule(const Plan &plan) {
  return Partitioner(plan).run();
}

} // namespace mlir::prof::autoshard
