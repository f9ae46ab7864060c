#include "prof/Conversion/CallSiteTree.h"

#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/StringExtras.h"

#include "ATen/ATenToProf.h"
#include "HostMemory.h"
#include "prof/Frontend/XlaNames.h"

namespace mlir::prof {

StringRef getCustomCallTarget(Operation *op) {
  auto target = op->getName().getStringRef().ends_with("hlo.custom_call")
                    ? dyn_cast_if_present<StringAttr>(
                          getOpAttribute(op, "call_target_name"))
                    : StringAttr();
  return target ? target.getValue() : "";
}

std::optional<CollectiveKind> getCollectiveKind(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "pytorch") {
    auto kind = op->getAttrOfType<StringAttr>("collective");
    return kind ? symbolizeCollectiveKind(kind) : std::nullopt;
  }
  if (!llvm::is_contained({"stablehlo", "mhlo", "sdy", "shard"}, dialect))
    return std::nullopt;
  if (getCustomCallTarget(op) == "ragged_all_to_all")
    return CollectiveKind::RaggedAllToAll;
  std::optional<CollectiveKind> kind =
      symbolizeCollectiveKind(op->getName().stripDialect());
  // In StableHLO, ops of these names stay on one device.
  if (kind && dialect != "shard" &&
      llvm::is_contained({CollectiveKind::Broadcast, CollectiveKind::Gather,
                          CollectiveKind::Reduce, CollectiveKind::Scatter},
                         *kind))
    return std::nullopt;
  return kind;
}

bool isCollective(Operation *op) {
  return isa<CollectiveOp>(op) || getCollectiveKind(op);
}

static bool touchesTensors(Operation *loop) {
  return loop
      ->walk([](Operation *op) {
        return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static constexpr size_t kMaxSites = 5'000'000, kMaxDepth = 200;

class CallSiteTree::Builder {
public:
  /// How many sites `add` would make, or any number above the limit.
  size_t count(Operation *op, size_t depth);
  LogicalResult add(Operation *op, CallSiteId parent);

  std::vector<CallSite> sites;

private:
  /// Sets the site's kind, and returns the regions that it runs.
  MutableArrayRef<Region> classify(CallSite &site, bool isEntry);

  SymbolTableCollection symbols;
  SmallVector<Operation *> active;
  DenseMap<Region *, size_t> counts;
};

MutableArrayRef<Region> CallSiteTree::Builder::classify(CallSite &site,
                                                        bool isEntry) {
  Operation *op = site.op;
  StringRef name = op->getName().getStringRef();
  auto is = [&](std::initializer_list<StringRef> names) {
    return llvm::is_contained(names, name);
  };
  MutableArrayRef<Region> regions = op->getRegions();

  if (!isEntry && op->hasAttr(kGivenAttr))
    return {};
  if (is({"func.call", "stablehlo.composite", "mhlo.composite"})) {
    auto name = dyn_cast_if_present<SymbolRefAttr>(
        getOpAttribute(op, is({"func.call"}) ? "callee" : "decomposition"));
    Operation *callee =
        name ? symbols.lookupNearestSymbolFrom(op, name) : nullptr;
    regions = isa_and_present<FunctionOpInterface>(callee)
                  ? callee->getRegions()
                  : MutableArrayRef<Region>();
    // A view stands for no tensor, so it cannot be followed into a callee.
    if (llvm::any_of(op->getOperands(), [](Value operand) {
          return isa<BaseMemRefType>(operand.getType()) &&
                 isa_and_present<ViewLikeOpInterface>(operand.getDefiningOp());
        }))
      return {};
    site.kind = CallSite::Kind::Call;
  } else if (regions.empty()) {
    return {};
  } else if (isEntry ||
             is({"sdy.manual_computation", "sdy.named_computation",
                 "stablehlo.async_start", xla::kKernelOp}) ||
             (is({"scf.execute_region"}) && touchesTensors(op))) {
    site.kind = CallSite::Kind::Call;
  } else if (is({"stablehlo.while", "mhlo.while", "tosa.while_loop",
                 "prof.while"}) ||
             (is({"scf.for", "scf.while"}) && touchesTensors(op))) {
    site.kind = CallSite::Kind::Loop;
  } else if (is({"stablehlo.if", "stablehlo.case", "mhlo.if", "mhlo.case",
                 "tosa.cond_if", "prof.case"}) ||
             (is({"scf.if", "scf.index_switch"}) && touchesTensors(op))) {
    site.kind = CallSite::Kind::Conditional;
  }
  if (regions.empty() || !llvm::all_of(regions, [](Region &region) {
        return region.hasOneBlock() && !region.front().empty();
      }))
    site.kind = CallSite::Kind::Leaf;
  return site.kind == CallSite::Kind::Leaf ? MutableArrayRef<Region>()
                                           : regions;
}

size_t CallSiteTree::Builder::count(Operation *op, size_t depth) {
  CallSite site{op, CallSite::Kind::Leaf, 0, {}};
  size_t total = depth < kMaxDepth ? 1 : kMaxSites + 1;
  for (Region &region : classify(site, depth == 0)) {
    // A recursive call counts nothing here, and `add` reports it.
    if (total <= kMaxSites && counts.try_emplace(&region).second) {
      size_t own = 0;
      for (Operation &inner : llvm::drop_end(region.front()))
        own += count(&inner, depth + 1);
      counts[&region] = own;
    }
    total += counts.lookup(&region);
  }
  return std::min(total, kMaxSites + 1);
}

static LogicalResult reportSize(Operation *op) {
  return emitError(op->getLoc())
         << "with its calls inlined, the model has more than " << kMaxSites
         << " ops or " << kMaxDepth << " levels of nesting";
}

LogicalResult CallSiteTree::Builder::add(Operation *op, CallSiteId parent) {
  if (sites.size() >= kMaxSites || active.size() >= kMaxDepth)
    return reportSize(op);
  CallSiteId id = sites.size();
  sites.push_back({op, CallSite::Kind::Leaf, parent, {}});
  for (Region &region : classify(sites.back(), id == 0)) {
    if (llvm::is_contained(active, region.getParentOp()))
      return emitError(op->getLoc(),
                       "this call is recursive, so it has no fixed cost; give "
                       "its time with prof.given_us");
    if (isa<FunctionOpInterface>(region.getParentOp()) &&
        region.getParentOp()->hasAttr(kGivenAttr))
      return emitError(region.getLoc())
             << kGivenAttr << " belongs on the calls, not on the function";
    active.push_back(region.getParentOp());
    CallSite::Body body{&region.front(), {}};
    for (Operation &inner : llvm::drop_end(region.front())) {
      body.sites.push_back(sites.size());
      if (failed(add(&inner, id)))
        return failure();
    }
    sites[id].bodies.push_back(std::move(body));
    active.pop_back();
  }
  return success();
}

FailureOr<CallSiteTree> CallSiteTree::build(FunctionOpInterface entry) {
  Builder builder;
  if (builder.count(entry, 0) > kMaxSites)
    return reportSize(entry);
  if (failed(builder.add(entry, 0)))
    return failure();
  if (builder.sites[0].kind == CallSite::Kind::Leaf)
    return emitError(entry.getLoc(),
                     "the entry function has unstructured control flow; raise "
                     "it with `mlir-opt --lift-cf-to-scf`");
  findHostMemory(builder.sites);
  if (isRecordedFunction(entry))
    for (CallSite &site : builder.sites)
      site.transfer = getRecordedTransfer(site.op);
  CallSiteTree tree;
  tree.sites = std::move(builder.sites);
  return tree;
}

DenseSet<Attribute> findReferencedSymbols(ModuleOp module) {
  DenseSet<Attribute> names;
  AttrTypeWalker walker;
  walker.addWalk(
      [&](SymbolRefAttr symbol) { names.insert(symbol.getLeafReference()); });
  module.walk([&](Operation *op) {
    walker.walk(op->getDiscardableAttrDictionary());
    if (Attribute properties = op->getPropertiesAsAttribute())
      walker.walk(properties);
  });
  return names;
}

FunctionOpInterface findEntryFunction(ModuleOp module, StringRef name) {
  SmallVector<FunctionOpInterface> all, candidates;
  module.walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
    if (!function.isExternal())
      all.push_back(function);
    return WalkResult::skip();
  });
  for (FunctionOpInterface function : all)
    if (function.getName() == (name.empty() ? "main" : name.ltrim('@')))
      return function;
  if (all.empty()) {
    emitError(module.getLoc(), "the module has no function to measure");
    return {};
  }
  if (name.empty()) {
    candidates = llvm::filter_to_vector(
        all, [](FunctionOpInterface function) { return function.isPublic(); });
    if (candidates.size() != 1) {
      DenseSet<Attribute> called = findReferencedSymbols(module);
      candidates = llvm::filter_to_vector(candidates.empty() ? all : candidates,
                                          [&](FunctionOpInterface function) {
                                            return !called.contains(
                                                function.getNameAttr());
                                          });
    }
    if (candidates.size() == 1)
      return candidates[0];
  }
  SmallVector<StringRef> names;
  for (FunctionOpInterface function : candidates.empty() ? all : candidates)
    names.push_back(function.getName());
  emitError(module.getLoc())
      << (name.empty() ? std::string("the module has no evident entry function")
                       : "the module has no function '" + name.str() + "'")
      << "; choose one with entry=NAME from: " << llvm::join(names, ", ");
  return {};
}

} // namespace mlir::prof
