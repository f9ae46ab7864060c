#include "prof/Providers/CommCosts.h"

#include "prof/Analysis/CostUpdate.h"
#include "prof/Conversion/DeviceGroups.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Error.h"
#include "prof/Support/Text.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>
#include <set>

namespace mlir::prof {

using comm::Collective;
using comm::Estimate;

using Kind = CollectiveKind;

/// The swept collective that moves data as this one does.
static std::optional<Collective> getCollective(Kind kind) {
  switch (kind) {
  case Kind::AllReduce:
  case Kind::CrossReplicaSum:
    return Collective::AllReduce;
  case Kind::AllGather:
    return Collective::AllGather;
  case Kind::ReduceScatter:
    return Collective::ReduceScatter;
  case Kind::AllToAll:
  case Kind::RaggedAllToAll:
    return Collective::AllToAll;
  case Kind::Broadcast:
  case Kind::CollectiveBroadcast:
    return Collective::Broadcast;
  case Kind::SendRecv:
  case Kind::CollectivePermute:
  case Kind::Send:
  case Kind::Recv:
  case Kind::Shift:
    return Collective::SendRecv;
  case Kind::Reduce:
    return Collective::Reduce;
  case Kind::Gather:
    return Collective::Gather;
  case Kind::Scatter:
    return Collective::Scatter;
  case Kind::UpdateHalo:
    break;
  }
  return std::nullopt;
}

/// What the op sends or receives. None if a size is not known.
static std::optional<int64_t> countBytes(CollectiveOp op) {
  if (std::optional<uint64_t> stated = op.getBytes())
    return std::min<uint64_t>(*stated, kMaxElements * 16);
  Kind kind = op.getKind();
  SmallVector<Type> types(kind == Kind::Recv ? TypeRange(op.getResultTypes())
                                             : TypeRange(op.getOperandTypes()));
  // A token comes last, and carries nothing.
  if ((kind == Kind::Send || kind == Kind::Recv) && types.size() > 1)
    types.pop_back();
  // The other operands are where the result goes, and the parts' offsets and
  // sizes.
  if (kind == Kind::RaggedAllToAll && !types.empty())
    types.truncate(1);
  // A sum travels in the type that it is taken in.
  if (kind == Kind::AllReduce || kind == Kind::ReduceScatter)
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

/// A send and its receive are the two ends of one message, whose time goes to
/// the later of them. These are the earlier ones.
static DenseSet<Operation *> findPairedTransfers(const KernelTable &table) {
  DenseSet<Operation *> earlier;
  DenseMap<std::tuple<Block *, Attribute, int64_t>, std::deque<CollectiveOp>>
      unpaired;
  for (const KernelTable::Entry &entry : table.entries) {
    auto op = dyn_cast<CollectiveOp>(entry.op);
    if (!op || (op.getKind() != Kind::Send && op.getKind() != Kind::Recv))
      continue;
    std::optional<int64_t> bytes = countBytes(op);
    if (!op.getGroups() || !bytes)
      continue;
    std::deque<CollectiveOp> &waiting =
        unpaired[{op->getBlock(), op.getGroupsAttr(), *bytes}];
    if (waiting.empty() || waiting.front().getKind() == op.getKind()) {
      waiting.push_back(op);
    } else {
      earlier.insert(waiting.front());
      waiting.pop_front();
    }
  }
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

ClusterProvider::ClusterProvider(comm::Cluster cluster,
                                 DevicePlacement placement)
    : CostProvider(Precedence::Stored), cluster(std::move(cluster)),
      placement(std::move(placement)) {
  if (this->placement.ranksPerHost == 0)
    this->placement.ranksPerHost = this->cluster.ranksPerHost;
}

const std::vector<ClusterProvider::Group> &
ClusterProvider::getGroups(DenseIntElementsAttr groups, Collective collective) {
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

/// Throws `Error` for a question that the cluster refuses.
void ClusterProvider::estimate(KernelTable::Entry &entry) {
  auto op = cast<CollectiveOp>(entry.op);
  std::optional<Collective> collective = getCollective(op.getKind());
  std::optional<int64_t> bytes = countBytes(op);
  auto groups = dyn_cast_if_present<DenseIntElementsAttr>(op.getGroupsAttr());
  KernelCost cost;
  if (!collective)
    cost.reason = "there is no model of this collective";
  else if (!bytes)
    cost.reason = "its size is not known";
  else if (!groups || groups.getType().getRank() != 2)
    cost.reason = "the devices that it joins are not known";
  if (!cost.reason.empty()) {
    entry.cost = cost;
    return;
  }

  entry.cost = price(*collective, groups, *bytes);
  entry.key = {.bytes = *bytes};
  if (op.getKind() == Kind::RaggedAllToAll && entry.cost.timing.medianUs > 0) {
    entry.cost.source = CostSource::Modelled;
    entry.cost.basis += ", as if all of its operand were sent, in equal parts";
  }
}

KernelCost ClusterProvider::price(Collective collective,
                                  DenseIntElementsAttr groups, int64_t &bytes) {
  KernelCost cost;
  Estimate slowest;
  int64_t operandBytes = bytes;
  cost.basis =
      bytes == 0 ? "1x1, free: no data moves" : "1x1, free: a group of one";
  for (const auto &[shape, devices, route] : getGroups(groups, collective)) {
    // A gather's size is its result's.
    bool gathers =
        collective == Collective::AllGather || collective == Collective::Gather;
    auto own = static_cast<int64_t>(std::min<uint64_t>(
        llvm::SaturatingMultiply<uint64_t>(operandBytes, gathers ? devices : 1),
        INT64_MAX));
    if (Estimate estimate = route.estimate(own);
        own > 0 && estimate.timeUs > slowest.timeUs) {
      slowest = estimate;
      cost.basis = shape.describe() + ", " + route.explain(estimate.basis);
      bytes = own;
    }
  }
  cost.source = getSource(slowest.basis);
  cost.timing.medianUs = roundToDigits(slowest.timeUs, 6);
  cost.lowUs = slowest.lowUs;
  cost.highUs = slowest.highUs;
  return cost;
}

KernelCost ClusterProvider::price(Kind kind, DenseIntElementsAttr groups,
                                  int64_t bytes) {
  std::optional<Collective> collective = getCollective(kind);
  if (!collective)
    throw Error("there is no model of " + stringifyEnum(kind).str());
  return price(*collective, groups, bytes);
}

bool ClusterProvider::leavesHost(DenseIntElementsAttr groups) {
  auto [entry, isNew] = leaving.try_emplace(groups);
  if (isNew)
    entry->second =
        llvm::any_of(getShapes(groups, /*arePairs=*/false, placement),
                     [](const auto &group) { return group.first.hosts > 1; });
  return entry->second;
}

void ClusterProvider::provide(KernelTable &table,
                              ArrayRef<KernelTable::Entry *> open,
                              Diagnostics &diagnostics) {
  refused.clear();
  DenseSet<Operation *> paired = findPairedTransfers(table);
  for (KernelTable::Entry *entry : open) {
    if (paired.contains(entry->op)) {
      entry->cost = {.source = CostSource::Free,
                     .basis = "free: its message is timed at its other end"};
      entry->key.emplace();
    } else if (isa<CollectiveOp>(entry->op)) {
      try {
        estimate(*entry);
      } catch (const Error &error) {
        entry->cost = {.reason = error.what()};
        refused.push_back(entry);
      }
    }
  }
}

} // namespace mlir::prof
