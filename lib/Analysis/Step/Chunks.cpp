#include "Chunks.h"

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Error.h"

#include <set>

namespace mlir::prof {

using sim::Task;

namespace {

/// Finds the chunks that hold each buffer, and those that it travels through.
class BufferRouter {
public:
  explicit BufferRouter(CutStep &cut);
  void route(int buffer);

private:
  /// The first and the last chunk that a task runs in.
  std::pair<int, int> getChunks(int task) const {
    LayerSpan span = cut.layers.spans[task];
    return {chunkOfLayer[span.first], chunkOfLayer[span.end - 1]};
  }
  bool isTiedGradient(int buffer) const;
  bool isResident(int buffer, int creator) const;
  bool isSummedWithAnother(int buffer, int creator);
  void addUse(int buffer, int task, bool creates, bool isShared);
  bool isInMessage(int buffer, ArrayRef<int> tasks, int chunk,
                   bool goesForward);
  void addMessages(int buffer, ArrayRef<int> tasks);

  CutStep &cut;
  const sim::Program &main;
  const StepPhases &step;
  std::vector<TensorRole> roles;
  std::vector<int> chunkOfLayer;
  BitVector leadsToMatmul;
  /// The buffers that a loop changes from trip to trip.
  DenseSet<int> carried;
  /// Of the parameters that several chunks use.
  std::set<SmallVector<int64_t>> tiedShapes;
  /// Each with a chunk that sends or makes it, and a kernel that it goes into.
  DenseSet<std::tuple<Type, int, int>> sentTypes, summedTypes;
};

} // namespace

BufferRouter::BufferRouter(CutStep &cut)
    : cut(cut), main(cut.graph.getMain()), step(cut.step),
      roles(step.findRoles(cut.graph)) {
  for (auto [number, chunk] : llvm::enumerate(cut.chunks))
    chunkOfLayer.resize(chunk.layers.end, static_cast<int>(number));
  DenseMap<int, int> homes;
  for (int task : step.isSpine.set_bits())
    for (int buffer : main.tasks[task].reads) {
      int creator = step.creators[buffer],
          weight = creator == Task::kNone ? buffer : step.arguments[creator];
      if (int chunk = getChunks(task).first;
          weight != Task::kNone && roles[weight] == TensorRole::Parameters &&
          cut.graph.getSizes(weight).size() > 1 &&
          isa_and_present<BlockArgument>(
              cut.graph.tensors[main.buffers[weight].label].value) &&
          homes.try_emplace(weight, chunk).first->second != chunk)
        tiedShapes.insert(cut.graph.getSizes(buffer));
    }
  for (const Task &task : main.tasks)
    carried.insert_range(cut.graph.get(task).carried);
  leadsToMatmul.resize(main.tasks.size());
  for (size_t task = main.tasks.size(); task-- > 0;)
    leadsToMatmul[task] = step.phases[task] != Phase::Update &&
                          (cut.graph.get(main.tasks[task]).multiplies ||
                           llvm::any_of(step.users[task], [&](int user) {
                             return leadsToMatmul[user];
                           }));
}

/// An activation's gradient may have such a shape too, but goes on to a matmul.
bool BufferRouter::isTiedGradient(int buffer) const {
  return !carried.contains(buffer) &&
         tiedShapes.contains(cut.graph.getSizes(buffer)) &&
         llvm::none_of(step.readers[buffer],
                       [&](int task) { return leadsToMatmul[task]; });
}

bool BufferRouter::isResident(int buffer, int creator) const {
  const sim::Buffer &own = main.buffers[buffer];
  // A loop's empty stack is there from the start, but each microbatch fills
  // one.
  if (own.isInitial && roles[buffer] != TensorRole::Activations)
    return !carried.contains(buffer) || own.isKept;
  if (creator != Task::kNone && step.phases[creator] == Phase::Update)
    return false;
  // A weight that is cast or gathered, and kept, is the same for all
  // microbatches.
  bool isWeight = creator != Task::kNone &&
                  step.arguments[creator] != Task::kNone &&
                  roles[step.arguments[creator]] == TensorRole::Parameters &&
                  !carried.contains(buffer);
  return own.isKept || llvm::any_of(step.readers[buffer], [&](int reader) {
           return step.phases[reader] == Phase::Update ||
                  (isWeight && step.phases[reader] != step.phases[creator]);
         });
}

void BufferRouter::addUse(int buffer, int task, bool creates, bool isShared) {
  auto [first, last] = getChunks(task);
  Phase phase = step.phases[task];
  for (int number = first; number <= last; ++number) {
    Chunk &chunk = cut.chunks[number];
    ChunkBuffer &own = chunk.buffers[buffer];
    own.bytes = main.buffers[buffer].bytes;
    if (LayerSpan stack = cut.layers.stacks.lookup(buffer); stack.size() > 0)
      own.bytes = own.bytes / stack.size() * stack.overlap(chunk.layers);
    own.isResident = isShared;
    own.isMadeHere |= creates;
    own.first = std::min(own.first, phase);
    own.last = std::max(own.last, cut.isSplitLoop(task) &&
                                          cut.layers.stacks.contains(buffer)
                                      ? Phase::Weights
                                      : phase);
  }
}

/// Whether a fusion makes this result from no tensor, as it does a random
/// generator's counters.
static bool isMadeFromScalars(Value value) {
  auto result = dyn_cast_if_present<OpResult>(value);
  auto fusion = result ? dyn_cast<FusionOp>(result.getOwner()) : FusionOp();
  if (!fusion)
    return false;
  SetVector<Value> sources;
  sources.insert(
      fusion.getBody().front().back().getOperand(result.getResultNumber()));
  for (size_t next = 0; next < sources.size(); ++next) {
    if (Operation *maker = sources[next].getDefiningOp())
      sources.insert_range(maker->getOperands());
    else if (cast<ShapedType>(sources[next].getType()).getNumElements() > 1)
      return false;
  }
  return true;
}

/// Fusion knows nothing of the cuts. A real pipeline would send the sum that
/// the next chunk's first kernel takes, and not its terms, and would keep for
/// its own backward pass what the next chunk's forward pass does not read.
bool BufferRouter::isInMessage(int buffer, ArrayRef<int> tasks, int chunk,
                               bool goesForward) {
  const int *user = llvm::find_if(tasks, [&](int task) {
    return goesForward ? step.phases[task] == Phase::Forward &&
                             getChunks(task).second > chunk
                       : getChunks(task).first < chunk;
  });
  if (user == tasks.end() ||
      (!carried.contains(buffer) &&
       isMadeFromScalars(cut.graph.tensors[main.buffers[buffer].label].value)))
    return false;
  const StepGraph::Work &work = cut.graph.get(main.tasks[*user]);
  return !isa_and_present<FusionOp, NormOp>(work.op) ||
         sentTypes.insert({cut.graph.getType(buffer), chunk, *user}).second;
}

/// `tasks` are those that use the buffer, from the first in one direction.
void BufferRouter::addMessages(int buffer, ArrayRef<int> tasks) {
  bool goesForward = step.phases[tasks[0]] == Phase::Forward;
  auto [low, high] = getChunks(tasks[0]);
  for (int task : tasks) {
    // The loss, or a gradient, is not sent on with each microbatch.
    if (step.phases[task] == Phase::Update &&
        (goesForward || !isTiedGradient(buffer)))
      continue;
    if (goesForward)
      high = std::max(high, getChunks(task).second);
    else
      low = std::min(low, getChunks(task).first);
  }
  if (low == high)
    return;
  if (!goesForward && isTiedGradient(buffer)) {
    // Each stage's part comes by a link of its own.
    if (sentTypes.insert({cut.graph.getType(buffer), Task::kNone, tasks.back()})
            .second)
      cut.shared.push_back(main.buffers[buffer]);
    cut.chunks[high].buffers[buffer].isResident = true;
    // It is added to the gradient that is there.
    cut.chunks[low].buffers.erase(buffer);
    return;
  }
  for (int number = low; number <= high; ++number) {
    Chunk &chunk = cut.chunks[number];
    bool sends = number != (goesForward ? high : low),
         receives = number != (goesForward ? low : high);
    if (sends && isInMessage(buffer, tasks, number, goesForward))
      (goesForward ? chunk.forward : chunk.backward)
          .push_back(main.buffers[buffer]);
    auto own = chunk.buffers.find(buffer);
    if (own == chunk.buffers.end())
      continue;
    own->second.isSent = sends;
    if (receives) {
      own->second.isMadeHere = false;
      own->second.first = std::min(
          own->second.first, goesForward ? Phase::Forward : Phase::Backward);
    }
  }
}

/// A weight that several layers use has one gradient in a chunk, which they all
/// add to.
bool BufferRouter::isSummedWithAnother(int buffer, int creator) {
  ArrayRef<int> readers = step.readers[buffer];
  return creator != Task::kNone && step.phases[creator] != Phase::Update &&
         roles[buffer] == TensorRole::Gradients && readers.size() == 1 &&
         isTiedGradient(buffer) &&
         !summedTypes
              .insert({cut.graph.getType(buffer), getChunks(creator).first,
                       readers[0]})
              .second;
}

void BufferRouter::route(int buffer) {
  int creator = step.creators[buffer];
  SmallVector<int> tasks(step.readers[buffer].begin(),
                         step.readers[buffer].end());
  if (creator != Task::kNone)
    tasks.insert(tasks.begin(), creator);
  if (tasks.empty()) {
    // An argument that nothing reads is still held.
    cut.chunks[0].buffers[buffer] = {.bytes = main.buffers[buffer].bytes,
                                     .isResident = true};
    return;
  }
  if (isSummedWithAnother(buffer, creator))
    return;
  bool isShared = isResident(buffer, creator),
       isStack = cut.layers.stacks.contains(buffer);
  for (int task : tasks)
    addUse(buffer, task,
           creator == Task::kNone ? task == tasks[0] : task == creator,
           isShared);
  bool isLoose = creator == Task::kNone || step.isLoose[creator];
  if (!isStack && (carried.contains(buffer) || !isLoose) &&
      step.phases[tasks[0]] != Phase::Update) {
    addMessages(buffer, tasks);
    // The backward pass's loop may start from what the forward pass made.
    ArrayRef<int> later = ArrayRef(tasks).drop_until([&](int task) {
      return step.phases[task] != Phase::Forward &&
             llvm::is_contained(cut.graph.get(main.tasks[task]).carried,
                                buffer);
    });
    if (step.phases[tasks[0]] == Phase::Forward && !later.empty())
      addMessages(buffer, later);
    return;
  }
  // Any other chunk that needs a mask or a weight's cast makes its own.
  auto [first, last] = getChunks(tasks[0]);
  for (int task : tasks)
    for (int number = getChunks(task).first; number <= getChunks(task).second;
         ++number)
      if (number < first || number > last)
        cut.chunks[number].buffers[buffer].isResident = true;
}

bool CutStep::isSplitLoop(int task) const {
  return splitsBackward && step.phases[task] == Phase::Backward &&
         layers.spans[task].size() > 1 &&
         !graph.getMain().tasks[task].bodies.empty();
}

CutStep::CutStep(const StepGraph &graph, const StepOptions &options)
    : graph(graph), step(graph),
      layers(graph, step, options.pipeline.countChunks()),
      splitsBackward(options.pipeline.schedule ==
                     sim::PipelineSchedule::ZeroBubble) {
  if (step.hasSeveralPasses)
    throw Error("the module has several forward and backward passes, so it "
                "cannot be pipelined; give the step of one microbatch");
  if (!splitsBackward)
    llvm::replace(step.phases, Phase::Weights, Phase::Backward);
  std::vector<int> starts =
      layers.cut(graph, step, options.pipeline.countChunks(), options.cuts);
  for (size_t number = 1; number < starts.size(); ++number)
    chunks.push_back({{starts[number - 1], starts[number]}});
  for (auto [task, span] : llvm::enumerate(layers.spans))
    for (auto chunk = chunks.begin() + (llvm::upper_bound(starts, span.first) -
                                        starts.begin() - 1);
         chunk != chunks.end() && chunk->layers.first < span.end; ++chunk)
      chunk->tasks.push_back(static_cast<int>(task));
  BufferRouter router(*this);
  for (int buffer = 0; buffer < std::ssize(step.creators); ++buffer)
    router.route(buffer);
}

} // namespace mlir::prof
