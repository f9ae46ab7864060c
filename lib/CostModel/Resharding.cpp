// Moves one mesh axis at a time, and always takes the move that leaves the
// least data for the others: slices, then reductions, and gathers last.

#include "prof/Analysis/CostModel.h"

namespace mlir::prof {
namespace {

using comm::Collective;

class Planner {
public:
  Planner(Sharding from, Sharding to, int64_t wholeBytes)
      : now(std::move(from)), goal(std::move(to)), wholeBytes(wholeBytes) {}

  SmallVector<ReshardStep> plan() {
    while (split(/*reduces=*/false) || split(/*reduces=*/true) || reduce() ||
           moveAcross() || permute() || gather())
      last = now;
    return steps;
  }

private:
  bool split(bool reduces);
  bool reduce();
  bool moveAcross();
  bool permute();
  bool gather();

  /// Whether the dimension has nothing to give up.
  bool isOnTrack(size_t dim) const {
    return goal.getAxes(dim).take_front(now.dims[dim].size()) ==
           now.getAxes(dim);
  }
  /// The axis that it takes next; negative if it takes none now.
  int getWanted(size_t dim) const {
    return isOnTrack(dim) && now.dims[dim].size() < goal.dims[dim].size()
               ? goal.dims[dim][now.dims[dim].size()]
               : -1;
  }
  static bool splits(const Sharding &sharding, int axis) {
    return llvm::any_of(sharding.dims, [&](const MeshAxes &axes) {
      return llvm::is_contained(axes, axis);
    });
  }
  int64_t getBytes(const Sharding &sharding) const {
    int64_t bytes = wholeBytes;
    for (const MeshAxes &axes : sharding.dims)
      bytes /= now.mesh.getSize(axes);
    return bytes;
  }
  /// For a move that has just been made. Moves of one kind, with no slice
  /// between, are one collective over all their axes.
  void add(Collective collective, int axis) {
    if (steps.empty() || steps.back().collective != collective ||
        (steps.back().after != last.dims && steps.back().after != now.dims))
      steps.push_back({collective, {}, 0, to_vector<0>(last.dims)});
    ReshardStep &step = steps.back();
    step.axes.push_back(axis);
    step.bytes = std::max({step.bytes, getBytes(last), getBytes(now)});
    step.after = to_vector<0>(now.dims);
  }

  /// `last` is from before the latest move.
  Sharding now, goal, last = now;
  int64_t wholeBytes;
  SmallVector<ReshardStep> steps;
};

} // namespace

bool Planner::split(bool reduces) {
  for (size_t dim = 0; dim < now.dims.size(); ++dim)
    if (int axis = getWanted(dim);
        axis >= 0 && !splits(now, axis) &&
        llvm::is_contained(now.partial, axis) == reduces) {
      llvm::erase(now.partial, axis);
      now.dims[dim].push_back(axis);
      if (reduces)
        add(Collective::ReduceScatter, axis);
      return true;
    }
  return false;
}

bool Planner::reduce() {
  for (int axis : now.partial)
    if (!llvm::is_contained(goal.partial, axis) && !splits(goal, axis)) {
      llvm::erase(now.partial, axis);
      add(Collective::AllReduce, axis);
      return true;
    }
  return false;
}

/// The minor axes of one dimension go to another, together if it wants them so.
bool Planner::moveAcross() {
  for (size_t dim = 0; dim < now.dims.size(); ++dim)
    for (MeshAxes &other : now.dims) {
      int *first = llvm::find(other, getWanted(dim));
      MeshAxes moved(first, other.end());
      if (moved.empty() || goal.getAxes(dim)
                                   .drop_front(now.dims[dim].size())
                                   .take_front(moved.size()) != ArrayRef(moved))
        continue;
      other.erase(first, other.end());
      now.dims[dim].append(moved);
      for (int axis : moved)
        add(Collective::AllToAll, axis);
      return true;
    }
  return false;
}

/// If the parts are the right ones, they are only on the wrong devices.
bool Planner::permute() {
  if (now.dims == goal.dims ||
      llvm::any_of(now.partial, [&](int axis) { return splits(goal, axis); }) ||
      !llvm::all_of_zip(now.dims, goal.dims,
                        [&](const MeshAxes &a, const MeshAxes &b) {
                          return now.mesh.getSize(a) == now.mesh.getSize(b);
                        }))
    return false;
  now.dims = goal.dims;
  for (int axis = 0; axis < std::ssize(now.mesh.axes); ++axis)
    if (!llvm::all_of_zip(last.dims, goal.dims,
                          [&](const MeshAxes &a, const MeshAxes &b) {
                            return a == b || (!llvm::is_contained(a, axis) &&
                                              !llvm::is_contained(b, axis));
                          }))
      add(Collective::SendRecv, axis);
  return true;
}

bool Planner::gather() {
  // An axis that is wanted elsewhere may yet move there more cheaply.
  for (bool mayBeWanted : {false, true})
    for (size_t dim = 0; dim < now.dims.size(); ++dim)
      if (!isOnTrack(dim) &&
          (mayBeWanted || !splits(goal, now.dims[dim].back()))) {
        // Padding a part with zeros makes it a term of a sum.
        if (int axis = now.dims[dim].pop_back_val();
            llvm::is_contained(goal.partial, axis))
          now.partial.push_back(axis);
        else
          add(Collective::AllGather, axis);
        return true;
      }
  return false;
}

llvm::Expected<SmallVector<ReshardStep>>
planResharding(ShapedType type, const Sharding &from, const Sharding &to) {
  std::array both{from, to};
  for (Sharding &sharding : both) {
    if (llvm::Error error =
            CostModel::getBytesPerDevice(type, sharding).takeError())
      return llvm::createStringError("impossible sharding: " +
                                     toString(std::move(error)));
    if (sharding.mesh.axes.empty())
      sharding.mesh = from.mesh.axes.empty() ? to.mesh : from.mesh;
    sharding.dims.resize(type.getRank());
    for (MeshAxes &axes : sharding.dims)
      llvm::erase_if(
          axes, [&](int axis) { return sharding.mesh.axes[axis].size == 1; });
  }
  if (both[0].mesh != both[1].mesh)
    return llvm::createStringError("the shardings are on two meshes, (" +
                                   from.mesh.describe() + ") and (" +
                                   to.mesh.describe() + ")");
  return Planner(both[0], both[1],
                 llvm::cantFail(CostModel::getBytesPerDevice(type, {})))
      .plan();
}

} // namespace mlir::prof
