#include "Choices.h"

namespace mlir::prof::autoshard {

Choices::Choices(const Graph &graph, Mesh given)
    : mesh(std::move(given)), choices(graph.types.size()) {
  for (const NodeType &type : graph.types) {
    Choice choice{SmallVector<int, 4>(mesh.axes.size(), Choice::kUnused)};
    if (type.op && isManualRegion(type.op)) {
      for (const Wish &wish : type.wishes)
        choice.layouts.push_back(intern(wish.sharding.dims));
      choices[type.number].push_back(choice);
      continue;
    }
    SmallVector<MeshAxes> axesOfFactors(type.rule.factors.size());
    for (const Wish &wish : type.wishes)
      for (auto [dim, axes] : llvm::enumerate(wish.sharding.dims))
        for (int axis : axesOfFactors[dim] = axes)
          choice.factors[axis] = static_cast<int>(dim);
    enumerate(type, axesOfFactors, choice, 0);
  }
}

/// Axes that split one factor do so in the mesh's order.
void Choices::enumerate(const NodeType &type,
                        SmallVector<MeshAxes> &axesOfFactors, Choice &choice,
                        int axis) {
  if (axis == std::ssize(mesh.axes))
    return add(type, axesOfFactors, choice);
  enumerate(type, axesOfFactors, choice, axis + 1);
  const OpenDims *open = type.wishes.empty() ? nullptr : &type.wishes[0].open;
  if (choice.factors[axis] != Choice::kUnused || mesh.axes[axis].size == 1 ||
      (open && llvm::is_contained(open->replicated, axis)))
    return;
  for (auto [number, factor] : llvm::enumerate(type.rule.factors)) {
    MeshAxes &axes = axesOfFactors[number];
    axes.push_back(axis);
    choice.factors[axis] = static_cast<int>(number);
    if (factor.splitsFreely() && factor.size > 0 &&
        factor.size % mesh.getSize(axes) == 0 &&
        (!open || open->isOpen[number]))
      enumerate(type, axesOfFactors, choice, axis + 1);
    axes.pop_back();
  }
  choice.factors[axis] = Choice::kAddsPartials;
  if (type.addsPartials)
    enumerate(type, axesOfFactors, choice, axis + 1);
  choice.factors[axis] = Choice::kUnused;
}

void Choices::add(const NodeType &type, ArrayRef<MeshAxes> axesOfFactors,
                  Choice choice) {
  const ShardingRule &rule = type.rule;
  for (auto [number, tensor] : llvm::enumerate(rule.tensors)) {
    SmallVector<MeshAxes, 4> dims;
    for (ArrayRef<int> factors : tensor) {
      MeshAxes &axes = dims.emplace_back();
      // A device's part of a dimension is one block only if a minor factor is
      // split after the major ones are used up.
      bool isUsedUp = true;
      for (int factor : factors) {
        if (!isUsedUp && !axesOfFactors[factor].empty())
          return;
        axes.append(axesOfFactors[factor]);
        isUsedUp &=
            mesh.getSize(axesOfFactors[factor]) == rule.factors[factor].size;
      }
    }
    MeshAxes partial;
    for (auto [axis, factor] : llvm::enumerate(choice.factors))
      if (factor == Choice::kAddsPartials ||
          (factor >= 0 && number >= rule.numOperands &&
           rule.factors[factor].kind == FactorKind::Reduction))
        partial.push_back(static_cast<int>(axis));
    choice.layouts.push_back(intern(std::move(dims), std::move(partial)));
  }
  choices[type.number].push_back(std::move(choice));
}

Layout Choices::intern(SmallVector<MeshAxes, 4> dims, MeshAxes partial) {
  for (MeshAxes &axes : dims)
    llvm::erase_if(axes, [&](int axis) { return mesh.axes[axis].size == 1; });
  auto [entry, isNew] = layouts.try_emplace({dims, partial}, shardings.size());
  if (isNew)
    shardings.push_back({mesh, std::move(dims), std::move(partial)});
  return entry->second;
}

Type Choices::getLocalType(Type type, Layout layout) const {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.clone(llvm::cantFail(
                      shardings[layout].getLocalShape(tensor.getShape())))
                : type;
}

double Choices::getLocalBytes(Type type, Layout layout) const {
  auto bytes = static_cast<double>(getByteSize(type));
  for (const MeshAxes &axes : shardings[layout].dims)
    bytes /= static_cast<double>(mesh.getSize(axes));
  return bytes;
}

/// XLA makes a reduce-scatter only of an all-reduce whose result is cut along
/// one dimension, among just its own devices.
Layout Choices::reduce(Layout from, Layout to) {
  const Sharding &source = shardings[from], &target = shardings[to];
  if (source.partial.empty() || from == to)
    return from;
  SmallVector<MeshAxes, 4> dims = source.dims;
  for (auto [axes, wanted] : llvm::zip(dims, target.dims)) {
    MeshAxes scattered = axes;
    scattered.append(source.partial);
    if (ArrayRef(wanted).take_front(scattered.size()) == ArrayRef(scattered))
      axes = scattered;
  }
  return intern(std::move(dims));
}

/// XLA is sure to use one collective only to gather one dimension, or to move
/// axes from one to another. For more, it may gather the whole tensor.
SmallVector<Layout, 4> Choices::getPath(Type type, Layout from, Layout to) {
  SmallVector<Layout, 4> path{from, reduce(from, to)};
  SmallVector<ReshardStep> steps;
  if (path.back() != to)
    steps = llvm::cantFail(planResharding(
        cast<ShapedType>(type), shardings[path.back()], shardings[to]));
  for (const ReshardStep &step : steps) {
    SmallVector<MeshAxes, 4> dims = to_vector<4>(step.before);
    path.push_back(intern(dims));
    auto findDim = [](ArrayRef<MeshAxes> all, int axis) {
      return llvm::find_if(all,
                           [&](const MeshAxes &axes) {
                             return llvm::is_contained(axes, axis);
                           }) -
             all.begin();
    };
    if (step.collective == comm::Collective::AllGather) {
      // Major axes have the slower links, so they go while the parts are small.
      MeshAxes axes = step.axes;
      llvm::sort(axes);
      for (int axis : axes) {
        int64_t dim = findDim(step.before, axis);
        dims[dim] = step.after[dim];
        path.push_back(intern(dims));
      }
    } else if (step.collective == comm::Collective::AllToAll) {
      auto getMove = [&](int axis) {
        return std::pair(findDim(step.before, axis), findDim(step.after, axis));
      };
      for (auto [axis, next] :
           llvm::zip(step.axes, llvm::drop_begin(step.axes))) {
        llvm::erase(dims[findDim(dims, axis)], axis);
        dims[findDim(step.after, axis)].push_back(axis);
        if (getMove(axis) != getMove(next))
          path.push_back(intern(dims));
      }
    }
    path.push_back(intern(to_vector<4>(step.after)));
  }
  path.push_back(to);
  path.erase(llvm::unique(path), path.end());
  return path;
}

} // namespace mlir::prof::autoshard
