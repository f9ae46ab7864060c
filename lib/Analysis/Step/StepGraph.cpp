#include "StepGraph.h"

#include "prof/Analysis/BufferPlan.h"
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

  Graph graph;
  DenseMap<Value, Source> sources;
};

class GraphBuilder {
public:
  GraphBuilder(const LoweredProgram &program, const CostTable &table,
               const StepOptions &options, bool isEager)
      : program(program), table(table), options(options), isEager(isEager),
        totals(table.getTotals()), homes(program.sites.size()) {}

  Graph build();

private:
  /// The lowered ops that share a site's time, and their runs in a step.
  struct Home {
    int merit = 0;
    SmallVector<Operation *, 1> ops;
    double executions = 0;
  };
  struct Charge {
    double timeUs = 0, launchUs = 0;
    bool isGiven = true;
    /// Of the runs of its block, the share in which it runs, as in a rare
    /// branch.
    double frequency = 0;
  };

  SmallVector<int64_t> getRepeats(Operation *container) const;
  void findHomes(Block &block, double executions);
  void addCharge(Charge &charge, CallSiteId id, double executions) const;
  void chargeOwnKernels();
  void addOverwrites(Task &task, const Graph &graph) const;
  Task makeTask(CallSiteId id, const Charge &charge) const;
  void addUses(Task &task, Operation *op, const BlockState &state) const;
  void addResults(Task &task, Operation *op, BlockState &state) const;
  bool addIfFree(Operation *op, BlockState &state) const;
  void addJoin(Operation *barrier, BlockState &state) const;
  Graph buildBlock(Block &block, BlockState state) const;

  const LoweredProgram &program;
  const CostTable &table;
  const StepOptions &options;
  bool isEager;
  std::vector<CostTable::Total> totals;
  std::vector<Home> homes;
  /// The containers' own kernels by site and place, each with its runs in a
  /// step.
  std::map<std::pair<CallSiteId, unsigned>,
           SmallVector<std::pair<Operation *, double>>>
      ownKernels;
  DenseMap<Operation *, Charge> charges;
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

void GraphBuilder::findHomes(Block &block, double executions) {
  auto offer = [&](Operation *part, Operation *op, int merit) {
    std::optional<CallSiteId> id = getOrigin(part);
    if (!id || merit < homes[*id].merit || executions == 0)
      return;
    Home &home = homes[*id];
    if (merit > home.merit)
      home = {merit};
    if (home.ops.empty() || home.ops.back() != op) {
      home.ops.push_back(op);
      home.executions += executions;
    }
  };
  for (Operation &op : block.without_terminator()) {
    if (isa<WhileOp, CaseOp>(op)) {
      for (auto [region, repeats] : llvm::zip(op.getRegions(), getRepeats(&op)))
        findHomes(region.front(), executions * static_cast<double>(repeats));
      continue;
    }
    if (std::optional<OwnKernel> own = OwnKernel::find(program, &op);
        own && executions > 0)
      ownKernels[{own->site, own->place}].emplace_back(&op, executions);
    offer(&op, &op, isKernel(&op) || isa<CollectiveOp, OpaqueOp>(op) ? 3 : 1);
    // A trace may give a time to an op that is fused here.
    if (auto fusion = dyn_cast<FusionOp>(op))
      for (Operation &member : fusion.getBody().front())
        offer(&member, &op, 2);
  }
}

void GraphBuilder::addCharge(Charge &charge, CallSiteId id,
                             double executions) const {
  const OpCost &cost = table.costs[id];
  double share = static_cast<double>(cost.executions.value_or(0)) / executions;
  charge.timeUs += cost.timeUs.value_or(0) * share;
  charge.launchUs += cost.launchUs * share;
  charge.frequency = std::clamp(share, charge.frequency, 1.0);
  charge.isGiven &= cost.source == CostSource::Given;
}

/// The kernels of one place share its time by their sizes.
void GraphBuilder::chargeOwnKernels() {
  for (const auto &[where, kernels] : ownKernels) {
    auto [id, place] = where;
    const OpCost &cost = table.costs[id];
    if (!cost.timeUs || place >= cost.ownUs.size())
      continue;
    double runs = static_cast<double>(cost.executions.value_or(0)) *
                  (place == 0 ? 1 : table.getRepeats(id, totals)[place - 1]),
           allBytes = 0;
    for (auto [kernel, executions] : kernels)
      allBytes += static_cast<double>(getKernelWork(kernel).bytes);
    for (auto [kernel, executions] : kernels) {
      Charge &charge = charges[kernel];
      charge.timeUs += cost.ownUs[place] * runs / executions *
                       static_cast<double>(getKernelWork(kernel).bytes) /
                       allBytes;
      charge.frequency = std::min(runs / executions, 1.0);
      charge.isGiven = false;
    }
  }
}

Task GraphBuilder::makeTask(CallSiteId id, const Charge &charge) const {
  Operation *op = program.sites[id].op;
  bool runs = charge.timeUs > 0;
  return {.timeUs = charge.timeUs,
          .stream = program.sites[id].transfer != HostTransfer::None
                        ? sim::Stream::Copy
                    : isCollective(op) ? sim::Stream::Communication
                                       : sim::Stream::Compute,
          .launchUs = !runs              ? 0
                      : options.launchUs ? *options.launchUs * charge.frequency
                      : isEager          ? charge.launchUs
                                         : 0,
          .gapUs = runs && !charge.isGiven
                       ? options.gapUs.value_or(0) * charge.frequency
                       : 0,
          .label = id};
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
  if (isa<FusionOp, OpaqueOp>(op))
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
    if (isa<BarrierOp>(op) && !charges.contains(op))
      addJoin(op, state);
  } else {
    return false;
  }
  return !charges.contains(op);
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
    Task task = makeTask(getOrigin(&op).value_or(0), charges.lookup(&op));
    addUses(task, &op, state);
    for (std::vector<int> *list : {&task.after, &task.reads}) {
      llvm::sort(*list);
      list->erase(llvm::unique(*list), list->end());
    }
    if (isa<WhileOp, CaseOp>(op)) {
      task.launchUs = options.launchUs.value_or(0);
      for (auto [region, repeats] : llvm::zip(op.getRegions(), getRepeats(&op)))
        task.bodies.emplace_back(buildBlock(region.front(), BlockState()))
            .repeats = repeats;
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

Graph GraphBuilder::build() {
  findHomes(*program.body, 1);
  chargeOwnKernels();
  std::vector<Task> homeless;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (program.sites[id].kind != CallSite::Kind::Leaf ||
        cost.timeUs.value_or(0) == 0)
      continue;
    CallSiteId host = id;
    for (size_t steps = 0;
         steps < program.merged.size() && homes[host].ops.empty() &&
         program.merged.contains(host);
         ++steps)
      host = program.merged.lookup(host);
    for (Operation *op : homes[host].ops)
      addCharge(charges[op], id, homes[host].executions);
    if (Charge charge; homes[host].ops.empty()) {
      addCharge(charge, id, 1);
      homeless.push_back(makeTask(id, charge));
    }
  }
  BlockState state;
  for (BlockArgument argument : program.body->getArguments())
    state.sources[argument].buffer =
        state.addBuffer({program.onHost[argument.getArgNumber()]
                             ? 0
                             : getByteSize(argument.getType()),
                         /*isInitial=*/true,
                         /*isKept=*/!program.donated[argument.getArgNumber()]});
  Graph graph = buildBlock(*program.body, std::move(state));
  llvm::append_range(graph.tasks, homeless);
  return graph;
}

sim::Graph buildStepGraph(const LoweredProgram &program, const CostTable &table,
                          const StepOptions &options, bool isEager) {
  return GraphBuilder(program, table, options, isEager).build();
}

} // namespace mlir::prof
