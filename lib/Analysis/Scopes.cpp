#include "prof/Analysis/CostTable.h"

namespace mlir::prof {

StringRef getScopeName(Location location) {
  StringRef found;
  location->walk([&](Location inner) {
    // JAX wraps a name in another, such as "jit:", that gives the op's type.
    auto name = dyn_cast<NameLoc>(inner);
    if (!name || name.getName().strref().ends_with(":"))
      return WalkResult::advance();
    found = name.getName();
    return WalkResult::interrupt();
  });
  return found;
}

std::string getScope(const CallSiteTree &sites, CallSiteId id) {
  std::string scope = getScopeName(sites[id].op->getLoc()).str();
  // Names start afresh in each function, but not in a loop's body.
  for (id = sites[id].parent; id != 0; id = sites[id].parent) {
    StringRef outer = getScopeName(sites[id].op->getLoc());
    if (sites[id].bodies[0].block->getParentOp() != sites[id].op &&
        !outer.empty())
      scope = (outer + (scope.empty() ? "" : "/") + scope).str();
  }
  return scope;
}

std::string getSourceFile(Operation *op) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  auto position = module.getLoc()->findInstanceOf<FileLineColLoc>();
  return position && position.getFilename() != "<stdin>"
             ? position.getFilename().str()
             : module.getName().value_or("module").str();
}

std::string getSourcePosition(Location location) {
  auto range = location->findInstanceOf<FileLineColRange>();
  if (!range)
    return "";
  return (range.getFilename().strref() + ":" + Twine(range.getStartLine()) +
          ":" + Twine(range.getStartColumn()))
      .str();
}

} // namespace mlir::prof
