// Ties each lowered op to the source op and call path that it came from.

#ifndef PROF_DIALECT_IR_ORIGIN_H
#define PROF_DIALECT_IR_ORIGIN_H

#include "mlir/IR/Operation.h"

namespace mlir::prof {

/// The number of a source op on one call path.
using CallSiteId = unsigned;

/// A location that prints as `source`, and remembers `site`.
Location getOriginLocation(CallSiteId site, Location source);

std::optional<CallSiteId> getOrigin(Operation *op);

/// For each site whose op was merged into another's, that other site.
using MergedSites = DenseMap<CallSiteId, CallSiteId>;

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_ORIGIN_H
