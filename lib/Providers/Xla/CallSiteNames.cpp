#include "Xla.h"

#include "prof/Support/Error.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::prof {

static constexpr StringLiteral kPrefix = "prof.site";

static void nameSite(Operation *copy, CallSiteId id, const CallSiteTree &sites,
                     SymbolTable &symbols);

/// `copy` is a clone of the op that holds the site's bodies.
static void nameBodies(Operation *copy, CallSiteId id,
                       const CallSiteTree &sites, SymbolTable &symbols) {
  for (auto [region, body] : llvm::zip(copy->getRegions(), sites[id].bodies))
    for (auto [op, inner] : llvm::zip(region.front(), body.sites))
      nameSite(&op, inner, sites, symbols);
}

/// An op of an unregistered dialect may hold the name as a property.
static void setCallee(Operation *call, StringAttr function) {
  StringRef key = getOpAttribute(call, "callee") ? "callee" : "decomposition";
  auto symbol = FlatSymbolRefAttr::get(function);
  if (call->isRegistered() || call->hasAttr(key))
    return call->setAttr(key, symbol);
  NamedAttrList properties(
      cast<DictionaryAttr>(call->getPropertiesAsAttribute()));
  properties.set(key, symbol);
  (void)call->setPropertiesFromAttribute(
      properties.getDictionary(call->getContext()), nullptr);
}

static void nameSite(Operation *copy, CallSiteId id, const CallSiteTree &sites,
                     SymbolTable &symbols) {
  const CallSite &site = sites[id];
  std::string name = (kPrefix + Twine(id)).str();
  Location location = NameLoc::get(StringAttr::get(copy->getContext(), name));
  copy->walk([&](Operation *op) { op->setLoc(location); });
  if (site.kind == CallSite::Kind::Leaf)
    return;
  if (Operation *callee = site.bodies[0].block->getParentOp();
      callee != site.op) {
    Operation *own = callee->clone();
    SymbolTable::setSymbolName(own, name);
    SymbolTable::setSymbolVisibility(own, SymbolTable::Visibility::Private);
    setCallee(copy, symbols.insert(own));
    copy = own;
  }
  nameBodies(copy, id, sites, symbols);
}

std::string printWithCallSiteNames(const CallSiteTree &sites) {
  for (CallSiteId id = 0; id < sites.size(); ++id)
    if (OperationName name = sites[id].op->getName();
        !llvm::is_contained(
            {"stablehlo", "chlo", "mhlo", "sdy", "func", "shape"},
            name.getDialectNamespace()) &&
        name.getStringRef() != "arith.constant")
      throw Error("device=xla takes only StableHLO, and the module has " +
                  name.getStringRef().str() +
                  "; use device=cpu or device=cuda:0");
  OwningOpRef<ModuleOp> copy = sites[0].op->getParentOfType<ModuleOp>().clone();
  stripCosts(*copy);
  copy->setSymName("prof_step");
  copy->walk(
      [](Operation *op) { op->setLoc(UnknownLoc::get(op->getContext())); });
  SymbolTable symbols(*copy);
  Operation *entry = symbols.lookup(SymbolTable::getSymbolName(sites[0].op));
  // XLA starts at `main`.
  if (Operation *other = symbols.lookup("main"); other && other != entry)
    symbols.erase(other);
  SymbolTable::setSymbolName(entry, "main");
  SymbolTable::setSymbolVisibility(entry, SymbolTable::Visibility::Public);
  nameBodies(entry, 0, sites, symbols);
  std::string text;
  llvm::raw_string_ostream os(text);
  copy->print(os, OpPrintingFlags().enableDebugInfo().assumeVerified());
  return text;
}

std::optional<CallSiteId> parseCallSiteName(StringRef path,
                                            const CallSiteTree &sites) {
  // Of instructions that were merged, the first gives the name.
  StringRef number = path.split(';').first.rsplit(kPrefix).second;
  CallSiteId id = 0;
  if (number.consumeInteger(10, id) || id >= sites.size())
    return std::nullopt;
  return id;
}

bool isStandIn(StringRef path) { return path.contains("prof.stand_in"); }

} // namespace mlir::prof
