#include "DataLinks.h"

#include "prof/Dialect/IR/Shapes.h"
#include "prof/Export/StepReport.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {
namespace {

/// Follows values through calls and loops, in program order.
class LinkFinder {
public:
  LinkFinder(const CallSiteTree &sites, ArrayRef<int> nodeOfSite)
      : sites(sites), nodeOfSite(nodeOfSite) {}

  /// Where a value comes from: a node, or one of the entry's arguments.
  struct Origin {
    int node = -1, parameter = -1;
  };
  SmallVector<Origin> follow(const CallSite::Body &body,
                             ArrayRef<Origin> arguments);

  /// The largest tensor between two nodes, and whether it is a parameter.
  std::map<std::tuple<int, int, bool>, Type> largest;

private:
  void use(Origin origin, Type type, int node);

  const CallSiteTree &sites;
  ArrayRef<int> nodeOfSite;
  DenseMap<Value, Origin> origins;
  DenseMap<int, int> lastUsers;
};

} // namespace

void LinkFinder::use(Origin origin, Type type, int node) {
  int from = origin.node;
  if (origin.parameter >= 0)
    from = std::exchange(
        lastUsers.try_emplace(origin.parameter, -1).first->second, node);
  // A recording's tensors have strides.
  if (auto memref = dyn_cast<MemRefType>(type))
    type = RankedTensorType::get(memref.getShape(), memref.getElementType());
  if (from < 0 || from == node || !isSupportedTensor(type))
    return;
  if (Type &known = largest[{from, node, origin.parameter >= 0}];
      !known || getByteSize(type) > getByteSize(known))
    known = type;
}

SmallVector<LinkFinder::Origin> LinkFinder::follow(const CallSite::Body &body,
                                                   ArrayRef<Origin> arguments) {
  auto lookUp = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return origins.lookup(value); });
  };
  // A loop's bounds and counter come first, so the two lists align at their
  // ends.
  auto bind = [&](ValueRange values, ArrayRef<Origin> from) {
    size_t count = std::min(values.size(), from.size());
    for (auto [value, origin] :
         llvm::zip(values.take_back(count), from.take_back(count)))
      origins[value] = origin;
  };
  bind(body.block->getArguments(), arguments);
  for (CallSiteId id : body.sites) {
    Operation *op = sites[id].op;
    SmallVector<Origin> operands = lookUp(op->getOperands()),
                        results(op->getNumResults(), {nodeOfSite[id]});
    for (const CallSite::Body &inner : sites[id].bodies)
      results = follow(inner, operands);
    for (auto [origin, type] : llvm::zip(operands, op->getOperandTypes()))
      if (nodeOfSite[id] >= 0)
        use(origin, type, nodeOfSite[id]);
    bind(op->getResults(), results);
  }
  return lookUp(body.block->back().getOperands());
}

std::vector<WorkflowGraph::Link> findDataLinks(const CallSiteTree &sites,
                                               ArrayRef<int> nodeOfSite,
                                               size_t nodes) {
  const CallSite::Body &entry = sites[0].bodies[0];
  SmallVector<LinkFinder::Origin> parameters;
  for (BlockArgument argument : entry.block->getArguments())
    parameters.push_back({-1, static_cast<int>(argument.getArgNumber())});
  LinkFinder finder(sites, nodeOfSite);
  finder.follow(entry, parameters);
  auto all = llvm::to_vector_of<std::pair<std::tuple<int, int, bool>, Type>>(
      finder.largest);
  llvm::sort(all, [](const auto &a, const auto &b) {
    return std::pair(-getByteSize(a.second), a.first) <
           std::pair(-getByteSize(b.second), b.first);
  });
  std::vector<WorkflowGraph::Link> links;
  // More would hide the nodes.
  for (auto [ends, type] :
       ArrayRef(all).take_front(std::max<size_t>(nodes / 2, 16))) {
    std::string shape = llvm::formatv("{0}", type);
    auto [from, to, isParameter] = ends;
    links.push_back({static_cast<size_t>(from), static_cast<size_t>(to),
                     StringRef(shape).split('<').second.drop_back().str() +
                         ", " + formatBytes(getByteSize(type)),
                     isParameter});
  }
  return links;
}

} // namespace mlir::prof
