// Costs a module's collectives on a cluster. Each group of devices is mapped to
// hosts, and looked up in the cluster's curves.

#ifndef PROF_PROVIDERS_COMMCOSTS_H
#define PROF_PROVIDERS_COMMCOSTS_H

#include "prof/Analysis/CostUpdate.h"
#include "prof/Analysis/StepOptions.h"
#include "prof/Comm/Cluster.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Providers/CostProvider.h"

namespace mlir::prof {

/// Which host each device is on.
struct DevicePlacement {
  /// Throws `Error` for a device that the map lacks.
  comm::GroupShape getShape(ArrayRef<int64_t> devices) const;
  /// Zero takes the cluster's.
  int ranksPerHost = 0;
  /// A host's number for each device. It overrides `ranksPerHost`.
  std::vector<int> deviceMap;
};

/// Partitions times replicas, as the module's attributes give them.
int64_t countDevices(ModuleOp module);

CostSource getSource(comm::Estimate::Basis basis);

/// Costs collectives on one cluster. It looks at each set of groups once, so
/// that the number of devices hardly matters.
class ClusterProvider : public CostProvider, public Network {
public:
  ClusterProvider(comm::Cluster cluster, DevicePlacement placement);
  ClusterProvider(const ClusterProvider &) = delete;
  ClusterProvider &operator=(const ClusterProvider &) = delete;

  /// A collective takes as long as its slowest group.
  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

  KernelCost price(CollectiveKind kind, DenseIntElementsAttr groups,
                   int64_t bytes) override;
  bool leavesHost(DenseIntElementsAttr groups) override;

  /// The collectives of the last table that do not fit the cluster, or that it
  /// has no curve for. Their costs have the reasons.
  std::vector<const KernelTable::Entry *> refused;
  const comm::Cluster cluster;
  DevicePlacement placement;

private:
  struct Group {
    comm::GroupShape shape;
    int64_t devices;
    comm::Route route;
  };
  void estimate(KernelTable::Entry &entry);
  /// Also gives the size, as nccl-tests counts it.
  KernelCost price(comm::Collective collective, DenseIntElementsAttr groups,
                   int64_t &bytes);
  const std::vector<Group> &getGroups(DenseIntElementsAttr groups,
                                      comm::Collective collective);

  std::map<std::pair<const void *, comm::Collective>, std::vector<Group>> known;
  DenseMap<Attribute, bool> leaving;
};

DictionaryAttr describeCluster(MLIRContext *context,
                               const comm::Cluster &cluster,
                               const DevicePlacement &placement);

/// The cluster in `prof.cluster`, whose device map fills an empty one in
/// `placement`. Throws `Error` if it is malformed.
std::optional<comm::Cluster> readCluster(ModuleOp module,
                                         DevicePlacement &placement);

/// Gives each collective its time, and writes `prof.cluster` and the totals. On
/// failure it reports an error and leaves the module as it was.
LogicalResult addCommCosts(ModuleOp module, const comm::Cluster &cluster,
                           DevicePlacement placement, LoweringOptions options,
                           LoweringCache *cache = nullptr);

/// Sweeps this host with `prof-comm`. Throws `Error`.
std::vector<comm::Sweep> sweepLocalHost(const comm::Warn &warn);

} // namespace mlir::prof

#endif // PROF_PROVIDERS_COMMCOSTS_H
