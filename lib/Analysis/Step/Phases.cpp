#include "Phases.h"

#include "prof/Dialect/IR/ProfOps.h"

#include <set>

namespace mlir::prof {

using sim::Task;

namespace {

enum class Direction : uint8_t { None, Forward, Backward };

class PhaseFinder {
public:
  PhaseFinder(const StepGraph &graph, StepPhases &result)
      : graph(graph), tasks(graph.getMain().tasks),
        count(static_cast<int>(tasks.size())), result(result),
        isBackward(count) {}

  void run();

private:
  bool multiplies(int task) const { return graph.get(tasks[task]).multiplies; }
  void findLooseWork();
  int getArgument(int buffer) const;
  bool isLikeResult(int argument) const;
  int findLastForwardMatmul() const;
  void findSeveralPasses() const;
  void splitPasses();
  void loosenSideWork();
  DenseSet<int64_t> findParameterSizes() const;
  BitVector findMicrobatchWork() const;
  BitVector withAncestors(BitVector some) const;
  BitVector withDescendants(BitVector some) const;

  const StepGraph &graph;
  const std::vector<Task> &tasks;
  int count;
  StepPhases &result;
  std::vector<Direction> directions;
  BitVector isBackward;
  DenseSet<Type> resultTypes{llvm::from_range,
                             graph.program.body->back().getOperandTypes()};
};

} // namespace

static Direction getDirection(StringRef scope) {
  Direction direction = Direction::None;
  for (StringRef name : llvm::split(scope, '/')) {
    if (name == "backward" || name.starts_with("transpose(") ||
        name.contains("(transpose("))
      return Direction::Backward;
    if (name == "forward" || name.contains("jvp("))
      direction = Direction::Forward;
  }
  return direction;
}

BitVector PhaseFinder::withAncestors(BitVector some) const {
  for (int task = count; task-- > 0;)
    if (some[task])
      for (int before : tasks[task].after)
        some.set(before);
  return some;
}

BitVector PhaseFinder::withDescendants(BitVector some) const {
  for (int task = 0; task < count; ++task)
    for (int before : tasks[task].after)
      if (some[before])
        some.set(task);
  return some;
}

void PhaseFinder::findLooseWork() {
  // What a task is made from, if not one argument.
  constexpr int kConstants = -1, kIntegers = -2, kSeveral = -3;
  auto arguments = static_cast<int>(graph.program.body->getNumArguments());
  std::vector<int> origins;
  for (const Task &task : tasks) {
    const StepGraph::Work &work = graph.get(task);
    int origin = work.multiplies || !work.op || isa<OpaqueOp>(work.op)
                     ? kSeveral
                     : kConstants;
    auto add = [&](int other) {
      if (other != kConstants)
        origin = origin == kConstants || origin == other ? other : kSeveral;
    };
    for (int before : task.after)
      add(origins[before]);
    for (int buffer : task.reads)
      if (buffer < arguments && graph.countElements(buffer) > 1)
        add(graph.getType(buffer).getElementType().isInteger() ? kIntegers
                                                               : buffer);
    // A loop on integers, such as a random generator's, is no layer.
    origins.push_back(origin >= 0 && !task.bodies.empty() ? kSeveral : origin);
  }
  result.isLoose.resize(count);
  result.arguments.assign(count, Task::kNone);
  if (!llvm::is_contained(origins, kSeveral))
    return;
  for (int task = 0; task < count; ++task) {
    result.isLoose[task] = origins[task] != kSeveral;
    result.arguments[task] = std::max(origins[task], Task::kNone);
  }
}

/// The argument that the buffer is, or is made from alone.
int PhaseFinder::getArgument(int buffer) const {
  if (buffer < static_cast<int>(graph.program.body->getNumArguments()))
    return buffer;
  int creator = result.creators[buffer];
  return creator == Task::kNone ? Task::kNone : result.arguments[creator];
}

/// Whether a result has its type, as a weight's gradient or its next value
/// does.
bool PhaseFinder::isLikeResult(int argument) const {
  return resultTypes.contains(graph.getType(argument));
}

/// With no scopes: the last matmul by a weight before the gradients start. A
/// sign of those is a matmul that makes something of a weight's shape from
/// activations, takes the last weight again, or reads a loop's stacked results.
/// Shapes can match by chance, so a sign is only trusted once weights are being
/// taken again, or if no new one follows. None if there is no sign.
int PhaseFinder::findLastForwardMatmul() const {
  constexpr int kTrustedReuses = 2;
  DenseSet<int> seen, stacks, factors;
  std::set<SmallVector<int64_t>> weightShapes;
  int last = Task::kNone, lastWeight = Task::kNone, found = Task::kNone,
      reuses = 0;
  for (int task = 0; task < count && reuses < kTrustedReuses; ++task) {
    if (!multiplies(task))
      continue;
    const StepGraph::Work &work = graph.get(tasks[task]);
    SmallVector<int> weights;
    bool takesNew = false;
    for (int buffer : tasks[task].reads)
      if (int argument = getArgument(buffer);
          argument != Task::kNone && graph.getSizes(buffer).size() > 1) {
        takesNew |= seen.insert(argument).second;
        weights.push_back(buffer);
      }
    bool reusesStack = llvm::any_of(work.stacked, [&](int buffer) {
      return !stacks.insert(buffer).second &&
             getArgument(buffer) == Task::kNone;
    });
    bool isByWeight = llvm::is_contained(weights, work.rhs);
    bool turnsBack =
        isByWeight && getArgument(work.rhs) == lastWeight && factors.size() > 1;
    // Layers that share their weights take them again in the same order.
    if (takesNew ||
        (isByWeight && !turnsBack && found != last && work.stacked.empty())) {
      last = task;
      reuses = 0;
      int weight = isByWeight ? work.rhs : weights.back();
      factors.insert(lastWeight = getArgument(weight));
      weightShapes.insert(graph.getSizes(weight));
      continue;
    }
    bool makesWeight = llvm::any_of(tasks[task].creates, [&](int buffer) {
      return weightShapes.contains(graph.getSizes(buffer));
    });
    if (reusesStack || (makesWeight && !isByWeight) ||
        (turnsBack && isLikeResult(lastWeight)))
      found = last;
    reuses += found == last && (isByWeight || reusesStack);
  }
  return found == last ? found : Task::kNone;
}

void PhaseFinder::findSeveralPasses() const {
  result.accumulates.resize(count);
  for (int task = 0; task < count; ++task) {
    result.hasSeveralPasses |= isBackward[task] && multiplies(task) &&
                               directions[task] == Direction::Forward;
    if (directions[task] == Direction::None)
      for (int body : tasks[task].bodies)
        for (const Task &inner : graph.programs[body].tasks)
          if (getDirection(
                  getScope(graph.program.sites, graph.get(inner).site)) ==
              Direction::Backward)
            result.accumulates.set(task);
  }
  result.hasSeveralPasses |= result.accumulates.any();
}

void PhaseFinder::splitPasses() {
  BitVector &isSpine = result.isSpine;
  isSpine.resize(count);
  for (int task = 0; task < count; ++task)
    isBackward[task] =
        directions[task] == Direction::Backward && !result.isLoose[task];
  if (isBackward.any()) {
    isSpine = withAncestors(isBackward);
    isBackward = withDescendants(isBackward);
    for (int task = 0; task < count; ++task)
      if (directions[task] == Direction::Forward && !tasks[task].communicates())
        isSpine.set(task);
  } else if (int last = findLastForwardMatmul(); last != Task::kNone) {
    isSpine.set(last);
    BitVector isLater = withDescendants(isSpine);
    for (int task = last + 1; task < count; ++task)
      isBackward[task] = isLater[task] && multiplies(task);
    isBackward = withDescendants(isBackward);
    isSpine = withAncestors(isSpine);
  }
  result.trains = isBackward.any();
  if (!result.trains)
    isSpine.set();
  isSpine.reset(isBackward).reset(result.isLoose);
}

/// Such as the labels' weights, which are no layer's.
void PhaseFinder::loosenSideWork() {
  BitVector isTrunk(count);
  for (int task = 0; task < count; ++task)
    isTrunk[task] = result.isSpine[task] &&
                    (multiplies(task) || isa_and_present<OpaqueOp, WhileOp>(
                                             graph.get(tasks[task]).op));
  if (isTrunk.none() || !result.trains)
    return;
  BitVector isFed = withAncestors(isTrunk);
  isFed.reset(result.isLoose);
  BitVector isSide = withDescendants(isFed);
  (isSide |= isBackward).flip();
  for (int task : isSide.set_bits())
    if (graph.get(tasks[task]).op) {
      result.isLoose.set(task);
      result.isSpine.reset(task);
    }
}

/// Of the arguments that have a result like them, and of their gathered forms.
DenseSet<int64_t> PhaseFinder::findParameterSizes() const {
  DenseSet<int64_t> results, sizes{0, 1};
  for (auto [buffer, own] : llvm::enumerate(graph.getMain().buffers))
    if (own.isKept && !own.isInitial)
      results.insert(graph.countElements(static_cast<int>(buffer)));
  for (int buffer = 0; buffer < std::ssize(result.creators); ++buffer)
    if (int argument = getArgument(buffer);
        argument != Task::kNone &&
        results.contains(graph.countElements(argument)))
      sizes.insert(graph.countElements(buffer));
  return sizes;
}

BitVector PhaseFinder::findMicrobatchWork() const {
  DenseSet<int64_t> sizes = findParameterSizes();
  BitVector isEach = result.isSpine;
  for (int task = 0; task < count; ++task) {
    if (result.isLoose[task] || isEach[task])
      continue;
    const Task &own = tasks[task];
    bool followsOne =
        llvm::any_of(own.after, [&](int before) { return isEach[before]; });
    bool readsActivation = llvm::any_of(own.reads, [&](int buffer) {
      int creator = result.creators[buffer];
      if (creator == Task::kNone || !isEach[creator])
        return false;
      int64_t elements = graph.countElements(buffer);
      return isBackward[creator] ? !sizes.contains(elements) : elements > 1;
    });
    bool isInPass = directions[task] != Direction::None && !own.communicates();
    isEach[task] = !graph.get(own).op || readsActivation ||
                   (followsOne && (isInPass || multiplies(task)));
  }
  return withAncestors(isEach);
}

void PhaseFinder::run() {
  for (const Task &task : tasks)
    directions.push_back(getDirection(result.scopes.emplace_back(
        graph.get(task).op ? getScope(graph.program.sites, graph.get(task).site)
                           : "")));
  findLooseWork();
  splitPasses();
  findSeveralPasses();
  result.phases.assign(count, Phase::Forward);
  if (!result.trains && result.accumulates.any()) {
    BitVector isEarlier = withAncestors(result.accumulates);
    for (int task = 0; task < count; ++task)
      result.phases[task] = result.accumulates[task] ? Phase::Backward
                            : isEarlier[task]        ? Phase::Forward
                                                     : Phase::Update;
  }
  if (!result.trains)
    return;
  loosenSideWork();
  BitVector isEach = findMicrobatchWork();
  for (int task = count; task-- > 0;) {
    Phase &phase = result.phases[task];
    phase = !isEach[task]      ? Phase::Update
            : isBackward[task] ? Phase::Backward
                               : Phase::Forward;
    if (phase == Phase::Forward && !result.users[task].empty() &&
        result.isLoose[task] &&
        llvm::none_of(result.users[task], [&](int user) {
          return result.phases[user] == Phase::Forward;
        }))
      phase = Phase::Backward;
  }
}

StepPhases::StepPhases(const StepGraph &graph) {
  const sim::Program &main = graph.getMain();
  users.resize(main.tasks.size());
  creators.assign(main.buffers.size(), Task::kNone);
  readers.resize(main.buffers.size());
  for (int task = 0; task < std::ssize(main.tasks); ++task) {
    for (int before : main.tasks[task].after)
      users[before].push_back(task);
    for (int buffer : main.tasks[task].creates)
      creators[buffer] = task;
    for (int buffer : main.tasks[task].reads)
      readers[buffer].push_back(task);
  }
  PhaseFinder(graph, *this).run();
}

} // namespace mlir::prof
