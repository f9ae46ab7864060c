#include "PipelineRank.h"

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Providers/StepCosts.h"
#include "prof/Support/Error.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

namespace {

class RankWriter {
public:
  RankWriter(LoweredProgram &program, const StepEstimate &step, int rank,
             bool needsResults);
  void write();

private:
  /// A value that another rank needs.
  struct Channel {
    int number;
    /// If not, only the update needs it, from the last microbatch.
    bool isForEachMicrobatch = false;
  };

  int getRank(Operation *op) const {
    return places.at(op).chunk % shape.stages;
  }
  void addChannel(Value value, int to, bool isForEachMicrobatch);
  Value exchange(ExchangeKind kind, Value input, Type type, int peer,
                 const Channel &channel);
  Value get(Value value, int microbatch);
  void clone(Operation *op, int microbatch);
  void send(Operation *op, int microbatch);

  LoweredProgram &program;
  const DenseMap<Operation *, PipelinePlace> &places;
  sim::PipelineShape shape;
  int rank;
  OpBuilder b;
  /// The program's own ops, and those of them that do work.
  SmallVector<Operation *> originals, work;
  /// By value, and the rank that it goes to.
  DenseMap<std::pair<Value, int>, Channel> channels;
  /// For each microbatch.
  std::vector<IRMapping> copies;
};

} // namespace

static bool isFree(Operation *op) {
  return isa<ReshapeOp, BarrierOp, ConstantOp, UndefinedOp>(op);
}

static SetVector<Value> getUses(Operation *op) {
  SetVector<Value> uses(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), uses);
  return uses;
}

static void requireRunnable(Operation *op, const PipelinePlace &place) {
  if (place.isDivided)
    throw Error("the pipeline is cut inside a loop over layers, which prof-run "
                "cannot run; unroll it");
  if (place.pass && isKernel(op) && getInPlaceCount(op) > 0 &&
      isa<BlockArgument>(getStorage(op->getOperand(0))))
    throw Error(
        "a pass of the pipeline overwrites a donated argument, which the "
        "next microbatch needs; donate none");
}

RankWriter::RankWriter(LoweredProgram &program, const StepEstimate &step,
                       int rank, bool needsResults)
    : program(program), places(step.places), shape(step.options.pipeline),
      rank(rank), b(&program.body->back()), copies(shape.microbatches) {
  for (Operation &op : program.body->without_terminator()) {
    originals.push_back(&op);
    if (isFree(&op))
      continue;
    requireRunnable(work.emplace_back(&op), places.at(&op));
    for (Value value : getUses(&op))
      addChannel(value, getRank(&op), places.at(&op).pass.has_value());
  }
  for (Value result : program.body->back().getOperands())
    for (int to = 0; needsResults && to < shape.stages; ++to)
      addChannel(result, to, /*isForEachMicrobatch=*/false);
}

void RankWriter::addChannel(Value value, int to, bool isForEachMicrobatch) {
  value = getStorage(value);
  if (Operation *maker = value.getDefiningOp();
      maker && !isFree(maker) && getRank(maker) != to)
    channels
        .try_emplace({value, to},
                     Channel{static_cast<int>(channels.size()) + 1})
        .first->second.isForEachMicrobatch |= isForEachMicrobatch;
}

Value RankWriter::exchange(ExchangeKind kind, Value input, Type type, int peer,
                           const Channel &channel) {
  return ExchangeOp::create(b, input.getLoc(), type, input, kind,
                            ArrayRef<int64_t>{peer, channel.number},
                            Reduction::None, "");
}

/// Receives the value, or makes a view of it, when it is first needed.
Value RankWriter::get(Value value, int microbatch) {
  Operation *maker = value.getDefiningOp();
  IRMapping &known = copies[microbatch];
  if (!maker || known.contains(value))
    return known.lookupOrDefault(value);
  // All microbatches share a constant.
  if (isa<ConstantOp>(maker))
    return value;
  if (isFree(maker)) {
    clone(maker, microbatch);
  } else if (auto channel = channels.find({value, rank});
             channel != channels.end()) {
    Value nothing = UndefinedOp::create(
        b, value.getLoc(), RankedTensorType::get({}, b.getI8Type()));
    known.map(value, exchange(ExchangeKind::Receive, nothing, value.getType(),
                              getRank(maker), channel->second));
  } else {
    // A result that stays on another rank.
    return UndefinedOp::create(b, value.getLoc(), value.getType());
  }
  return known.lookup(value);
}

void RankWriter::clone(Operation *op, int microbatch) {
  for (Value value : getUses(op))
    get(value, microbatch);
  Operation *copy = b.clone(*op, copies[microbatch]);
  if (program.folded.contains(op))
    program.folded.insert(copy);
}

void RankWriter::send(Operation *op, int microbatch) {
  for (Value result : op->getResults())
    for (int to = 0; to < shape.stages; ++to)
      if (auto channel = channels.find({result, to});
          channel != channels.end() && (channel->second.isForEachMicrobatch ||
                                        microbatch + 1 == shape.microbatches))
        exchange(ExchangeKind::Send, copies[microbatch].lookup(result),
                 RankedTensorType::get({}, b.getI8Type()), to, channel->second);
}

void RankWriter::write() {
  std::map<std::pair<int, sim::PassKind>, SmallVector<Operation *>> passes;
  for (Operation *op : work)
    if (const PipelinePlace &place = places.at(op); place.pass)
      passes[{place.chunk, *place.pass}].push_back(op);
  for (sim::Pass pass : shape.listPasses(rank)) {
    ArrayRef<Operation *> ops = passes[{pass.chunk, pass.kind}];
    for (Operation *op : ops)
      clone(op, pass.microbatch);
    for (Operation *op : ops)
      send(op, pass.microbatch);
  }
  int last = shape.microbatches - 1;
  for (Operation *op : work)
    if (!places.at(op).pass && getRank(op) == rank) {
      clone(op, last);
      send(op, last);
    }
  for (OpOperand &result : program.body->back().getOpOperands())
    result.set(get(result.get(), last));
  for (Operation *op : llvm::reverse(originals))
    if (op->use_empty()) {
      program.folded.erase(op);
      op->erase();
    }
}

FailureOr<LoweredProgram> lowerPipelineRank(ModuleOp module,
                                            const StepOptions &options,
                                            Rank rank, bool needsResults) {
  if (options.pipeline.stages != rank.count)
    throw Error(llvm::formatv(
        "the module's step is a pipeline of {0} stages, and {1} ranks were "
        "started; start one for each stage with mpirun",
        options.pipeline.stages, rank.count));
  std::unique_ptr<CostUpdate> costs = CostUpdate::begin(module, {});
  if (!costs)
    return failure();
  costs->recount();
  FailureOr<StepEstimate> step =
      simulateStep(*costs, costs->table, StepHardware::read(module), options);
  if (failed(step))
    return failure();
  if (step->hardware.devices > 1)
    throw Error("prof-run runs pipelines of one device to a stage");
  RankWriter(costs->program, *step, rank.number, needsResults).write();
  return std::move(costs->program);
}

} // namespace mlir::prof
