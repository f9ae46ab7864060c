// The questions about several devices.

#include "State.h"

#include "prof/Support/Error.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

using comm::Collective;
using comm::GroupShape;

/// Works it out from the strides, if each axis lies within hosts, across whole
/// ones, or both. Then every group has this shape.
static std::optional<GroupShape>
findRegularShape(const Mesh &mesh, ArrayRef<int> axes, int64_t perHost) {
  if (mesh.getSize() <= perHost)
    return GroupShape{1, static_cast<int>(mesh.getSize(axes))};
  int64_t stride = 1, local = 1;
  for (int axis = static_cast<int>(mesh.axes.size());
       axis-- > 0 && stride < perHost;) {
    int64_t size = mesh.axes[axis].size,
            within = std::min(size, perHost / stride);
    if (perHost % (stride * within) != 0 || size % within != 0)
      return std::nullopt;
    local *= llvm::is_contained(axes, axis) ? within : 1;
    stride *= size;
  }
  return GroupShape{static_cast<int>(mesh.getSize(axes) / local),
                    static_cast<int>(local)};
}

static GroupShape findWorstShape(const Mesh &mesh, ArrayRef<int> axes,
                                 const DevicePlacement &placement) {
  GroupShape worst{1, 1};
  for (const Shape &group : mesh.getGroups(axes))
    worst = std::max(worst, placement.getShape(group));
  return worst;
}

static Cost ask(CostModel::State &state, Collective collective, int64_t bytes,
                GroupShape shape, int crossings) {
  uint64_t key = static_cast<uint64_t>(collective) << 60 |
                 static_cast<uint64_t>(shape.hosts - 1) << 40 |
                 static_cast<uint64_t>(shape.ranksPerHost - 1) << 20 |
                 (crossings - 1);
  const CostModel::State::KnownRoute *known = nullptr;
  {
    std::shared_lock lock(state.caches);
    if (auto found = state.routes.find(key); found != state.routes.end())
      known = &found->second;
  }
  if (!known) {
    CostModel::State::KnownRoute fresh;
    try {
      fresh.route =
          state.collectives->cluster.findRoute(collective, shape, crossings);
      for (auto [basis, text] : llvm::enumerate(fresh.explanations))
        text = shape.describe() + ", " +
               fresh.route.explain(static_cast<comm::Estimate::Basis>(basis));
    } catch (const Error &error) {
      fresh.problem = error.what();
    }
    std::scoped_lock lock(state.caches);
    known = &state.routes.try_emplace(key, std::move(fresh)).first->second;
  }
  if (!known->problem.empty())
    return Cost::unknown(known->problem);
  comm::Estimate estimate = known->route.estimate(bytes);
  return {estimate.timeUs, getSource(estimate.basis),
          known->explanations[static_cast<size_t>(estimate.basis)]};
}

/// Why that many devices cannot be asked about; empty if they can.
static std::string findMisfit(const CostModel::State &state, int64_t devices) {
  if (!state.collectives)
    return state.getClusterProblem();
  const DevicePlacement &placement = state.collectives->placement;
  if (!placement.deviceMap.empty() && devices > std::ssize(placement.deviceMap))
    return llvm::formatv("it needs {0} devices, and the device map has {1}",
                         devices, placement.deviceMap.size());
  if (state.options.hosts > 0 &&
      devices > int64_t{state.options.hosts} * placement.ranksPerHost)
    return llvm::formatv(
        "it needs {0} devices, and the cluster has {1} hosts of {2}", devices,
        state.options.hosts, placement.ranksPerHost);
  return "";
}

Cost CostModel::getCollectiveCost(Collective collective, int64_t bytes,
                                  const Mesh &mesh, ArrayRef<int> axes) const {
  if (std::string problem = mesh.findProblem(axes);
      !problem.empty() || bytes < 0)
    return Cost::unknown(bytes < 0 ? "a size cannot be negative" : problem);
  if (bytes == 0 || mesh.getSize(axes) == 1)
    return Cost::zero();
  if (!state->collectives)
    return Cost::unknown(state->getClusterProblem());
  int64_t devices = mesh.getSize();
  const DevicePlacement &placement = state->collectives->placement;
  std::string misfit = findMisfit(*state, devices);
  if (misfit.empty() && placement.deviceMap.empty() &&
      devices > placement.ranksPerHost && devices % placement.ranksPerHost != 0)
    misfit = llvm::formatv("its {0} devices do not fill whole hosts of {1}",
                           devices, placement.ranksPerHost);
  if (!misfit.empty())
    return Cost::unknown("the mesh (" + mesh.describe() +
                         ") does not match the cluster: " + misfit);
  std::optional<GroupShape> regular =
      placement.deviceMap.empty()
          ? findRegularShape(mesh, axes, placement.ranksPerHost)
          : std::nullopt;
  GroupShape shape = regular ? *regular : findWorstShape(mesh, axes, placement);
  // All of an axis's groups run at once. In a shift, each has one pair that
  // leaves a host.
  return ask(*state, collective, bytes, shape,
             shape.hosts > 1
                 ? std::max(placement.ranksPerHost / shape.ranksPerHost, 1)
                 : 1);
}

Cost CostModel::getTransferCost(int64_t fromDevice, int64_t toDevice,
                                int64_t bytes) const {
  if (std::min({fromDevice, toDevice, bytes}) < 0)
    return Cost::unknown("a device's number or a size cannot be negative");
  if (std::max(fromDevice, toDevice) >= Mesh::kMaxDevices)
    return Cost::unknown("a device's number is beyond the limit of 2^20");
  if (fromDevice == toDevice || bytes == 0)
    return getTransferCost(Transfer::OnDevice, bytes);
  if (std::string misfit =
          findMisfit(*state, std::max(fromDevice, toDevice) + 1);
      !misfit.empty())
    return Cost::unknown(misfit);
  return ask(*state, Collective::SendRecv, bytes,
             state->collectives->placement.getShape({fromDevice, toDevice}), 1);
}

/// A collective sends and receives each device's part as one block. So parts
/// are copied if a dimension that it joins or cuts is not the outermost.
static int countCopies(ArrayRef<int64_t> before, ArrayRef<int64_t> after) {
  bool isOutermost = true, packs = false, unpacks = false;
  for (auto [from, to] : llvm::zip(before, after)) {
    packs |= !isOutermost && to < from;
    unpacks |= !isOutermost && to > from;
    isOutermost &= std::min(from, to) == 1;
  }
  return packs + unpacks;
}

Cost CostModel::getReshardCost(ShapedType type, const Sharding &from,
                               const Sharding &to) const {
  llvm::Expected<SmallVector<ReshardStep>> steps =
      planResharding(type, from, to);
  if (!steps)
    return Cost::unknown(toString(steps.takeError()));
  Cost sum = Cost::zero();
  const Mesh &mesh = from.mesh.axes.empty() ? to.mesh : from.mesh;
  auto getShape = [&](ArrayRef<MeshAxes> dims) {
    return llvm::cantFail(
        Sharding{mesh, to_vector<4>(dims)}.getLocalShape(type.getShape()));
  };
  Shape now = getShape(from.dims);
  // Padding with zeros for a partial sum is as much of a copy as slicing.
  auto resize = [&](const Shape &shape) {
    if (shape != now)
      sum += getTransferCost(
          Transfer::OnDevice,
          getByteSize(RankedTensorType::get(shape, type.getElementType())));
  };
  for (const ReshardStep &step : *steps) {
    Shape before = getShape(step.before);
    resize(before);
    now = getShape(step.after);
    sum += getCollectiveCost(step.collective, step.bytes, mesh, step.axes);
    for (int copies = countCopies(before, now); copies > 0; --copies)
      sum += getTransferCost(Transfer::OnDevice, step.bytes);
  }
  resize(getShape(to.dims));
  return sum;
}

} // namespace mlir::prof
