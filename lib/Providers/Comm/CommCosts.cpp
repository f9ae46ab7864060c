#include "prof/Providers/CommCosts.h"

#include "prof/Analysis/CostUpdate.h"
#include "prof/Conversion/DeviceGroups.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Providers/Native/Workers.h"
#include "prof/Support/Error.h"
#include "prof/Support/Text.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Program.h"

#include <deque>
#include <set>

namespace mlir::prof {

using comm::Collective;
using comm::Estimate;

static std::optional<Collective> getCollective(StringRef kind) {
  return llvm::StringSwitch<std::optional<Collective>>(kind)
      .Cases({"send", "recv", "shift"}, Collective::SendRecv)
      .Case("collective_broadcast", Collective::Broadcast)
      .Case("cross-replica-sum", Collective::AllReduce)
      .Case("ragged_all_to_all", Collective::AllToAll)
      .Default(comm::findCollective(kind));
}

/// What the op sends or receives. None if a size is not known.
static std::optional<int64_t> countBytes(CollectiveOp op) {
  StringRef kind = op.getKind();
  SmallVector<Type> types(kind == "recv" ? TypeRange(op.getResultTypes())
                                         : TypeRange(op.getOperandTypes()));
  // A token comes last, and carries nothing.
  if ((kind == "send" || kind == "recv") && types.size() > 1)
    types.pop_back();
  // The other operands are where the result goes, and the parts' offsets and
  // sizes.
  if (kind == "ragged_all_to_all" && !types.empty())
    types.truncate(1);
  // A sum travels in the type that it is taken in.
  if (kind == "all_reduce" || kind == "reduce_scatter")
    for (auto [type, result] : llvm::zip(types, op.getResultTypes()))
      if (auto tensor = dyn_cast<RankedTensorType>(type);
          tensor && isa<TensorType>(result))
        type = tensor.clone(getElementTypeOrSelf(result));
  uint64_t bytes = 0;
  for (Type type : types) {
    std::optional<int64_t> own = findByteSize(type);
    if (!own)
      return std::nullopt;
    bytes = llvm::SaturatingAdd<uint64_t>(bytes, *own);
  }
  return std::min<uint64_t>(bytes, kMaxElements * 16);
}

DenseSet<Operation *> findPairedTransfers(Block &body) {
  DenseSet<Operation *> earlier;
  DenseMap<std::tuple<Block *, Attribute, int64_t>, std::deque<CollectiveOp>>
      unpaired;
  body.walk([&](CollectiveOp op) {
    std::optional<int64_t> bytes = countBytes(op);
    if ((op.getKind() != "send" && op.getKind() != "recv") || !op.getGroups() ||
        !bytes)
      return;
    std::deque<CollectiveOp> &waiting =
        unpaired[{op->getBlock(), op.getGroupsAttr(), *bytes}];
    if (waiting.empty() || waiting.front().getKind() == op.getKind())
      return waiting.push_back(op);
    earlier.insert(waiting.front());
    waiting.pop_front();
  });
  return earlier;
}

static int getHost(const DevicePlacement &placement, int64_t device) {
  if (placement.deviceMap.empty())
    return static_cast<int>(device / placement.ranksPerHost);
  if (device >= std::ssize(placement.deviceMap))
    throw Error(
        llvm::formatv("device-map has {0} devices, and this op uses device {1}",
                      placement.deviceMap.size(), device));
  return placement.deviceMap[device];
}

comm::GroupShape DevicePlacement::getShape(ArrayRef<int64_t> devices) const {
  std::map<int, int> counts;
  int most = 0;
  for (int64_t device : devices)
    most = std::max(most, ++counts[getHost(*this, device)]);
  return {static_cast<int>(counts.size()), most};
}

/// Each distinct shape, with its number of devices. A permutation's pairs run
/// together, as one group if any leaves its host.
static std::set<std::pair<comm::GroupShape, int64_t>>
getShapes(DenseIntElementsAttr groups, bool arePairs,
          const DevicePlacement &placement) {
  SmallVector<int64_t> ids(groups.getValues<int64_t>());
  std::vector<std::set<int64_t>> members(1);
  std::map<int, std::set<int64_t>> byHost;
  bool crossesHosts = false;
  for (ArrayRef<int64_t> rest = ids; !rest.empty();
       rest = rest.drop_front(groups.getType().getShape().back())) {
    std::set<int64_t> row(rest.begin(),
                          rest.begin() + groups.getType().getShape().back());
    row.erase(row.begin(), row.lower_bound(0));
    if (row.size() < 2)
      continue;
    crossesHosts |=
        getHost(placement, *row.begin()) != getHost(placement, *row.rbegin());
    byHost[getHost(placement, *row.begin())].insert(row.begin(), row.end());
    (arePairs ? members[0] : members.emplace_back()).merge(row);
  }
  if (arePairs && !crossesHosts)
    members.assign(llvm::make_second_range(byHost).begin(),
                   llvm::make_second_range(byHost).end());

  std::set<std::pair<comm::GroupShape, int64_t>> shapes{{{1, 1}, 1}};
  for (const std::set<int64_t> &group : members)
    if (!group.empty())
      shapes.insert(
          {placement.getShape(llvm::to_vector(group)), std::ssize(group)});
  return shapes;
}

/// The most groups, or pairs, that leave one host at once.
static int countCrossings(DenseIntElementsAttr groups, bool arePairs,
                          const DevicePlacement &placement) {
  SmallVector<int64_t> ids(groups.getValues<int64_t>());
  std::map<int, int> leaving;
  int most = 1;
  size_t size = groups.getType().getShape().back();
  for (ArrayRef<int64_t> rest = ids; !rest.empty();
       rest = rest.drop_front(size)) {
    llvm::SmallSetVector<int, 8> hosts;
    for (int64_t device : rest.take_front(size))
      if (device >= 0)
        hosts.insert(getHost(placement, device));
    // Of a pair, only the source sends.
    for (int host : hosts.getArrayRef().take_front(hosts.size() < 2 ? 0
                                                   : arePairs ? 1
                                                              : hosts.size()))
      most = std::max(most, ++leaving[host]);
  }
  return most;
}

int64_t countDevices(ModuleOp module) {
  return DeviceCounts::read(module).getTotal();
}

CostSource getSource(Estimate::Basis basis) {
  constexpr std::array kSources{CostSource::Free, CostSource::Measured,
                                CostSource::Interpolated};
  auto position = static_cast<size_t>(basis);
  return position < kSources.size() ? kSources[position] : CostSource::Modelled;
}

CollectiveCosts::CollectiveCosts(comm::Cluster cluster,
                                 DevicePlacement placement)
    : cluster(std::move(cluster)), placement(std::move(placement)) {
  if (this->placement.ranksPerHost == 0)
    this->placement.ranksPerHost = this->cluster.ranksPerHost;
}

const std::vector<CollectiveCosts::Group> &
CollectiveCosts::getGroups(DenseIntElementsAttr groups, Collective collective) {
  auto key = std::pair(groups.getAsOpaquePointer(), collective);
  if (auto found = known.find(key); found != known.end())
    return found->second;
  bool arePairs = collective == Collective::SendRecv;
  int crossings = countCrossings(groups, arePairs, placement);
  std::vector<Group> own;
  for (auto [shape, devices] : getShapes(groups, arePairs, placement))
    if (shape.getRanks() > 1)
      own.push_back(
          {shape, devices, cluster.findRoute(collective, shape, crossings)});
  return known[key] = std::move(own);
}

OpCost CollectiveCosts::estimate(CollectiveOp op, bool isPaired) {
  if (isPaired)
    return {.source = CostSource::Free,
            .timeUs = 0,
            .work = Work(),
            .basis = "free: its message is timed at its other end"};
  std::optional<Collective> collective = getCollective(op.getKind());
  std::optional<int64_t> bytes = countBytes(op);
  auto groups = dyn_cast_if_present<DenseIntElementsAttr>(op.getGroupsAttr());
  OpCost cost;
  if (!collective || !bytes || !groups || groups.getType().getRank() != 2) {
    cost.reason = !collective ? "there is no model of this collective"
                  : !bytes    ? "its size is not known"
                              : "the devices that it joins are not known";
    return cost;
  }
  Estimate slowest;
  int64_t size = *bytes;
  cost.basis =
      *bytes == 0 ? "1x1, free: no data moves" : "1x1, free: a group of one";
  for (const auto &[shape, devices, route] : getGroups(groups, *collective)) {
    // A gather's size is its result's.
    bool gathers =
        collective == Collective::AllGather || collective == Collective::Gather;
    auto own = static_cast<int64_t>(std::min<uint64_t>(
        llvm::SaturatingMultiply<uint64_t>(*bytes, gathers ? devices : 1),
        INT64_MAX));
    if (Estimate estimate = route.estimate(own);
        own > 0 && estimate.timeUs > slowest.timeUs) {
      slowest = estimate;
      cost.basis = shape.describe() + ", " + route.explain(estimate.basis);
      size = own;
    }
  }
  cost.source = getSource(slowest.basis);
  if (op.getKind() == "ragged_all_to_all" && slowest.timeUs > 0) {
    cost.source = CostSource::Modelled;
    cost.basis += ", as if all of its operand were sent, in equal parts";
  }
  cost.timeUs = roundToDigits(slowest.timeUs, 6);
  cost.lowUs = slowest.lowUs;
  cost.highUs = slowest.highUs;
  cost.work = {0, size};
  return cost;
}

static void warnOfGaps(ModuleOp module, const CostTable &table,
                       const CollectiveCosts &costs) {
  const comm::Cluster &cluster = costs.cluster;
  Location nowhere = UnknownLoc::get(module.getContext());
  if (int64_t devices = countDevices(module),
      perHost = costs.placement.ranksPerHost;
      costs.placement.deviceMap.empty() && devices > perHost &&
      devices % perHost != 0)
    emitWarning(nowhere) << "the mesh does not match the cluster: its "
                         << devices << " devices do not fill whole hosts of "
                         << perHost << " (see ranks-per-host=)";
  llvm::StringMap<std::pair<Operation *, int>> unknown;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (Operation *op = table.sites[id].op; isCollective(op) && !cost.timeUs)
      ++unknown.try_emplace(cost.reason, op, 0).first->second.second;
  for (const auto &[reason, found] : unknown)
    emitWarning(found.first->getLoc())
        << "no time for " << found.second
        << " collectives such as this: " << reason;
  if (isUnpartitioned(module))
    emitWarning(nowhere,
                "the module is unpartitioned, so it lacks the collectives that "
                "a partitioner will add (see docs/models.md)");
  if (auto device = module->getAttrOfType<DictionaryAttr>(kDeviceAttr))
    if (auto kind = device.getAs<StringAttr>("kind");
        kind && (kind == "cpu") != (cluster.kind == "cpu"))
      emitWarning(nowhere) << "the ops were timed on a " << kind.getValue()
                           << " device and the collectives on a "
                           << cluster.kind
                           << ", which make no real machine, so the totals "
                              "leave the collectives out";
}

LogicalResult addCommCosts(ModuleOp module, const comm::Cluster &cluster,
                           DevicePlacement placement, LoweringOptions options,
                           LoweringCache *cache) {
  std::unique_ptr<CostUpdate> update =
      CostUpdate::begin(module, std::move(options), cache);
  if (!update)
    return failure();
  CollectiveCosts costs(cluster, std::move(placement));
  const LoweredProgram &program = update->program;
  CostTable &table = update->table;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (isCollective(program.sites[id].op) && !program.facts[id].live)
      cost = {CostSource::Free, 0.0, 0};
  DenseSet<Operation *> paired = findPairedTransfers(*program.body);
  WalkResult walk = program.body->walk([&](CollectiveOp op) -> WalkResult {
    OpCost &cost = table.costs[getOrigin(op).value_or(0)];
    if (cost.source <= CostSource::Traced ||
        !program.facts[getOrigin(op).value_or(0)].live)
      return WalkResult::advance();
    try {
      cost = costs.estimate(op, paired.contains(op));
      return WalkResult::advance();
    } catch (const Error &error) {
      return emitError(program.sites[getOrigin(op).value_or(0)].op->getLoc(),
                       error.what());
    }
  });
  if (walk.wasInterrupted())
    return failure();
  module->setAttr(kClusterAttr, describeCluster(module.getContext(), cluster,
                                                costs.placement));
  update->commit();
  warnOfGaps(module, table, costs);
  return success();
}

std::vector<comm::Sweep> sweepLocalHost(const comm::Warn &warn) {
  std::string program = findProgram("prof-comm");
  if (program.empty())
    throw Error("prof-comm is neither beside this program nor on PATH; give "
                "cluster= or sweeps=");
  SmallString<128> path;
  if (std::error_code error =
          llvm::sys::fs::createTemporaryFile("prof-sweep", "jsonl", path))
    throw Error("cannot create a temporary file: " + error.message());
  llvm::FileRemover remover(path);
  // Standard input and output may be carrying the module.
  if (llvm::sys::ExecuteAndWait(program, {program, "sweep", "-o", path},
                                std::nullopt,
                                {StringRef(), StringRef(), std::nullopt}) != 0)
    throw Error("the sweep failed; run `prof-comm sweep -o FILE` yourself, and "
                "give sweeps=FILE");
  return comm::readSweeps(path.str().str(), {}, warn);
}

} // namespace mlir::prof
