// Ties each lowered op to the source op and call path that it came from. The
// tie is the op's location, a `#prof.origin`, so it survives cloning and
// printing, and every rewrite that keeps locations.

#ifndef PROF_DIALECT_IR_ORIGIN_H
#define PROF_DIALECT_IR_ORIGIN_H

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// The number of a source op on one call path.
using CallSiteId = unsigned;

inline Location getOriginLocation(CallSiteId site, Location source) {
  return OriginAttr::get(source.getContext(), site, source, {});
}

inline std::optional<CallSiteId> getOrigin(Operation *op) {
  if (auto origin = dyn_cast<OriginAttr>(op->getLoc()))
    return origin.getSite();
  return std::nullopt;
}

/// The call sites whose ops were simplified into other sites' ops.
class MergedSites {
public:
  MergedSites() = default;
  /// From the origins of the ops in `body`.
  explicit MergedSites(Block &body);

  /// Notes that `into` now does the work of `from`.
  void add(Operation *from, Operation *into);
  /// Lists each merged site in the origin of the ops that remain of those that
  /// it went into.
  void write(Block &body) const;

  /// Follows the merges from `site` to the first site that `isHost`. It gives
  /// the last one if none is.
  CallSiteId findHost(CallSiteId site,
                      function_ref<bool(CallSiteId)> isHost) const;

private:
  DenseMap<CallSiteId, CallSiteId> hosts;
};

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_ORIGIN_H
