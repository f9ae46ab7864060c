#include "prof/Dialect/IR/Origin.h"

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

Location getOriginLocation(CallSiteId site, Location source) {
  return OpaqueLoc::get(site, TypeID::get<ProfDialect>(), source);
}

std::optional<CallSiteId> getOrigin(Operation *op) {
  auto location = dyn_cast<OpaqueLoc>(op->getLoc());
  if (!location || location.getUnderlyingTypeID() != TypeID::get<ProfDialect>())
    return std::nullopt;
  return location.getUnderlyingLocation();
}

} // namespace mlir::prof
