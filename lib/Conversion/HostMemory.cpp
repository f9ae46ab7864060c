// Follows tensors that live in the host's memory, as offloaded state does. JAX
// marks a move to the device whether or not the tensor is there already, so
// only its source tells a transfer from a mere annotation.

#include "HostMemory.h"
#include "prof/Frontend/XlaNames.h"

namespace mlir::prof {

bool isHostArgument(FunctionOpInterface function, unsigned position) {
  auto kind =
      function.getArgAttrOfType<StringAttr>(position, "mhlo.memory_kind");
  return kind && kind.getValue().ends_with("host");
}

/// The memory that one of JAX's annotations puts its result in; else empty.
static StringRef getPlacement(Operation *op) {
  if (getCustomCallTarget(op) != "annotate_device_placement" ||
      op->getNumOperands() != 1)
    return "";
  auto fields = op->getAttrOfType<DictionaryAttr>("mhlo.frontend_attributes");
  auto memory =
      fields ? fields.getAs<StringAttr>("_xla_buffer_placement") : StringAttr();
  return memory ? memory.getValue() : "";
}

static HostTransfer getFeed(Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (name == "send" || name == "recv")
    if (auto flag = dyn_cast_if_present<BoolAttr>(
            getOpAttribute(op, "is_host_transfer"));
        flag && flag.getValue())
      name = name == "send" ? "outfeed" : "infeed";
  if (StringRef own = op->getName().getStringRef();
      own == xla::kToHostOp || own == xla::kToDeviceOp)
    name = own == xla::kToHostOp ? "outfeed" : "infeed";
  return name == "outfeed"  ? HostTransfer::ToHost
         : name == "infeed" ? HostTransfer::ToDevice
                            : HostTransfer::None;
}

/// Whether the op only moves data, so that XLA leaves its result on the host.
static bool onlyMovesData(Operation *op) {
  return getCustomCallTarget(op) == "Sharding" ||
         llvm::is_contained({"reshape", "slice", "dynamic_slice",
                             "dynamic_update_slice", "broadcast_in_dim", "copy",
                             "sharding_constraint", "reshard"},
                            op->getName().stripDialect());
}

namespace {
class HostMemoryFinder {
public:
  explicit HostMemoryFinder(MutableArrayRef<CallSite> sites) : sites(sites) {}

  void visit(CallSite &site);

  /// On the call path that is being visited.
  DenseSet<Value> onHost;
  /// Tensors that the host's data is written into, and that XLA therefore
  /// allocates there, as it does a loop's stack of offloaded activations.
  DenseSet<Value> targets;

private:
  void set(Value value, bool isOnHost) {
    if (isOnHost)
      onHost.insert(value);
    else
      onHost.erase(value);
  }
  /// Pairs the last of each, since a counter or a predicate comes first.
  void pass(ValueRange from, ValueRange to) {
    size_t count = std::min(from.size(), to.size());
    for (auto [source, target] :
         llvm::zip(from.take_back(count), to.take_back(count)))
      set(target, onHost.contains(source));
  }
  void addTarget(Value value);
  void visitLeaf(CallSite &site);

  MutableArrayRef<CallSite> sites;
  /// For a block's argument, what its container passes to it.
  DenseMap<Value, Value> sources;
};
} // namespace

void HostMemoryFinder::addTarget(Value value) {
  while (sources.contains(value))
    value = sources.lookup(value);
  if (Operation *op = value.getDefiningOp();
      op && op->getName().stripDialect() == "broadcast_in_dim")
    targets.insert(value);
}

void HostMemoryFinder::visitLeaf(CallSite &site) {
  Operation *op = site.op;
  StringRef placement = getPlacement(op);
  site.transfer = getFeed(op);
  if (onHost.empty() && targets.empty() && placement.empty())
    return;
  if (op->getName().stripDialect() == "optimization_barrier")
    return pass(op->getOperands(), op->getResults());
  bool readsHost = llvm::any_of(op->getOperands(), [&](Value operand) {
    return onHost.contains(operand);
  });
  bool isTarget =
      op->getNumResults() == 1 && targets.contains(op->getResult(0));
  site.isOnHost = placement.ends_with("host") ||
                  ((readsHost || isTarget) && onlyMovesData(op));
  if (readsHost && op->getName().stripDialect() == "dynamic_update_slice")
    addTarget(op->getOperand(0));
  if (!placement.empty() && site.isOnHost != readsHost)
    site.transfer =
        site.isOnHost ? HostTransfer::ToHost : HostTransfer::ToDevice;
  for (Value result : op->getResults())
    set(result, site.isOnHost);
}

void HostMemoryFinder::visit(CallSite &site) {
  if (site.kind == CallSite::Kind::Leaf)
    return visitLeaf(site);
  for (const CallSite::Body &body : site.bodies) {
    pass(site.op->getOperands(), body.block->getArguments());
    for (auto [operand, argument] :
         llvm::zip(site.op->getOperands(), body.block->getArguments()))
      sources[argument] = operand;
    for (CallSiteId inner : body.sites)
      visit(sites[inner]);
  }
  pass(site.bodies.back().block->back().getOperands(), site.op->getResults());
}

void findHostMemory(MutableArrayRef<CallSite> sites) {
  HostMemoryFinder finder(sites);
  auto entry = cast<FunctionOpInterface>(sites[0].op);
  for (BlockArgument argument : entry.getArguments())
    if (isHostArgument(entry, argument.getArgNumber()))
      finder.onHost.insert(argument);
  finder.visit(sites[0]);
  // A target is made before it is known to be one.
  if (!finder.targets.empty())
    finder.visit(sites[0]);
}

} // namespace mlir::prof
