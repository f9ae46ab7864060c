// Typed access to the cost attributes. See docs/attributes.md.

#ifndef PROF_ANALYSIS_COSTTABLE_H
#define PROF_ANALYSIS_COSTTABLE_H

#include "prof/Conversion/CallSiteTree.h"
#include "prof/Cost/KernelCost.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof {

inline constexpr StringLiteral kRunTimeAttr = "prof.run_time_us";
inline constexpr StringLiteral kCostAttr = "prof.cost";
inline constexpr StringLiteral kTripsAttr = "prof.trips";
inline constexpr StringLiteral kLowerBoundAttr = "prof.lower_bound";
inline constexpr StringLiteral kDeviceAttr = "prof.device";
inline constexpr StringLiteral kKernelsAttr = "prof.kernels";
inline constexpr StringLiteral kClusterAttr = "prof.cluster";
inline constexpr StringLiteral kTracesAttr = "prof.traces";
inline constexpr StringLiteral kMeasurementAttr = "prof.measurement";

inline constexpr StringLiteral kStepAttr = "prof.step";
inline constexpr StringLiteral kStepTimeAttr = "prof.step_time_us";
inline constexpr StringLiteral kPeakMemoryAttr = "prof.peak_memory_bytes";

/// None for an attribute that is null, of another kind, or for a time,
/// negative.
std::optional<int64_t> readInteger(Attribute attribute);
std::optional<double> readTime(Attribute attribute);
/// Empty for an attribute that is null or of another kind.
std::string readText(Attribute attribute);
/// The strings in an array.
std::vector<std::string> readTexts(Attribute attribute);

/// The format of all these attributes, kept in `prof.measurement`.
inline constexpr int kAttributeVersion = 1;

StringRef getName(CostSource source);
/// `Unknown` if no source has the name.
CostSource findCostSource(StringRef name);

/// The cost of a leaf op on one call path, or of the kernels that a loop or a
/// conditional needs for itself.
struct OpCost {
  bool operator==(const OpCost &) const = default;
  bool isFusedInTrace() const {
    return source == CostSource::Fused && !basis.empty();
  }
  /// Whether a total has its time.
  bool isInTotal() const { return timeUs && !isOtherHardware; }
  /// What it adds to a step's total.
  double getStepUs() const {
    return isInTotal() ? *timeUs * static_cast<double>(executions.value_or(1))
                       : 0;
  }

  CostSource source = CostSource::Unknown;
  /// Of one execution; none if unknown.
  std::optional<double> timeUs;
  /// Per step. These two are none for an op that was never analysed.
  std::optional<int64_t> executions;
  std::optional<Work> work;
  /// The kernel that does its work, and on that kernel's root, all of its work.
  std::string kernel;
  Work kernelWork;
  int64_t samples = 0;
  double spread = 0;
  bool noisy = false;
  std::string computeType;
  /// The least time that the device's ceilings allow its kernel; 0 if unknown.
  double rooflineUs = 0;
  /// From a GPU; see `worker::Timing`.
  std::string timer;
  double launchUs = 0;
  bool throttled = false;
  std::vector<std::string> kernelNames;
  /// What its time rests on, unless that is its own kernel, and its likely
  /// range.
  std::string basis;
  double lowUs = 0, highUs = 0;
  /// What its time was before a trace replaced it.
  std::optional<double> untracedUs;
  /// Why it is unknown.
  std::string reason;
  /// What its time was made for; see `CallSiteContexts`.
  std::string context;
  /// For a container, its own kernels' time before it starts, and then in one
  /// run of each of its bodies. Its `timeUs` follows from these.
  std::vector<double> ownUs;
  /// As in `CallSiteFacts`.
  std::vector<int64_t> branchCounts;
  /// Whether it was timed on a CPU and the rest of the module on a GPU, or the
  /// reverse. No machine takes the sum of such times.
  bool isOtherHardware = false;
};

/// A cost for each leaf site, and a trip count for each loop site.
class CostTable {
public:
  explicit CostTable(const CallSiteTree &sites)
      : sites(sites), costs(sites.size()), trips(sites.size()) {}

  /// A cost whose own op has changed since is read as unknown; `CostUpdate`
  /// finds those that other edits have made stale. Reports an error for a
  /// malformed `prof.given_us`.
  static FailureOr<CostTable> read(const CallSiteTree &sites);
  /// The same, into a new table. `hash` is the module's fingerprint, or empty
  /// if the caller does not have it.
  LogicalResult readAttributes(StringRef hash);

  /// Writes the attributes of the leaves that have executions, and the totals
  /// on their containers.
  void write();

  /// Whether the site has a cost of its own, and so a row in the exports.
  bool hasRow(CallSiteId id) const {
    return sites[id].kind == CallSite::Kind::Leaf || !costs[id].ownUs.empty();
  }

  /// Sets the leaves' executions from the trip counts, which for an uncounted
  /// loop is 1. Only sites that are `live` run. With `costliestBranchOnly`, so
  /// does only the costliest branch of each conditional whose branches are not
  /// counted.
  void countExecutions(function_ref<bool(CallSiteId)> live,
                       bool costliestBranchOnly);

  /// One execution of a site, with everything in it.
  struct Total {
    double timeUs = 0;
    /// What the time leaves out.
    int64_t unknownOps = 0, uncountedLoops = 0;
    /// Whether any op in it is live.
    bool runs = false;
  };
  std::vector<Total> getTotals() const;

  /// For each of a container's bodies, its mean runs in one execution of the
  /// container.
  SmallVector<double> getRepeats(CallSiteId id, ArrayRef<Total> totals) const;

  const CallSiteTree &sites;
  std::vector<OpCost> costs;
  std::vector<std::optional<int64_t>> trips;
  /// By key, from the module's kernel table.
  llvm::StringMap<KernelKind> kernelKinds;

  /// How the module compares with the one that the costs were written for.
  enum class Program : uint8_t { Same, Edited, NotRecorded };
  Program program = Program::NotRecorded;

private:
  /// Sets each container's `timeUs` from its `ownUs`.
  void sumOwnTimes();
  /// Adds what follows from the module's device, cluster and traces.
  void applyHardware();
};

/// A module's costs as they stand, with the sites that they are for.
struct StoredCosts {
  /// Reports an error if there is no entry function, or a cost is malformed.
  static std::unique_ptr<StoredCosts> read(ModuleOp module);

  CallSiteTree sites;
  CostTable table{sites};
};

/// The module whose attributes describe the costs of the op; else its nearest.
ModuleOp getCostedModule(Operation *op);

/// Removes what measuring wrote, and keeps what the user did.
void stripCosts(ModuleOp module);

/// The entry function that the module's costs are for; empty if it has none.
/// Reports an error if a newer release wrote them.
FailureOr<StringRef> getMeasuredEntry(ModuleOp module);

inline constexpr StringLiteral kHowToExportLocations =
    "export the module with its locations: `as_text(debug_info=True)` in JAX, "
    "or "
    "--mlir-print-debuginfo in an MLIR tool";

/// The first name in the location; empty if it has none.
StringRef getScopeName(Location location);

/// The names in the locations along a site's call path, joined by '/'.
std::string getScope(const CallSiteTree &sites, CallSiteId id);

/// The file that the op's module was read from, as far as locations tell.
std::string getSourceFile(Operation *op);

/// "file:line:column", or empty.
std::string getSourcePosition(Location location);

} // namespace mlir::prof

#endif // PROF_ANALYSIS_COSTTABLE_H
