// A function that is called twice may cost differently each time, so costs
// belong to call sites: an op together with the calls that lead to it. A model
// that calls @layer twice has two sites for each op in @layer.

#ifndef PROF_CONVERSION_CALLSITETREE_H
#define PROF_CONVERSION_CALLSITETREE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "prof/Dialect/IR/OpAttributes.h"
#include "prof/Dialect/IR/Origin.h"

namespace mlir::prof {

/// Attributes that users write.
inline constexpr StringLiteral kGivenAttr = "prof.given_us";
inline constexpr StringLiteral kTripCountAttr = "prof.trip_count";
inline constexpr StringLiteral kGroupSizesAttr = "prof.group_sizes";
inline constexpr StringLiteral kSequenceLengthsAttr = "prof.sequence_lengths";

enum class HostTransfer : uint8_t { None, ToDevice, ToHost };

/// One op on one call path.
struct CallSite {
  enum class Kind : uint8_t {
    Leaf,
    /// Runs its one block once: a call, a function or a manual computation.
    Call,
    /// Its last block is the body; one before that is the condition.
    Loop,
    /// Runs one of its blocks.
    Conditional,
  };
  struct Body {
    Block *block;
    /// The block's ops, less its terminator.
    std::vector<CallSiteId> sites;
  };

  /// Whether it only slices or fills tensors in the host's memory. XLA does
  /// that as a part of the transfer, so it takes no time.
  bool movesHostData() const {
    return isOnHost && transfer == HostTransfer::None;
  }

  Operation *op;
  Kind kind;
  CallSiteId parent;
  SmallVector<Body, 0> bodies;
  /// For feeds, the host's sends and receives, and moves to and from its
  /// memory.
  HostTransfer transfer = HostTransfer::None;
  /// Whether its results are in the host's memory.
  bool isOnHost = false;
};

/// Every op under an entry function, once per call path, in program order. The
/// function itself is site 0, and a container comes before what it holds.
class CallSiteTree {
public:
  /// Reports an error for recursion, or too many call paths.
  static FailureOr<CallSiteTree> build(FunctionOpInterface entry);

  const CallSite &operator[](CallSiteId id) const { return sites[id]; }
  CallSiteId size() const { return sites.size(); }

private:
  class Builder;
  std::vector<CallSite> sites;
};

/// The function called `name`, or if that is empty, the module's evident entry.
/// Reports an error that lists the candidates if there is none.
FunctionOpInterface findEntryFunction(ModuleOp module, StringRef name);

/// MLIR's own query gives up at an unregistered op with a region.
DenseSet<Attribute> findReferencedSymbols(ModuleOp module);

/// Whether the op communicates between devices.
bool isCollective(Operation *op);

/// None unless the op is a collective of a source dialect.
std::optional<CollectiveKind> getCollectiveKind(Operation *op);

/// Whether the function's argument is in the host's memory.
bool isHostArgument(FunctionOpInterface function, unsigned position);

/// Empty unless the op is a custom call.
StringRef getCustomCallTarget(Operation *op);

} // namespace mlir::prof

#endif // PROF_CONVERSION_CALLSITETREE_H
