// Finds the boundaries between the forward pass's layers.

#include "Layers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <set>

namespace mlir::prof {

using sim::Task;

int countLayerTrips(const StepGraph &graph, const Task &task) {
  constexpr int64_t kMostLayers = 1 << 20;
  const StepGraph::Work &work = graph.get(task);
  if (work.stacked.empty())
    return 0;
  // A loop over time steps or microbatches uses the same weights in every trip.
  double stackedBytes = 0, otherBytes = 0;
  for (int buffer : task.reads) {
    const sim::Buffer &own = graph.getMain().buffers[buffer];
    if (llvm::is_contained(work.stacked, buffer))
      stackedBytes += static_cast<double>(own.bytes);
    else if (own.isInitial && !llvm::is_contained(work.carried, buffer))
      otherBytes += static_cast<double>(own.bytes);
  }
  int64_t trips = graph.programs[task.bodies.back()].trips;
  return trips > 1 && trips <= kMostLayers && stackedBytes >= otherBytes
             ? static_cast<int>(trips)
             : 0;
}

/// A scope's names, without what JAX's transformations wrap them in, and
/// without the op's own.
static SmallVector<std::string> getPath(StringRef scope) {
  SmallVector<StringRef> names;
  scope.split(names, '/');
  if (!names.empty() &&
      (names.back().empty() || !llvm::isDigit(names.back().back())))
    names.pop_back();
  SmallVector<std::string> path;
  for (StringRef name : names) {
    while (name.starts_with("transpose(") || name.starts_with("jvp("))
      name = name.split('(').second;
    // A name with a slash in it has their ends on its last part.
    while (name.ends_with(")") && name.count(')') > name.count('('))
      name = name.drop_back();
    if (!name.empty() && !name.starts_with("jit(") &&
        !llvm::is_contained({"forward", "backward", "checkpoint",
                             "rematted_computation", "shard_map"},
                            name))
      path.push_back(name.str());
  }
  return path;
}

namespace {

/// Knows which part of a path names a layer: up to the first name that has
/// numbered siblings, and else up to the depth of those.
class LayerNames {
public:
  explicit LayerNames(ArrayRef<SmallVector<std::string>> paths);
  Layer find(ArrayRef<std::string> path) const;

private:
  static std::string getStem(ArrayRef<std::string> path) {
    std::string stem = llvm::join(path, "/");
    llvm::erase_if(stem, llvm::isDigit);
    return stem;
  }

  /// By stem, the outermost paths that have it.
  llvm::StringMap<llvm::StringSet<>> rows;
  size_t depth = 1;
};

} // namespace

LayerNames::LayerNames(ArrayRef<SmallVector<std::string>> paths) {
  std::optional<ArrayRef<std::string>> common;
  for (ArrayRef<std::string> path : paths) {
    for (size_t size = 1; size <= path.size(); ++size)
      if (llvm::any_of(path[size - 1], llvm::isDigit))
        rows[llvm::join(path.take_front(size - 1), "/") + "/" +
             getStem(path[size - 1])]
            .insert(path[size - 1]);
    if (path.empty())
      continue;
    common = common.value_or(path);
    common = common->take_front(llvm::mismatch(*common, path).first -
                                common->begin());
  }
  depth = common ? common->size() + 1 : 1;
}

Layer LayerNames::find(ArrayRef<std::string> path) const {
  for (size_t size = 1; size <= path.size(); ++size)
    if (auto row = rows.find(llvm::join(path.take_front(size - 1), "/") + "/" +
                             getStem(path[size - 1]));
        row != rows.end() && row->second.size() > 1)
      return {llvm::join(path.take_front(size), "/"), /*isRepeated=*/true};
  return {llvm::join(path.take_front(depth), "/")};
}

/// Gives each task of the spine the layer that `choose` finds or adds.
/// `choose` is told the first that the task's operands allow.
static SpineLayers
numberLayers(const StepGraph &graph, const StepPhases &step,
             function_ref<int(int task, int least, SpineLayers &)> choose) {
  const std::vector<Task> &tasks = graph.getMain().tasks;
  SpineLayers result{.spans = std::vector<LayerSpan>(tasks.size()),
                     .named = std::vector<int>(tasks.size(), Task::kNone)};
  for (int task : step.isSpine.set_bits()) {
    auto count = static_cast<int>(result.layers.size());
    if (int trips = countLayerTrips(graph, tasks[task])) {
      result.spans[task] = {count, count + trips};
      for (int trip = 0; trip < trips; ++trip)
        result.layers.push_back({"trip " + std::to_string(trip), true});
      continue;
    }
    int least = 0;
    for (int before : tasks[task].after)
      if (LayerSpan span = result.spans[before]; span.size() > 0)
        least = std::max(least, span.size() > 1 ? span.end : span.first);
    int layer = choose(task, least, result);
    result.spans[task] = {layer, layer + 1};
  }
  return result;
}

static int addLayer(SpineLayers &result, Layer layer) {
  if (layer.name.empty())
    layer.name = "layer " + std::to_string(result.layers.size());
  result.layers.push_back(std::move(layer));
  return static_cast<int>(result.layers.size()) - 1;
}

static SpineLayers findByScopes(const StepGraph &graph,
                                const StepPhases &step) {
  std::vector<SmallVector<std::string>> paths, forward;
  for (const std::string &scope : step.scopes)
    paths.push_back(getPath(scope));
  for (int task : step.isSpine.set_bits())
    forward.push_back(paths[task]);
  LayerNames names(forward);
  llvm::StringMap<int> known;
  SpineLayers result =
      numberLayers(graph, step, [&](int task, int least, SpineLayers &found) {
        Layer own = names.find(paths[task]);
        auto count = static_cast<int>(found.layers.size());
        auto earlier = known.find(own.name);
        // Work between two layers, such as a residual sum, is the first one's.
        bool isLight = !own.isRepeated &&
                       !graph.get(graph.getMain().tasks[task]).multiplies;
        if (earlier != known.end() && earlier->second >= least)
          return earlier->second;
        if (least < count &&
            (earlier != known.end() ? isLight || own.isRepeated
                                    : isLight && own.name.empty()))
          return least;
        return known[own.name] = addLayer(found, own);
      });
  for (size_t task = 0; task < paths.size(); ++task)
    if (Layer own = names.find(paths[task]);
        own.isRepeated && known.contains(own.name))
      result.named[task] = known[own.name];
  return result;
}

namespace {

/// A place between two of the spine's matmuls.
struct Boundary {
  /// The task after it, and the tensors that cross it.
  int task, tensors;
  double bytes;
};

} // namespace

/// Between each two matmuls, the last place that the fewest bytes cross.
static std::vector<Boundary> findBoundaries(const StepGraph &graph,
                                            const StepPhases &step) {
  const sim::Program &main = graph.getMain();
  auto isHeavy = [&](int task) {
    return graph.get(main.tasks[task]).multiplies;
  };
  bool hasHeavy = llvm::any_of(step.isSpine.set_bits(), isHeavy);
  std::vector<int> left(main.buffers.size());
  std::vector<Boundary> boundaries;
  std::optional<Boundary> best;
  Boundary here{};
  auto change = [&](int buffer, int by) {
    here.tensors += by;
    here.bytes += by * static_cast<double>(main.buffers[buffer].bytes);
  };
  for (int task : step.isSpine.set_bits()) {
    here.task = task;
    if (best && here.bytes <= best->bytes)
      best = here;
    if (hasHeavy ? isHeavy(task) : graph.getSerialUs(main.tasks[task]) > 0) {
      if (best)
        boundaries.push_back(*best);
      best = {0, 0, INFINITY};
    }
    for (int buffer : main.tasks[task].reads)
      if (--left[buffer] == 0)
        change(buffer, -1);
    for (int buffer : main.tasks[task].creates) {
      if (graph.countElements(buffer) > 1)
        left[buffer] = static_cast<int>(
            llvm::count_if(step.readers[buffer],
                           [&](int user) { return step.isSpine[user]; }));
      if (left[buffer] > 0)
        change(buffer, 1);
    }
  }
  return boundaries;
}

/// The share of the forward pass in the largest layer that may hide others.
static double findLargestShare(const StepGraph &graph, const StepPhases &step,
                               const SpineLayers &found) {
  std::vector<double> timesUs(found.layers.size() + 1);
  double totalUs = 0;
  for (int task : step.isSpine.set_bits()) {
    double timeUs = graph.getSerialUs(graph.getMain().tasks[task]);
    totalUs += timeUs;
    if (int layer = found.spans[task].first; !found.layers[layer].isRepeated)
      timesUs[layer] += timeUs;
  }
  return totalUs > 0 ? *llvm::max_element(timesUs) / totalUs : 0;
}

static SpineLayers findByDataflow(const StepGraph &graph,
                                  const StepPhases &step, int least) {
  std::vector<Boundary> boundaries = findBoundaries(graph, step);
  // The middle of an MLP has one tensor too, but a wider one.
  for (size_t at = 1; at + 1 < boundaries.size(); ++at)
    if (boundaries[at].bytes >
        1.5 * std::max(boundaries[at - 1].bytes, boundaries[at + 1].bytes))
      ++boundaries[at].tensors;
  auto cutAt = [&](int mostTensors) {
    DenseSet<int> starts;
    for (const Boundary &boundary : boundaries)
      if (boundary.tensors <= mostTensors)
        starts.insert(boundary.task);
    int current = Task::kNone;
    return numberLayers(graph, step,
                        [&](int task, int first, SpineLayers &found) {
                          if (starts.contains(task) || current < first)
                            current = addLayer(found, {});
                          return current;
                        });
  };
  // No layer may be more than a chunk's share, unless finer cuts hardly help.
  SpineLayers finest = cutAt(INT_MAX);
  double mostShare =
      std::max(1.05 / least, 1.5 * findLargestShare(graph, step, finest));
  std::set<int> limits;
  for (const Boundary &boundary : boundaries)
    limits.insert(boundary.tensors);
  for (int limit : limits)
    if (SpineLayers result = cutAt(limit);
        std::ssize(result.layers) >= least &&
        findLargestShare(graph, step, result) <= mostShare)
      return result;
  return finest;
}

SpineLayers SpineLayers::find(const StepGraph &graph, const StepPhases &step,
                              int least) {
  SpineLayers result = findByScopes(graph, step);
  bool isNamed = llvm::any_of(result.layers, [](const Layer &layer) {
    return !StringRef(layer.name).starts_with("layer ");
  });
  // A scope around nearly everything names no layer.
  constexpr double kMostShare = 0.75;
  if (!isNamed || std::ssize(result.layers) < least ||
      findLargestShare(graph, step, result) > kMostShare)
    result = findByDataflow(graph, step, least);
  if (result.layers.empty())
    addLayer(result, {});
  return result;
}

} // namespace mlir::prof
