#include "StepGraph.h"

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {
namespace {

using sim::Graph;
using sim::Task;

/// What a block knows of a value: the task that makes it, and its buffer. Both
/// are negative for a value from outside.
struct Source {
  int task = -1, buffer = -1;
};

struct BlockState {
  int addBuffer(sim::Buffer buffer) {
    graph.buffers.push_back(buffer);
    return static_cast<int>(graph.buffers.size()) - 1;
  }

  /// How often the simulator runs the block in a step.
  double runs = 1;
  Graph graph;
  DenseMap<Value, Source> sources;
};

class GraphBuilder {
public:
  GraphBuilder(const LoweredProgram &program, const KernelTable &kernels,
               const CostTable &table, const StepOptions &options, bool isEager)
      : program(program), kernels(kernels), table(table), options(options),
        isEager(isEager), totals(table.getTotals()) {}

  Graph build() const;

private:
  /// What an op takes in a mean run of its block.
  struct Charge {
    double timeUs = 0, launchUs = 0;
    bool isGiven = true;
    /// The share of those runs in which it runs, as in a rare branch.
    double frequency = 0;
  };

  SmallVector<int64_t> getRepeats(Operation *container) const;
  void addTime(Charge &charge, const KernelTable::OpTime &time,
               std::optional<unsigned> place, double blockRuns) const;
  Charge getCharge(Operation *op, double blockRuns) const;
  void addOverwrites(Task &task, const Graph &graph) const;
  Task makeTask(CallSiteId id, const Charge &charge) const;
  void addUses(Task &task, Operation *op, const BlockState &state) const;
  void addResults(Task &task, Operation *op, BlockState &state) const;
  bool addIfFree(Operation *op, BlockState &state) const;
  void addJoin(Operation *barrier, BlockState &state) const;
  Graph buildBlock(Block &block, BlockState state) const;

  const LoweredProgram &program;
  const KernelTable &kernels;
  const CostTable &table;
  const StepOptions &options;
  bool isEager;
  std::vector<CostTable::Total> totals;
};

} // namespace

/// For each region. A branch that ever runs is taken to run every time, for its
/// mean time.
SmallVector<int64_t> GraphBuilder::getRepeats(Operation *container) const {
  CallSiteId id = getOrigin(container).value_or(0);
  if (isa<WhileOp>(container)) {
    int64_t trips =
        std::clamp<int64_t>(table.trips[id].value_or(1), 0, INT64_MAX - 2) +
        program.facts[id].isRotated;
    return {trips + 1, trips};
  }
  SmallVector<int64_t> repeats(container->getNumRegions(), 1);
  if (program.sites[id].kind == CallSite::Kind::Conditional)
    for (auto [count, share] : llvm::zip(repeats, table.getRepeats(id, totals)))
      count = share > 0;
  return repeats;
}

void GraphBuilder::addTime(Charge &charge, const KernelTable::OpTime &time,
                           std::optional<unsigned> place,
                           double blockRuns) const {
  auto runs =
      static_cast<double>(table.costs[time.site].executions.value_or(0));
  if (place.value_or(0) > 0)
    runs *= table.getRepeats(time.site, totals)[*place - 1];
  if (time.timeUs == 0 || blockRuns == 0)
    return;
  double share = runs / blockRuns;
  charge.timeUs += time.timeUs * share;
  charge.launchUs += time.launchUs * share;
  charge.frequency = std::clamp(share, charge.frequency, 1.0);
  charge.isGiven &= time.isGiven;
}

GraphBuilder::Charge GraphBuilder::getCharge(Operation *op,
                                             double blockRuns) const {
  Charge charge;
  if (const KernelTable::Launch *launch = kernels.find(op);
      launch && launch->site) {
    const Timing &timing = kernels.getTiming(*launch);
    bool isGiven =
        kernels.entries[launch->entry].cost.source == CostSource::Given;
    addTime(charge,
            launch->opTime.value_or(KernelTable::OpTime{
                *launch->site, timing.medianUs, timing.launchUs, isGiven}),
            launch->place, blockRuns);
  }
  for (const KernelTable::OpTime &time : kernels.addedTimes.lookup(op))
    addTime(charge, time, std::nullopt, blockRuns);
  return charge;
}

Task GraphBuilder::makeTask(CallSiteId id, const Charge &charge) const {
  Task task{.timeUs = charge.timeUs, .label = id};
  if (program.sites[id].transfer != HostTransfer::None)
    task.stream = sim::Stream::Copy;
  else if (isCollective(program.sites[id].op))
    task.stream = sim::Stream::Communication;
  if (charge.timeUs == 0)
    return task;
  if (options.launchUs)
    task.launchUs = *options.launchUs * charge.frequency;
  else if (isEager)
    task.launchUs = charge.launchUs;
  if (!charge.isGiven)
    task.gapUs = options.gapUs.value_or(0) * charge.frequency;
  return task;
}

void GraphBuilder::addUses(Task &task, Operation *op,
                           const BlockState &state) const {
  for (Value operand : op->getOperands()) {
    auto [before, buffer] = state.sources.lookup(operand);
    if (before >= 0)
      task.after.push_back(before);
    if (buffer >= 0)
      task.reads.push_back(buffer);
  }
  if (isa<WhileOp, CaseOp>(op))
    for (Region &region : op->getRegions())
      for (Operation &inner : region.front())
        addUses(task, &inner, state);
}

void GraphBuilder::addResults(Task &task, Operation *op,
                              BlockState &state) const {
  unsigned inPlace = isa<WhileOp>(op) ? op->getNumResults()
                     : isKernel(op)   ? getInPlaceCount(op)
                                      : 0;
  const CallSite &site = program.sites[task.label];
  bool isOnHost = site.isOnHost || site.transfer == HostTransfer::ToHost;
  int number = static_cast<int>(state.graph.tasks.size());
  for (OpResult result : op->getResults()) {
    int buffer =
        result.getResultNumber() < inPlace
            ? state.sources.lookup(op->getOperand(result.getResultNumber()))
                  .buffer
            : task.creates.emplace_back(state.addBuffer(
                  {isOnHost ? 0 : getByteSize(result.getType())}));
    state.sources[result] = {number, buffer};
  }
  if (isa<FusionOp, OpaqueOp>(op) || isCompound(op))
    addOverwrites(task, state.graph);
}

/// A result takes the place of a donated argument, as in an optimizer's update.
void GraphBuilder::addOverwrites(Task &task, const Graph &graph) const {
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

/// A source barrier becomes one op for each value, and the last of those makes
/// all of the values wait for each other.
void GraphBuilder::addJoin(Operation *barrier, BlockState &state) const {
  auto isPart = [&](Operation *op) {
    return isa_and_present<BarrierOp>(op) && op->getLoc() == barrier->getLoc();
  };
  if (isPart(barrier->getNextNode()) || !isPart(barrier->getPrevNode()))
    return;
  Task join{.label = getOrigin(barrier).value_or(0)};
  for (Operation *part = barrier; isPart(part); part = part->getPrevNode())
    if (int before = std::exchange(state.sources[part->getResult(0)].task,
                                   static_cast<int>(state.graph.tasks.size()));
        before >= 0)
      join.after.push_back(before);
  llvm::sort(join.after);
  join.after.erase(llvm::unique(join.after), join.after.end());
  state.graph.tasks.push_back(std::move(join));
}

/// Handles an op that takes no time and moves no data.
bool GraphBuilder::addIfFree(Operation *op, BlockState &state) const {
  if (isa<ConstantOp, UndefinedOp>(op)) {
    state.sources[op->getResult(0)].buffer =
        state.addBuffer({getByteSize(op->getResult(0).getType()),
                         /*isInitial=*/true, /*isKept=*/isa<ConstantOp>(op)});
  } else if (isa<ReshapeOp, BarrierOp, ShardOp>(op)) {
    state.sources[op->getResult(0)] = state.sources.lookup(op->getOperand(0));
    if (isa<BarrierOp>(op) && !kernels.addedTimes.contains(op))
      addJoin(op, state);
  } else {
    return false;
  }
  return !kernels.addedTimes.contains(op);
}

static bool takesTime(const Task &task, sim::Stream stream) {
  return (task.stream == stream && task.timeUs > 0) ||
         llvm::any_of(task.bodies, [&](const Graph &body) {
           return llvm::any_of(body.tasks, [&](const Task &inner) {
             return takesTime(inner, stream);
           });
         });
}

Graph GraphBuilder::buildBlock(Block &block, BlockState state) const {
  for (Operation &op : block.without_terminator()) {
    if (addIfFree(&op, state))
      continue;
    Task task =
        makeTask(getOrigin(&op).value_or(0), getCharge(&op, state.runs));
    addUses(task, &op, state);
    for (std::vector<int> *list : {&task.after, &task.reads}) {
      llvm::sort(*list);
      list->erase(llvm::unique(*list), list->end());
    }
    if (isa<WhileOp, CaseOp>(op)) {
      task.launchUs = options.launchUs.value_or(0);
      for (auto [region, repeats] :
           llvm::zip(op.getRegions(), getRepeats(&op))) {
        BlockState inner;
        inner.runs = state.runs * static_cast<double>(repeats);
        task.bodies.push_back(buildBlock(region.front(), std::move(inner)));
        task.bodies.back().repeats = repeats;
      }
      if (!takesTime(task, sim::Stream::Compute) &&
          takesTime(task, sim::Stream::Communication))
        task.stream = sim::Stream::Communication;
    }
    if (isa<ConstantOp, UndefinedOp, ReshapeOp, BarrierOp, ShardOp>(op))
      state.sources[op.getResult(0)].task =
          static_cast<int>(state.graph.tasks.size());
    else
      addResults(task, &op, state);
    state.graph.tasks.push_back(std::move(task));
  }
  for (Value yielded : block.back().getOperands())
    if (int buffer = state.sources.lookup(yielded).buffer; buffer >= 0) {
      state.graph.buffers[buffer].isKept = true;
      // The conditional's own results hold these.
      if (isa<CaseOp>(block.getParentOp()))
        state.graph.buffers[buffer].bytes = 0;
    }
  return std::move(state.graph);
}

Graph GraphBuilder::build() const {
  BlockState state;
  for (BlockArgument argument : program.body->getArguments())
    state.sources[argument].buffer =
        state.addBuffer({program.onHost[argument.getArgNumber()]
                             ? 0
                             : getByteSize(argument.getType()),
                         /*isInitial=*/true,
                         /*isKept=*/!program.donated[argument.getArgNumber()]});
  Graph graph = buildBlock(*program.body, std::move(state));
  for (const KernelTable::OpTime &time : kernels.addedTimes.lookup(nullptr)) {
    Charge charge;
    addTime(charge, time, std::nullopt, /*blockRuns=*/1);
    graph.tasks.push_back(makeTask(time.site, charge));
  }
  return graph;
}

sim::Graph buildStepGraph(const LoweredProgram &program,
                          const KernelTable &kernels, const CostTable &table,
                          const StepOptions &options, bool isEager) {
  return GraphBuilder(program, kernels, table, options, isEager).build();
}

} // namespace mlir::prof
