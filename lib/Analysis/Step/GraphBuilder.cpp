// Walks a lowered program, and makes a task of each op that takes time.

#include "Collectives.h"
#include "TaskCosts.h"
#include "XlaOrder.h"

namespace mlir::prof {

using sim::makeDistinct;
using sim::Program;
using sim::Task;

namespace {

/// What a block knows of a value: the task that makes it, and its buffer. Both
/// are negative for a value from outside.
struct Source {
  int task = -1, buffer = -1;
};

struct BlockState {
  int getNextTask() const { return static_cast<int>(program.tasks.size()); }

  /// Null for the main block.
  Block *block = nullptr;
  /// How often the simulator runs the block in a step.
  double runs = 1;
  Program program;
  DenseMap<Value, Source> sources;
  /// For a loop's body, each argument's position with a task that reads it.
  std::vector<std::pair<unsigned, int>> argumentUses;
};

class GraphBuilder {
public:
  explicit GraphBuilder(const StepInputs &inputs)
      : inputs(inputs), sites(inputs.program.sites), costs(inputs),
        graph{inputs.program} {}

  StepGraph build();

private:
  int addBuffer(BlockState &state, sim::Buffer buffer,
                StepGraph::Tensor tensor);
  void addUses(Task &task, ValueRange values, BlockState &state) const;
  void addResults(Task &task, ResultRange results, BlockState &state,
                  int64_t parts = 1);
  void addJoin(Operation *barrier, BlockState &state);
  void addWait(Operation *barrier, BlockState &state);
  bool addIfFree(Operation *op, BlockState &state);
  void addCollective(CollectiveOp op, BlockState &state);
  void addBodies(Task &task, Operation *op, BlockState &state);
  void describeLoop(WhileOp loop, const BlockState &outer, BlockState &body,
                    StepGraph::Work &work) const;
  void addOp(Operation *op, BlockState &state);
  void addBlock(Block &block, BlockState &state);

  const StepInputs &inputs;
  const CallSiteTree &sites;
  TaskCosts costs;
  StepGraph graph;
};

} // namespace

int GraphBuilder::addBuffer(BlockState &state, sim::Buffer buffer,
                            StepGraph::Tensor tensor) {
  buffer.label = graph.add(std::move(tensor));
  state.program.buffers.push_back(buffer);
  return static_cast<int>(state.program.buffers.size()) - 1;
}

/// The value that this one is a view of.
static Value skipViews(Value value) {
  while (isa_and_present<ReshapeOp, BarrierOp, ShardOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

void GraphBuilder::addUses(Task &task, ValueRange values,
                           BlockState &state) const {
  for (Value value : values) {
    auto [before, buffer] = state.sources.lookup(value);
    if (before >= 0)
      task.after.push_back(before);
    if (buffer >= 0)
      task.reads.push_back(buffer);
    else if (auto argument = dyn_cast<BlockArgument>(skipViews(value));
             argument && argument.getOwner() == state.block)
      state.argumentUses.emplace_back(argument.getArgNumber(),
                                      state.getNextTask());
  }
}

/// A result takes the place of a donated argument, as in an optimizer's update.
static void addOverwrites(Task &task, const Program &graph) {
  llvm::SmallDenseMap<int64_t, SmallVector<int>> resultsBySize;
  for (int created : task.creates)
    resultsBySize[graph.buffers[created].bytes].push_back(created);
  llvm::SmallDenseMap<int64_t, size_t> offered;
  for (int buffer : task.reads) {
    const sim::Buffer &own = graph.buffers[buffer];
    if (auto alike = resultsBySize.find(own.bytes);
        own.isInitial && !own.isKept && alike != resultsBySize.end())
      task.overwrites.emplace_back(
          buffer, alike->second[offered[own.bytes]++ % alike->second.size()]);
  }
}

void GraphBuilder::addResults(Task &task, ResultRange results,
                              BlockState &state, int64_t parts) {
  CallSiteId id = graph.get(task).site;
  bool isOnHost =
      sites[id].isOnHost || sites[id].transfer == HostTransfer::ToHost;
  // The copy of a stand-in, which no real run makes, is where that is.
  if (!results.empty() && !getOrigin(results[0].getOwner()))
    isOnHost = llvm::all_of(task.reads, [&](int buffer) {
      return state.program.buffers[buffer].bytes == 0;
    });
  for (OpResult result : results) {
    Operation *op = result.getOwner();
    unsigned position = result.getResultNumber();
    bool isInPlace =
        isa<WhileOp>(op) || (isKernel(op) && position < getInPlaceCount(op));
    int buffer =
        isInPlace
            ? state.sources.lookup(op->getOperand(position)).buffer
            : task.creates.emplace_back(addBuffer(
                  state, {isOnHost ? 0 : getByteSize(result.getType()) / parts},
                  {result, id,
                   task.communicates() ? TensorRole::Communication
                                       : TensorRole::Activations}));
    state.sources[result] = {state.getNextTask(), buffer};
  }
}

/// A source barrier becomes one op for each value, and the last of those makes
/// all of the values wait for each other.
void GraphBuilder::addJoin(Operation *barrier, BlockState &state) {
  auto isPart = [&](Operation *op) {
    return isa_and_present<BarrierOp>(op) && op->getLoc() == barrier->getLoc();
  };
  if (isPart(barrier->getNextNode()) || !isPart(barrier->getPrevNode()))
    return;
  Task join{.label = graph.add(
                StepGraph::Work{getOrigin(barrier).value_or(0), barrier})};
  for (Operation *part = barrier; isPart(part); part = part->getPrevNode()) {
    addUses(join, part->getResults(), state);
    state.sources[part->getResult(0)].task = state.getNextTask();
  }
  join.reads.clear();
  makeDistinct(join.after);
  state.program.tasks.push_back(std::move(join));
}

/// The device waits here for a collective or a transfer, whose operands stay
/// in memory until then. An all-reduce has written over its own.
void GraphBuilder::addWait(Operation *barrier, BlockState &state) {
  Source &source = state.sources[barrier->getResult(0)];
  if (source.task < 0)
    return;
  const Task &started = state.program.tasks[source.task];
  Task wait{.after = {source.task},
            .reads = started.reads,
            .label = graph.add(
                StepGraph::Work{getOrigin(barrier).value_or(0), barrier})};
  if (auto op = dyn_cast<CollectiveOp>(graph.get(started).op);
      op && op.getKind() == CollectiveKind::AllReduce)
    wait.reads.clear();
  llvm::append_range(wait.reads, started.creates);
  // Each of an op's results has a barrier, and one wait does for all.
  if (state.program.tasks.back().after != wait.after ||
      !isa_and_present<BarrierOp>(graph.get(state.program.tasks.back()).op))
    state.program.tasks.push_back(std::move(wait));
  source.task = state.getNextTask() - 1;
}

/// Handles an op that takes no time and moves no data.
bool GraphBuilder::addIfFree(Operation *op, BlockState &state) {
  bool takesTime = inputs.kernels.addedTimes.contains(op);
  if (bool isConstant = isa<ConstantOp>(op);
      isConstant || isa<UndefinedOp>(op)) {
    Value result = op->getResult(0);
    state.sources[result].buffer = addBuffer(
        state,
        {getByteSize(result.getType()), /*isInitial=*/true,
         /*isKept=*/isConstant},
        {result, getOrigin(op).value_or(0),
         isConstant ? TensorRole::Parameters : TensorRole::Activations});
  } else if (isa<ReshapeOp, BarrierOp, ShardOp>(op)) {
    state.sources[op->getResult(0)] = state.sources.lookup(op->getOperand(0));
    if (isa<BarrierOp>(op) && !takesTime && inputs.keepsSchedule())
      addWait(op, state);
    else if (isa<BarrierOp>(op) && !takesTime && !inputs.program.isScheduled)
      addJoin(op, state);
  } else {
    return false;
  }
  return !takesTime;
}

void GraphBuilder::addCollective(CollectiveOp op, BlockState &state) {
  CallSiteId id = getOrigin(op).value_or(0);
  // In a rare branch its time is a mean, and no message's.
  bool mayRewrite =
      inputs.options.rewritesCollectives &&
      inputs.options.overlap == sim::Overlap::LatencyHiding &&
      costs.isFromCluster(op) &&
      static_cast<double>(inputs.table.costs[id].executions.value_or(0)) ==
          state.runs;
  for (CollectivePiece &piece : planCollective(
           inputs, graph, op, costs.makeTask(op, state.runs), mayRewrite)) {
    Task &task = piece.task;
    task.label = graph.add(
        StepGraph::Work{.site = id,
                        .op = op,
                        .name = piece.parts > 1 ? "reduce_scatter" : "",
                        .isSliced = piece.isSliced});
    addUses(task,
            piece.count == op->getNumResults()
                ? op->getOperands()
                : op->getOperands().slice(piece.first, piece.count),
            state);
    makeDistinct(task.after);
    makeDistinct(task.reads);
    addResults(task, op->getResults().slice(piece.first, piece.count), state,
               piece.parts);
    state.program.tasks.push_back(std::move(task));
  }
}

/// The value that in-place kernels have made this one of.
static Value skipUpdates(Value value) {
  auto result = dyn_cast<OpResult>(value = skipViews(value));
  if (!result || !isKernel(result.getOwner()) ||
      result.getResultNumber() >= getInPlaceCount(result.getOwner()))
    return value;
  return skipUpdates(result.getOwner()->getOperand(result.getResultNumber()));
}

void GraphBuilder::describeLoop(WhileOp loop, const BlockState &outer,
                                BlockState &body, StepGraph::Work &work) const {
  Block &block = loop.getBody().front();
  ValueRange next = block.back().getOperands();
  for (auto [position, user] : body.argumentUses)
    if (int maker = body.sources.lookup(next[position]).task;
        maker >= 0 && skipViews(next[position]) != block.getArgument(position))
      body.program.carried.emplace_back(maker, user);
  if (!inputs.options.overlapsInLoops)
    for (int task = 1; task < std::ssize(body.program.tasks); ++task)
      if (std::vector<int> &after = body.program.tasks[task].after;
          !llvm::is_contained(after, task - 1))
        after.push_back(task - 1);
  // Otherwise a trip waits for the condition, or for the host.
  body.program.tripsOverlap =
      loop.getTripCount() && inputs.options.overlapsInLoops &&
      !inputs.hardware.isEager && !inputs.keepsSchedule() &&
      inputs.options.launchUs.value_or(0) == 0;
  auto isStack = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type && type.getRank() > 0 &&
           type.getDimSize(0) == body.program.trips;
  };
  for (auto [init, argument, value] :
       llvm::zip(loop.getInits(), block.getArguments(), next)) {
    int buffer = outer.sources.lookup(init).buffer;
    if (buffer < 0)
      continue;
    if (isStack(argument) && skipUpdates(value) == argument) {
      work.stacked.push_back(buffer);
    } else if (skipViews(value) != argument) {
      work.carried.push_back(buffer);
      if (int maker = body.sources.lookup(value).task; maker >= 0)
        work.carriers.push_back(maker);
    }
  }
  // A body may also use the stacked weights from outside.
  for (Operation &inner : block)
    for (Value operand : inner.getOperands())
      if (int buffer = outer.sources.lookup(operand).buffer;
          buffer >= 0 && isStack(operand))
        work.stacked.push_back(buffer);
}

static bool takesTime(const StepGraph &graph, const Task &task,
                      sim::TaskKind kind) {
  return (task.kind == kind && task.timeUs > 0) ||
         llvm::any_of(task.bodies, [&](int body) {
           return llvm::any_of(graph.programs[body].tasks,
                               [&](const Task &inner) {
                                 return takesTime(graph, inner, kind);
                               });
         });
}

void GraphBuilder::addBodies(Task &task, Operation *op, BlockState &state) {
  // A host that queues kernels one by one also reads the predicates.
  task.launchUs = inputs.options.launchUs.value_or(0);
  task.blocksHost = task.launchUs > 0;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    if (inner != op)
      addUses(task, inner->getOperands(), state);
    return isa<WhileOp, CaseOp>(inner) ? WalkResult::advance()
                                       : WalkResult::skip();
  });
  for (auto [region, repeats] :
       llvm::zip(op->getRegions(), costs.getRepeats(op))) {
    BlockState inner;
    inner.block = &region.front();
    inner.runs = state.runs * repeats.charged;
    inner.program.trips = repeats.simulated;
    addBlock(region.front(), inner);
    StepGraph::Work &work = graph.work[task.label];
    if (auto loop = dyn_cast<WhileOp>(op); loop && &region == &loop.getBody())
      describeLoop(loop, state, inner, work);
    for (const Task &own : inner.program.tasks) {
      work.multiplies |= graph.get(own).multiplies;
      task.isContended |= own.isContended;
      if (own.group != Task::kNone)
        task.group = kBodyGroup;
    }
    task.bodies.push_back(static_cast<int>(graph.programs.size()));
    graph.programs.push_back(std::move(inner.program));
  }
  if (!inputs.keepsSchedule() &&
      !takesTime(graph, task, sim::TaskKind::Compute) &&
      takesTime(graph, task, sim::TaskKind::Collective)) {
    task.kind = sim::TaskKind::Collective;
    task.stream = kCommunicationStream;
  }
}

void GraphBuilder::addOp(Operation *op, BlockState &state) {
  CallSiteId id = getOrigin(op).value_or(0);
  Task task = costs.makeTask(op, state.runs);
  StepGraph::Work work{.site = id, .op = op};
  work.multiplies =
      isa<ContractOp, ConvOp, GroupedMatmulOp, AttentionOp, FusedMatmulOp>(
          op) ||
      (isa<OpaqueOp, LaunchOp>(op) && isNamedAsMatmul(sites[id].op));
  if (op->getNumOperands() > 1)
    work.rhs = state.sources.lookup(op->getOperand(1)).buffer;
  task.label = graph.add(work);
  addUses(task, op->getOperands(), state);
  if (isa<WhileOp, CaseOp>(op))
    addBodies(task, op, state);
  makeDistinct(task.after);
  makeDistinct(task.reads);
  if (isa<ConstantOp, UndefinedOp, ReshapeOp, BarrierOp, ShardOp>(op))
    state.sources[op->getResult(0)].task = state.getNextTask();
  else
    addResults(task, op->getResults(), state);
  if (isa<FusionOp, OpaqueOp>(op) || isCompound(op) ||
      (isa<LaunchOp>(op) && !work.multiplies))
    addOverwrites(task, state.program);
  if (int64_t bytes = costs.getWorkspaceBytes(op); bytes > 0)
    task.creates.push_back(
        addBuffer(state, {bytes}, {{}, id, TensorRole::Workspaces}));
  state.program.tasks.push_back(std::move(task));
}

void GraphBuilder::addBlock(Block &block, BlockState &state) {
  for (Operation &op : block.without_terminator()) {
    if (auto collective = dyn_cast<CollectiveOp>(op))
      addCollective(collective, state);
    else if (!addIfFree(&op, state))
      addOp(&op, state);
  }
  for (Value yielded : block.back().getOperands())
    if (int buffer = state.sources.lookup(yielded).buffer; buffer >= 0) {
      state.program.buffers[buffer].isKept = true;
      // The conditional's own results hold these. So do those of XLA's loops,
      // which have all the copies that this takes.
      if (isa<CaseOp>(block.getParentOp()) ||
          (inputs.keepsSchedule() && isa<WhileOp>(block.getParentOp())))
        state.program.buffers[buffer].bytes = 0;
    }
}

StepGraph GraphBuilder::build() {
  const LoweredProgram &program = inputs.program;
  BlockState state;
  for (BlockArgument argument : program.body->getArguments()) {
    unsigned position = argument.getArgNumber();
    state.sources[argument].buffer = addBuffer(
        state,
        {program.onHost[position] ? 0 : getByteSize(argument.getType()),
         /*isInitial=*/true, /*isKept=*/!program.donated[position]},
        {argument, 0, TensorRole::Inputs});
  }
  addBlock(*program.body, state);
  auto addWithoutOp = [&](Task task, CallSiteId id) {
    task.label = graph.add(StepGraph::Work{id});
    state.program.tasks.push_back(std::move(task));
  };
  for (const KernelTable::OpTime &time :
       inputs.kernels.addedTimes.lookup(nullptr))
    addWithoutOp(costs.makeTask(time), time.site);
  if (double ownUs =
          inputs.hardware.unattributedUs + inputs.hardware.dispatchUs;
      ownUs > 0)
    addWithoutOp({.timeUs = ownUs}, 0);
  graph.programs.push_back(std::move(state.program));
  if (inputs.keepsSchedule())
    followXlaOrder(inputs, graph);
  return std::move(graph);
}

StepGraph buildStepGraph(const StepInputs &inputs) {
  return GraphBuilder(inputs).build();
}

} // namespace mlir::prof
