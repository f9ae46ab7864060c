#include "prof/Analysis/BufferPlan.h"
#include "prof/Analysis/Fingerprint.h"

namespace mlir::prof {
namespace {

using worker::CacheState;
using worker::Step;

/// Gives each tensor a buffer, reusing the most recently freed one of its size.
class Planner {
public:
  explicit Planner(BufferPlan &plan) : plan(plan) {}

  void addFilled(Value value) {
    slots[value] = add(value);
    reserved.insert(slots[value]);
    plan.buffers.back().lives = {{0, INT_MAX}};
  }
  /// Returns the buffers of what the block yields, which the caller frees.
  std::vector<int> planBlock(Block &block, std::vector<Step> &steps,
                             double executions);

private:
  int add(Value value, bool filled = true) {
    plan.buffers.push_back(
        {getByteSize(value.getType()), filled ? value : Value()});
    return static_cast<int>(plan.buffers.size()) - 1;
  }
  int allocate(Value value) {
    SmallVector<int> &pool = pools[getByteSize(value.getType())];
    int slot =
        pool.empty() ? add(value, /*filled=*/false) : pool.pop_back_val();
    unused.erase(slot);
    plan.buffers[slot].lives.emplace_back(now, INT_MAX);
    return slots[value] = slot;
  }
  void release(int slot) {
    if (reserved.contains(slot) || !unused.insert(slot).second)
      return;
    pools[plan.buffers[slot].bytes].push_back(slot);
    plan.buffers[slot].lives.back().second = now;
  }
  std::vector<int> getSlots(ValueRange values) const {
    std::vector<int> found;
    for (Value value : values)
      found.push_back(slots.lookup(getStorage(value)));
    return found;
  }
  void planOp(Operation *op, std::vector<Step> &steps, double executions);
  void planRegion(Region &region, const std::vector<int> &targets,
                  std::vector<Step> &steps, double executions);

  BufferPlan &plan;
  DenseMap<Value, int> slots;
  /// The buffers that hold nothing: by size, and all of them.
  DenseMap<int64_t, SmallVector<int>> pools;
  DenseSet<int> unused;
  /// Buffers that are filled before the run, or carried by an enclosing loop.
  DenseSet<int> reserved;
  /// The position of the function's op that is being planned.
  int now = 0;
};

/// Follows how much other data passes through the caches between two uses of a
/// buffer. The sizes are typical ones, so that results do not depend on the
/// machine that lowers the model.
class CacheModel {
public:
  explicit CacheModel(BufferPlan &plan)
      : plan(plan), lastUse(plan.buffers.size(), 0) {
    for (const BufferPlan::Buffer &buffer : plan.buffers)
      footprint += static_cast<double>(buffer.bytes);
  }

  void run(const std::vector<Step> &steps) {
    for (const Step &step : steps) {
      if (step.kind == Step::Kind::Launch)
        launch(plan.launches[step.kernel]);
      else if (step.kind == Step::Kind::Swap)
        std::swap(lastUse[step.buffers[0]], lastUse[step.buffers[1]]);
      // An outermost loop's second trip meets what the later ones do.
      int passes = step.kind == Step::Kind::While && ++depth <= 4 ? 2 : 1;
      for (int pass = 0; pass < passes; ++pass)
        for (const std::vector<Step> &body : step.bodies)
          run(body);
      depth -= step.kind == Step::Kind::While;
    }
  }

private:
  void launch(BufferPlan::Launch &launch) {
    constexpr double kTiny = 4096, kPrivateCache = 2 << 20,
                     kSharedCache = 16 << 20;
    double start = traffic;
    launch.cache.clear();
    for (int slot : launch.buffers) {
      auto bytes = static_cast<double>(plan.buffers[slot].bytes);
      double distance = std::min(start - lastUse[slot], footprint);
      launch.cache.push_back(bytes < kTiny || distance <= kPrivateCache
                                 ? CacheState::Hot
                             : distance <= kSharedCache ? CacheState::Warm
                                                        : CacheState::Cold);
      traffic += bytes;
    }
    for (int slot : launch.buffers)
      lastUse[slot] = start;
  }

  BufferPlan &plan;
  std::vector<double> lastUse;
  double traffic = 0, footprint = 0;
  int depth = 0;
};

} // namespace

/// Plans a loop body or a branch, and swaps what it yields into `targets`.
void Planner::planRegion(Region &region, const std::vector<int> &targets,
                         std::vector<Step> &steps, double executions) {
  std::vector<int> yielded = planBlock(region.front(), steps, executions),
                   places = yielded;
  DenseMap<int, SmallVector<size_t, 1>> valuesIn;
  for (auto [position, place] : llvm::enumerate(places))
    valuesIn[place].push_back(position);
  for (auto [place, target] : llvm::zip(places, targets)) {
    int from = place;
    if (from == target ||
        plan.buffers[from].bytes != plan.buffers[target].bytes)
      continue;
    steps.push_back({Step::Kind::Swap, 0, {from, target}});
    for (size_t displaced : std::exchange(valuesIn[target], {})) {
      places[displaced] = from;
      valuesIn[from].push_back(displaced);
    }
    llvm::erase(valuesIn[from], static_cast<size_t>(&place - places.data()));
    place = target;
  }
  for (int slot : yielded)
    release(slot);
}

void Planner::planOp(Operation *op, std::vector<Step> &steps,
                     double executions) {
  std::vector<int> operands = getSlots(op->getOperands());
  if (isKernel(op)) {
    for (OpResult result : op->getResults()) {
      if (result.getResultNumber() < getInPlaceCount(op))
        slots[result] = operands[result.getResultNumber()];
      else
        operands.push_back(allocate(result));
    }
    steps.push_back(
        {Step::Kind::Launch, static_cast<int>(plan.launches.size()), operands});
    plan.launches.push_back({op, operands, {}, executions});
  } else if (auto loop = dyn_cast<WhileOp>(op)) {
    SmallVector<int> held;
    for (auto [position, slot] : llvm::enumerate(operands)) {
      slots[loop.getResult(position)] = slot;
      for (Region *region : loop.getRegions())
        slots[region->getArgument(position)] = slot;
      if (reserved.insert(slot).second)
        held.push_back(slot);
    }
    Step step{Step::Kind::While,
              0,
              {},
              {{}, {}},
              loop.getTripCount() ? static_cast<int64_t>(*loop.getTripCount())
                                  : -1};
    auto trips = static_cast<double>(loop.getTripCount().value_or(1));
    Block &condition = loop.getCondition().front();
    step.buffers =
        planBlock(condition, step.bodies[0], executions * (trips + 1));
    if (getStorage(condition.back().getOperand(0)).getParentBlock() ==
        &condition)
      release(step.buffers[0]);
    planRegion(loop.getBody(), operands, step.bodies[1], executions * trips);
    steps.push_back(std::move(step));
    for (int slot : held)
      reserved.erase(slot);
  } else if (auto choice = dyn_cast<CaseOp>(op)) {
    std::vector<int> results;
    for (Value result : op->getResults())
      results.push_back(allocate(result));
    Step step{Step::Kind::Case, 0, operands};
    for (Region &branch : choice.getBranches())
      planRegion(branch, results, step.bodies.emplace_back(), executions);
    steps.push_back(std::move(step));
  } else if (isa<UndefinedOp, HostOp>(op)) {
    for (Value result : op->getResults())
      allocate(result);
  } else if (!isa<ReshapeOp, BarrierOp>(op)) {
    for (Value result : op->getResults())
      addFilled(result);
  }
}

std::vector<int> Planner::planBlock(Block &block, std::vector<Step> &steps,
                                    double executions) {
  DenseMap<Value, Operation *> lastUser;
  auto noteUses = [&](auto &self, Operation *op, Operation *user) -> void {
    for (Value operand : op->getOperands())
      if (Value storage = getStorage(operand);
          storage.getParentBlock() == &block)
        lastUser[storage] = user;
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op->getRegions())
        for (Operation &inner : region.front())
          self(self, &inner, user);
  };
  DenseMap<Operation *, SmallVector<Value>> dying;
  for (Operation &op : block) {
    noteUses(noteUses, &op, &op);
    for (Value result : op.getResults())
      lastUser[result] = &op;
  }
  for (Operation &op : block)
    if (!isa<ReshapeOp, BarrierOp>(op))
      for (Value result : op.getResults())
        dying[lastUser.lookup(result)].push_back(result);

  for (Operation &op : block.without_terminator()) {
    planOp(&op, steps, executions);
    // A buffer that the op took over lives on in its result.
    llvm::SmallDenseSet<int> results(llvm::from_range,
                                     getSlots(op.getResults()));
    for (Value value : dying.lookup(&op))
      if (value.getDefiningOp() == &op ||
          !results.contains(slots.lookup(value)))
        release(slots.lookup(value));
    now += !isa<WhileOp, CaseOp>(block.getParentOp());
  }
  return getSlots(block.back().getOperands());
}

/// `INT_MAX` if its buffer lives on in a result.
static int findLastRead(Value value,
                        const DenseMap<Operation *, int> &positions) {
  int last = 0;
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner(), *outer = user;
    while (!positions.contains(outer))
      outer = outer->getParentOp();
    bool isTakenOver =
        isa<WhileOp>(user) || user->hasTrait<OpTrait::IsTerminator>() ||
        (isKernel(user) && use.getOperandNumber() < getInPlaceCount(user));
    last = std::max(last, isTakenOver ? INT_MAX
                          : isa<ReshapeOp, BarrierOp>(user)
                              ? findLastRead(user->getResult(0), positions)
                              : positions.lookup(outer));
  }
  return last;
}

std::optional<OwnKernel> OwnKernel::find(const LoweredProgram &program,
                                         Operation *kernel) {
  std::optional<CallSiteId> id = getOrigin(kernel);
  if (!id || program.sites[*id].kind == CallSite::Kind::Leaf ||
      !isKernel(kernel))
    return std::nullopt;
  auto isLarge = [](Type type) { return getByteSize(type) > 8; };
  // A compiler does launch the copy of a scalar that a loop moves.
  bool isMove = program.rewritten.contains(*id) &&
                kernel->getNumOperands() == 1 &&
                isa<BlockArgument>(getStorage(kernel->getOperand(0))) &&
                getOrigin(kernel->getParentOp()) == id;
  if (!isMove && llvm::none_of(kernel->getOperandTypes(), isLarge) &&
      llvm::none_of(kernel->getResultTypes(), isLarge))
    return std::nullopt;
  Operation *parent = kernel->getParentOp();
  if (getOrigin(parent) != id)
    return OwnKernel{*id, 0};
  unsigned region = kernel->getParentRegion()->getRegionNumber(),
           bodies = program.sites[*id].bodies.size();
  if (!program.facts[*id].isRotated)
    return OwnKernel{*id, std::min(region + 1, bodies)};
  // The body runs as often as the source's condition. Of its branches, the
  // first is the source's body, and the second runs once.
  return OwnKernel{*id, isa<WhileOp>(parent) ? 1U : region == 0 ? 2U : 0U};
}

BufferPlan::BufferPlan(const LoweredProgram &program) {
  Block &body = *program.body;
  Planner planner(*this);
  for (Value argument : body.getArguments())
    planner.addFilled(argument);
  results = planner.planBlock(body, steps, 1);
  DenseMap<Operation *, int> positions;
  if (llvm::is_contained(program.donated, true))
    for (Operation &op : body)
      positions.try_emplace(&op, positions.size());
  for (BlockArgument argument : body.getArguments())
    if (program.donated[argument.getArgNumber()] &&
        isSupportedTensor(argument.getType()) &&
        isa<FloatType>(getElementType(argument)))
      buffers[argument.getArgNumber()].lastRead =
          findLastRead(argument, positions);
  Fingerprinter fingerprints;
  for (Launch &launch : launches) {
    launch.key = fingerprints.get(launch.kernel);
    launch.isFolded = program.folded.contains(launch.kernel);
  }
  // Steps repeat, so the second one's states are those that count.
  CacheModel caches(*this);
  caches.run(steps);
  caches.run(steps);
}

} // namespace mlir::prof
