// Places what is not on the spine. A gradient flows towards the first layer, so
// a backward task is in no later layer than those that it follows, nor than the
// last whose forward pass has the activations and weights that it reads.

#include "Layers.h"

namespace mlir::prof {

using sim::Task;

namespace {

class Placer {
public:
  Placer(const StepGraph &graph, StepPhases &step, const SpineLayers &spine,
         StepLayers &result)
      : graph(graph), tasks(graph.getMain().tasks), step(step), spine(spine),
        spans(result.spans), stacks(result.stacks),
        last(static_cast<int>(spine.layers.size()) - 1) {}

  void run();

private:
  bool isPlaced(int task) const { return spans[task].size() > 0; }
  void put(int task, int layer) { spans[task] = {layer, layer + 1}; }
  bool spread(int task);
  bool isPenalty(int task) const;
  void findLastUses();
  int findLatestLayer(int task) const;
  void placeByOperands(int task);
  void placeByUsers(int task);
  void findWeightWork();

  const StepGraph &graph;
  const std::vector<Task> &tasks;
  StepPhases &step;
  const SpineLayers &spine;
  std::vector<LayerSpan> &spans;
  DenseMap<int, LayerSpan> &stacks;
  int last;
  /// For each buffer, the last layer whose forward pass makes or uses it.
  std::vector<int> lastUses;
};

} // namespace

/// Divides a task among the layers of a stack that it works on as a whole.
bool Placer::spread(int task) {
  const Task &own = tasks[task];
  const StepGraph::Work &work = graph.get(own);
  auto all = llvm::concat<const int>(own.creates, own.reads);
  // Equal stacks of zeros are copies of one, which says nothing of their
  // layers.
  bool isFromConstants =
      step.isLoose[task] && step.arguments[task] == Task::kNone;
  auto known = llvm::find_if(all, [&](int one) {
    return stacks.contains(one) &&
           (!isFromConstants || llvm::is_contained(own.creates, one));
  });
  if (known == all.end())
    return false;
  LayerSpan span = stacks.lookup(*known);
  if (!own.bodies.empty() && countLayerTrips(graph, own) != span.size())
    return false;
  spans[task] = span;
  int64_t elements = graph.countElements(*known);
  for (int buffer : all)
    if (int64_t size = graph.countElements(buffer);
        !own.bodies.empty()
            ? llvm::is_contained(work.stacked, buffer)
            : size > 1 && (size == elements ||
                           graph.getType(buffer).getDimSize(0) == span.size()))
      stacks.try_emplace(buffer, span);
  return true;
}

/// Such as a weight's norm in the loss. It stays with the weight.
bool Placer::isPenalty(int task) const {
  return step.isLoose[task] &&
         llvm::all_of(tasks[task].creates, [&](int buffer) {
           return graph.countElements(buffer) == 1;
         });
}

void Placer::findLastUses() {
  lastUses.assign(step.readers.size(), Task::kNone);
  for (int task = static_cast<int>(tasks.size()); task-- > 0;) {
    if (isPenalty(task))
      continue;
    int layer = step.isSpine[task] ? spans[task].end - 1 : Task::kNone;
    for (int buffer : tasks[task].creates) {
      if (step.isLoose[task])
        layer = std::max(layer, lastUses[buffer]);
      lastUses[buffer] = std::max(lastUses[buffer], layer);
    }
    for (int buffer : tasks[task].reads)
      lastUses[buffer] = std::max(lastUses[buffer], layer);
  }
}

/// For a task of the backward pass.
int Placer::findLatestLayer(int task) const {
  int layer = last;
  for (int before : tasks[task].after)
    if (step.phases[before] == Phase::Backward && isPlaced(before))
      layer = std::min(layer, spans[before].size() > 1
                                  ? std::max(spans[before].first - 1, 0)
                                  : spans[before].first);
  if (spine.named[task] != Task::kNone)
    return std::min(layer, spine.named[task]);
  int bound = layer;
  for (int buffer : tasks[task].reads) {
    int creator = step.creators[buffer], used = lastUses[buffer];
    // A weight's cast may be made again for the backward pass.
    if (used == Task::kNone && creator != Task::kNone &&
        step.arguments[creator] != Task::kNone)
      used = lastUses[step.arguments[creator]];
    if (used == Task::kNone || graph.countElements(buffer) <= 1)
      continue;
    // A matmul stays with its layer's own weight, whatever is fused into it.
    if (const StepGraph::Work &work = graph.get(tasks[task]);
        work.multiplies && work.rhs == buffer &&
        (creator == Task::kNone || step.isLoose[creator]) &&
        llvm::count_if(step.readers[buffer],
                       [&](int reader) { return step.isSpine[reader]; }) <= 1)
      return std::min(bound, used);
    layer = std::min(layer, used);
  }
  return layer;
}

void Placer::placeByOperands(int task) {
  const Task &own = tasks[task];
  if (spread(task) || step.isLoose[task])
    return;
  if (step.phases[task] == Phase::Backward)
    return put(task, findLatestLayer(task));
  if (step.phases[task] == Phase::Forward) {
    int layer = 0;
    for (int before : own.after)
      layer = std::max(layer, spans[before].end - 1);
    for (int buffer : own.creates)
      lastUses[buffer] = layer;
    return put(task, layer);
  }
  // An update goes with its gradient, or else with its parameter. Of a tied
  // weight's gradients, the earliest layer's is the last to be ready.
  std::tuple<bool, int64_t, int> best{false, 1, 0};
  for (int buffer : own.reads) {
    int creator = step.creators[buffer];
    bool isMade = creator != Task::kNone && isPlaced(creator);
    int layer = isMade ? spans[creator].first : lastUses[buffer];
    int64_t elements = graph.countElements(buffer);
    if (std::tuple merit(isMade, elements, -layer);
        elements > 1 && layer != Task::kNone && merit > best) {
      best = merit;
      put(task, layer);
    }
  }
}

/// It is done for the first task that needs it, in time.
void Placer::placeByUsers(int task) {
  if (spread(task))
    return;
  if (int weight = step.arguments[task];
      weight != Task::kNone && lastUses[weight] != Task::kNone &&
      isPenalty(task) && step.phases[task] == Phase::Forward)
    return put(task, lastUses[weight]);
  std::optional<std::pair<Phase, int>> first;
  for (int user : step.users[task]) {
    Phase phase = step.phases[user];
    std::pair own(phase, phase == Phase::Forward ? spans[user].first
                                                 : 1 - spans[user].end);
    first = std::min(first.value_or(own), own);
  }
  if (first)
    return put(task, std::abs(first->second));
  // Such as the mean of the loss.
  put(task, last);
}

void Placer::findWeightWork() {
  for (int task = static_cast<int>(tasks.size()); task-- > 0;) {
    auto waitsForIt = [&](int user) {
      return step.phases[user] == Phase::Backward ||
             (step.phases[user] == Phase::Weights && !step.isLoose[task] &&
              spans[user].first < spans[task].first);
    };
    bool isLayerLoop = spans[task].size() > 1 && !tasks[task].bodies.empty();
    if (step.phases[task] == Phase::Backward && !isLayerLoop &&
        llvm::none_of(step.users[task], waitsForIt))
      step.phases[task] = Phase::Weights;
  }
}

void Placer::run() {
  auto count = static_cast<int>(tasks.size());
  for (int task : step.isSpine.set_bits())
    if (spans[task].size() > 1)
      for (int buffer : graph.get(tasks[task]).stacked)
        stacks.try_emplace(buffer, spans[task]);
  for (int task = 0; task < count; ++task)
    if (!graph.get(tasks[task]).op)
      spans[task] = {0, last + 1};
  findLastUses();
  // From a loop back to the arguments that its stacks are made of.
  for (int task = count; task-- > 0;)
    if (step.isLoose[task])
      spread(task);
  for (int task = 0; task < count; ++task)
    if (!isPlaced(task))
      placeByOperands(task);
  for (int task = count; task-- > 0;)
    if (!isPlaced(task))
      placeByUsers(task);
  findWeightWork();
}

StepLayers::StepLayers(const StepGraph &graph, StepPhases &step, int least) {
  SpineLayers spine = SpineLayers::find(graph, step, least);
  layers = spine.layers;
  spans = spine.spans;
  Placer(graph, step, spine, *this).run();
}

} // namespace mlir::prof
