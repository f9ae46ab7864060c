#ifndef PROF_PROVIDERS_COMMCOSTS_H
#define PROF_PROVIDERS_COMMCOSTS_H

#include "prof/Analysis/CostUpdate.h"
#include "prof/Comm/Cluster.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Dialect/IR/ProfOps.h"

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

/// A send and its receive are the two ends of one message, whose time goes to
/// the later of them. These are the earlier ones.
DenseSet<Operation *> findPairedTransfers(Block &body);

/// Costs collectives on one cluster. It looks at each set of groups once, so
/// that the number of devices hardly matters.
class CollectiveCosts {
public:
  CollectiveCosts(comm::Cluster cluster, DevicePlacement placement);
  CollectiveCosts(const CollectiveCosts &) = delete;
  CollectiveCosts &operator=(const CollectiveCosts &) = delete;

  /// Its slowest group's. Throws `Error` for a question that the cluster
  /// refuses. `isPaired` says that `findPairedTransfers` has it.
  OpCost estimate(CollectiveOp op, bool isPaired);

  const comm::Cluster cluster;
  DevicePlacement placement;

private:
  struct Group {
    comm::GroupShape shape;
    int64_t devices;
    comm::Route route;
  };
  const std::vector<Group> &getGroups(DenseIntElementsAttr groups,
                                      comm::Collective collective);

  std::map<std::pair<const void *, comm::Collective>, std::vector<Group>> known;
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
