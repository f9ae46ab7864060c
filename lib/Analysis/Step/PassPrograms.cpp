#include "PassPrograms.h"

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

using sim::Program;
using sim::Task;

struct PassWriter::Draft {
  Program program;
  /// From the main program's numbers to its own, for the chunk in hand.
  DenseMap<int, int> tasks, buffers;
};

/// For each task of a loop's body, whether the next trip needs it.
static BitVector findCarriers(const StepGraph &graph, const Task &loop) {
  const std::vector<Task> &tasks = graph.programs[loop.bodies.back()].tasks;
  BitVector isCarrier(tasks.size());
  for (int task : graph.get(loop).carriers)
    isCarrier.set(task);
  for (size_t task = tasks.size(); task-- > 0;)
    if (isCarrier[task])
      for (int before : tasks[task].after)
        isCarrier.set(before);
  return isCarrier;
}

/// One that is sliced leaves no whole gradient to add to.
static bool isWholeAllReduce(const StepGraph &graph, const Task &task) {
  auto op = dyn_cast_if_present<CollectiveOp>(graph.get(task).op);
  return op && op.getKind() == CollectiveKind::AllReduce &&
         !graph.get(task).isSliced;
}

bool PassWriter::isIn(int task, Phase phase) const {
  return cut.step.phases[task] == phase ||
         (phase == Phase::Weights && cut.isSplitLoop(task));
}

bool PassWriter::sumsInLoop(const Chunk &chunk) const {
  return llvm::any_of(chunk.tasks, [&](int number) {
    const Task &task = cut.graph.getMain().tasks[number];
    return cut.step.phases[number] == Phase::Backward &&
           cut.layers.spans[number].size() > 1 && task.group != Task::kNone &&
           !task.bodies.empty();
  });
}

/// The compiler rewrites bodies for each caller, so each gets its own.
int PassWriter::copyProgram(Program program) {
  for (Task &task : program.tasks) {
    if (task.group != Task::kNone)
      task.group += firstGroup;
    for (int &body : task.bodies)
      body = copyProgram(cut.graph.programs[body]);
  }
  return job.add(std::move(program));
}

int PassWriter::copyLayerLoop(int task, int trips, Phase phase, bool isLast) {
  const Task &loop = cut.graph.getMain().tasks[task];
  Program body = cut.graph.programs[loop.bodies.back()];
  body.trips = trips;
  if (cut.step.phases[task] != Phase::Backward)
    return copyProgram(std::move(body));
  BitVector isCarrier = findCarriers(cut.graph, loop);
  for (auto [number, own] : llvm::enumerate(body.tasks)) {
    bool isElsewhere = cut.isSplitLoop(task) &&
                       isCarrier[number] != (phase == Phase::Backward);
    if (isElsewhere ||
        (!isLast && !isCarrier[number] && isWholeAllReduce(cut.graph, own)))
      own = {.after = own.after, .stream = Task::kNone, .label = own.label};
  }
  return copyProgram(std::move(body));
}

void PassWriter::addBuffers(Draft &draft, const Chunk &chunk,
                            std::optional<Phase> pass, bool updates) const {
  draft.tasks.clear();
  draft.buffers.clear();
  for (const auto &[number, own] : chunk.buffers) {
    sim::Buffer buffer = cut.graph.getMain().buffers[number];
    buffer.bytes = own.bytes;
    if (own.isResident) {
      if (!updates)
        continue;
      buffer.isInitial = true;
    } else if (own.first == Phase::Update) {
      if (!updates)
        continue;
    } else if (pass && own.first <= *pass && *pass <= own.last) {
      buffer.isInitial =
          own.first < *pass || !own.isMadeHere || buffer.isInitial;
      buffer.isKept = own.last > *pass || (own.isSent && own.first == *pass);
    } else {
      continue;
    }
    draft.buffers[number] = static_cast<int>(draft.program.buffers.size());
    draft.program.buffers.push_back(buffer);
  }
}

static std::vector<int> translate(ArrayRef<int> numbers,
                                  const DenseMap<int, int> &map) {
  std::vector<int> known;
  for (int number : numbers)
    if (auto found = map.find(number); found != map.end())
      known.push_back(found->second);
  return known;
}

void PassWriter::addTasks(Draft &draft, const Chunk &chunk, Phase phase,
                          bool isLast) {
  for (int number : chunk.tasks) {
    if (!isIn(number, phase))
      continue;
    const Task &whole = cut.graph.getMain().tasks[number];
    Task task = whole;
    task.after = translate(whole.after, draft.tasks);
    task.reads = translate(whole.reads, draft.buffers);
    task.creates.clear();
    // A gradient is added to the one that is there.
    for (int buffer : translate(whole.creates, draft.buffers))
      (draft.program.buffers[buffer].isInitial ? task.reads : task.creates)
          .push_back(buffer);
    task.overwrites.clear();
    for (auto [old, created] : whole.overwrites)
      if (draft.buffers.contains(old) && draft.buffers.contains(created))
        task.overwrites.emplace_back(draft.buffers[old],
                                     draft.buffers[created]);
    if (task.group != Task::kNone)
      task.group += firstGroup;
    LayerSpan span = cut.layers.spans[number];
    int layers = span.overlap(chunk.layers);
    task.timeUs *= static_cast<double>(layers) / span.size();
    task.bytes = task.bytes / span.size() * layers;
    if (span.size() > 1 && !task.bodies.empty()) {
      Program condition = cut.graph.programs[whole.bodies[0]];
      condition.trips =
          phase == Phase::Weights ? 0 : layers + (chunk.layers.end >= span.end);
      task.bodies = {copyProgram(std::move(condition)),
                     copyLayerLoop(number, layers, phase, isLast)};
    } else {
      for (int &body : task.bodies)
        body = copyProgram(cut.graph.programs[body]);
    }
    draft.tasks[number] = static_cast<int>(draft.program.tasks.size());
    draft.program.tasks.push_back(std::move(task));
  }
}

int PassWriter::addPass(const Chunk &chunk, Phase phase, bool isLast) {
  Draft draft;
  addBuffers(draft, chunk, phase, /*updates=*/false);
  addTasks(draft, chunk, phase, isLast);
  return job.add(std::move(draft.program));
}

int PassWriter::addUpdate(ArrayRef<const Chunk *> chunks,
                          std::optional<Phase> lastPass) {
  Draft draft;
  for (const Chunk *chunk : chunks) {
    addBuffers(draft, *chunk, lastPass, /*updates=*/true);
    if (lastPass)
      addTasks(draft, *chunk, *std::exchange(lastPass, std::nullopt),
               /*isLast=*/true);
    addTasks(draft, *chunk, Phase::Update, /*isLast=*/true);
  }
  return job.add(std::move(draft.program));
}

std::vector<sim::Buffer> PassWriter::listSaved(const Chunk &chunk,
                                               Phase phase) const {
  const Program &main = cut.graph.getMain();
  std::vector<sim::Buffer> saved;
  for (const auto &[number, own] : chunk.buffers)
    if (!own.isResident && own.first <= phase && phase < own.last)
      saved.push_back(
          {.bytes = own.bytes, .label = main.buffers[number].label});
  for (int number : chunk.tasks) {
    if (phase != Phase::Backward || !cut.isSplitLoop(number))
      continue;
    // What each trip's weights' gradients need of its other work.
    const Program &body = cut.graph.programs[main.tasks[number].bodies.back()];
    BitVector isCarrier = findCarriers(cut.graph, main.tasks[number]),
              isNeeded(body.buffers.size());
    for (auto [task, own] : llvm::enumerate(body.tasks))
      for (int buffer : own.reads)
        isNeeded[buffer] = isNeeded[buffer] || !isCarrier[task];
    int trips = cut.layers.spans[number].overlap(chunk.layers);
    for (int task : isCarrier.set_bits())
      for (int buffer : body.tasks[task].creates)
        if (isNeeded[buffer])
          saved.push_back({.bytes = body.buffers[buffer].bytes * trips,
                           .label = body.buffers[buffer].label});
  }
  return saved;
}

} // namespace mlir::prof
