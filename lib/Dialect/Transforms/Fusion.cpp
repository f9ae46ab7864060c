// Decides, from the last op to the first, whether each loop op is computed
// inside the kernels that use it or stored by a kernel of its own.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Dialect/Transforms/Rewrites.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::prof {
namespace {

/// Bounds a kernel's compile time and register pressure.
constexpr unsigned kMaxKernelOps = 160;
/// Bounds on recomputing a value rather than storing it: in how many places,
/// and how many scalar ops in a chain.
constexpr unsigned kMaxRecomputations = 6;
constexpr unsigned kMaxRecomputedCost = 12;

/// One place where a value is wanted: a kernel, and a hash of the views between
/// that kernel's loops and the value, which is 0 if there are none.
using Evaluation = std::pair<Operation *, size_t>;

struct Demand {
  SmallVector<Evaluation, 2> evaluations;
  /// The first op that needs the value in memory.
  Operation *firstReader = nullptr;
  /// Whether a broadcast or a window reads each element many times.
  bool reread = false;
  unsigned recomputedCost = 0;
};

struct Kernel {
  /// The root first, then any further results.
  SmallVector<Operation *, 1> outputs;
  unsigned size = 0;
};

class BlockFuser {
public:
  BlockFuser(Block &block, FusionMode mode) : block(block), mode(mode) {}

  void run() {
    size_t count = block.getOperations().size();
    demands.reserve(count);
    members.reserve(count);
    for (Operation &op : llvm::reverse(block))
      decide(&op);
    outline();
  }

private:
  void decide(Operation *op);
  bool isWorthInlining(Operation *op, const Demand &demand) const;
  Operation *findHostKernel(Operation *op, const Demand &demand) const;
  void passDemandToOperands(Operation *op, const Demand &demand);
  void requireInMemory(Value value, Operation *reader);
  void outline();
  FusionOp outline(Operation *root, const Kernel &kernel);

  Block &block;
  FusionMode mode;
  DenseMap<Operation *, Demand> demands;
  llvm::MapVector<Operation *, Kernel> kernels;
  /// Pairs of a kernel and an op that it computes.
  DenseSet<std::pair<Operation *, Operation *>> members;
  /// For an op with a body, the kernels that have yet to copy it.
  DenseMap<Operation *, unsigned> copiesLeft;
};

} // namespace

/// Ops that only rearrange indices, and so cost nothing to repeat.
static bool isIndexOp(Operation *op) {
  return isa<ViewOp, ReshapeOp, IotaOp>(op);
}

static unsigned getScalarCost(Operation *op) {
  if (!isa<MapOp>(op))
    return 2;
  unsigned cost = 0;
  for (Operation &inner : op->getRegion(0).front().without_terminator())
    cost +=
        isSlow(inner) ? kMaxRecomputedCost + 1 : !isa<arith::ConstantOp>(inner);
  return cost;
}

/// The bytes that reading `value` fetches, through broadcasts.
static int64_t getFetchedBytes(Value value) {
  int64_t bytes = getByteSize(value.getType());
  for (Operation *op = value.getDefiningOp(); op && isIndexOp(op);
       op = op->getOperand(0).getDefiningOp()) {
    if (isa<IotaOp>(op))
      return 0;
    bytes = std::min(bytes, getByteSize(op->getOperand(0).getType()));
  }
  return getSplatValue(value) ? 0 : bytes;
}

bool BlockFuser::isWorthInlining(Operation *op, const Demand &demand) const {
  if (!isa<MapOp, PadOp, GatherOp>(op) || demand.firstReader ||
      demand.evaluations.size() > kMaxRecomputations)
    return false;
  for (const Evaluation &evaluation : demand.evaluations)
    if (kernels.find(evaluation.first)->second.size >= kMaxKernelOps)
      return false;
  // LLVM hoists a scalar out of the loops; a window costs no more with a pad.
  Value result = op->getResult(0);
  if (demand.reread && getNumElements(result) > 1 && !isa<PadOp>(op))
    return false;
  if (demand.evaluations.size() == 1)
    return true;
  // Recomputing pays only if it is cheap and reads no more than loading would.
  int64_t fetched = 0;
  for (Value operand :
       llvm::SmallSetVector<Value, 4>(op->operand_begin(), op->operand_end()))
    fetched += getFetchedBytes(operand);
  return demand.recomputedCost + getScalarCost(op) <= kMaxRecomputedCost &&
         2 * fetched <= 3 * getByteSize(result.getType());
}

/// A later map kernel that can store `op` as one more result, as when an
/// optimizer updates moments and weights in one pass.
Operation *BlockFuser::findHostKernel(Operation *op,
                                      const Demand &demand) const {
  if (!isa<MapOp>(op) || demand.evaluations.empty())
    return nullptr;
  Operation *host = llvm::min_element(demand.evaluations, [](auto &a, auto &b) {
                      return a.first->isBeforeInBlock(b.first);
                    })->first;
  bool fits =
      isa<MapOp>(host) &&
      getShape(host->getResult(0)) == getShape(op->getResult(0)) &&
      kernels.find(host)->second.size < kMaxKernelOps &&
      (!demand.firstReader || host->isBeforeInBlock(demand.firstReader));
  return fits && llvm::all_of(demand.evaluations,
                              [&](const Evaluation &evaluation) {
                                return evaluation.first != host ||
                                       evaluation.second == 0;
                              })
             ? host
             : nullptr;
}

void BlockFuser::requireInMemory(Value value, Operation *reader) {
  Operation *producer = value.getDefiningOp();
  if (!producer || producer->getBlock() != &block)
    return;
  Operation *&first = demands[producer].firstReader;
  if (!first || reader->isBeforeInBlock(first))
    first = reader;
}

void BlockFuser::decide(Operation *op) {
  if (!isLoopOp(op) && !isa<ReshapeOp>(op)) {
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        requireInMemory(operand, op);
    });
    return;
  }

  Demand demand = demands.lookup(op);
  bool inlined = isIndexOp(op) || isWorthInlining(op, demand);
  if (!inlined) {
    Operation *host = findHostKernel(op, demand);
    demand = {{{host ? host : op, 0}}};
    kernels[host ? host : op].outputs.push_back(op);
  } else if (demand.firstReader && isa<ReshapeOp>(op)) {
    requireInMemory(op->getOperand(0), op);
  } else if (demand.firstReader) {
    demand.evaluations.emplace_back(op, 0);
    kernels[op].outputs.push_back(op);
  } else if (!isIndexOp(op) && demand.evaluations.size() > 1) {
    demand.recomputedCost += getScalarCost(op);
  }
  for (const Evaluation &evaluation : demand.evaluations) {
    if (members.insert({evaluation.first, op}).second &&
        op->getNumRegions() > 0)
      ++copiesLeft[op];
    kernels[evaluation.first].size += !isIndexOp(op);
  }
  passDemandToOperands(op, demand);
}

/// Whether computing `producer` in `kernel` would have that kernel read the
/// tensor that it updates, and so keep it from working in place.
static bool readsUpdatedTensor(Operation *producer, Operation *kernel) {
  auto scatter = dyn_cast<ScatterOp>(kernel);
  return scatter && isa<ViewOp, GatherOp>(producer) &&
         !getSplatValue(scatter.getInput()) &&
         getStorage(producer->getOperand(0)) == getStorage(scatter.getInput());
}

void BlockFuser::passDemandToOperands(Operation *op, const Demand &demand) {
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    Operation *producer = value.getDefiningOp();
    if (!producer || producer->getBlock() != &block ||
        (!isLoopOp(producer) && !isa<ReshapeOp>(producer)))
      continue;
    bool isFirst = operand.getOperandNumber() == 0;
    bool isUpdated = isa<ScatterOp>(op) && isFirst && !getSplatValue(value);
    bool reread = isa<SortOp>(op) ||
                  (demand.reread && getNumElements(value) > 1) ||
                  (isa<ViewOp, GatherOp>(op) && isFirst &&
                   getNumElements(value) < getNumElements(op->getResult(0)));
    for (auto [kernel, views] : demand.evaluations) {
      if (isUpdated || !mayMerge(mode, producer, op) ||
          readsUpdatedTensor(producer, kernel)) {
        requireInMemory(value, kernel);
        continue;
      }
      if (!isa<MapOp>(op) && kernel != op)
        views = llvm::hash_combine(views, op);
      Demand &wanted = demands[producer];
      if (!llvm::is_contained(wanted.evaluations, Evaluation{kernel, views}))
        wanted.evaluations.emplace_back(kernel, views);
      wanted.reread |= reread;
      wanted.recomputedCost =
          std::max(wanted.recomputedCost, demand.recomputedCost);
    }
  }
}

FusionOp BlockFuser::outline(Operation *root, const Kernel &kernel) {
  // Depth-first order makes equal kernels identical, wherever their ops were.
  auto body = std::make_unique<Block>();
  OpBuilder inside(root->getContext());
  inside.setInsertionPointToEnd(body.get());
  IRMapping mapping;
  SmallVector<Value> inputs, outputs;
  auto visit = [&](auto &self, Value value) -> void {
    if (mapping.contains(value))
      return;
    Operation *op = value.getDefiningOp();
    bool isFree = isa_and_present<UndefinedOp>(op) ||
                  (isa_and_present<ConstantOp>(op) && getSplatValue(value));
    if (!isFree && !members.contains({root, op})) {
      inputs.push_back(value);
      return mapping.map(value,
                         body->addArgument(value.getType(), root->getLoc()));
    }
    for (Value operand : op->getOperands())
      self(self, operand);
    // The last copy takes the body, which is quicker than cloning it.
    if (op->getNumRegions() == 1 && --copiesLeft[op] == 0)
      inside.cloneWithoutRegions(*op, mapping)
          ->getRegion(0)
          .takeBody(op->getRegion(0));
    else
      inside.clone(*op, mapping);
  };
  for (Operation *output : kernel.outputs)
    for (Value result : output->getResults()) {
      visit(visit, result);
      outputs.push_back(mapping.lookup(result));
    }
  YieldOp::create(inside, root->getLoc(), outputs);

  OpBuilder outside(root);
  auto fusion = FusionOp::create(outside, root->getLoc(),
                                 ValueRange(outputs).getTypes(), inputs,
                                 /*in_place=*/false);
  fusion.getBody().push_back(body.release());
  return fusion;
}

void BlockFuser::outline() {
  // All kernels are cloned from the original ops before any is replaced.
  SmallVector<FusionOp> fusions;
  for (auto &[root, kernel] : kernels)
    fusions.push_back(outline(root, kernel));
  for (auto [entry, fusion] : llvm::zip(kernels, fusions)) {
    auto next = fusion.result_begin();
    for (Operation *output : entry.second.outputs)
      for (Value result : output->getResults())
        result.replaceAllUsesWith(*next++);
  }
  // An op may now precede the kernel that it reads, so order cannot be trusted.
  SmallVector<Operation *> replaced;
  for (Operation &op : block)
    if (isLoopOp(&op) ||
        (isa<ReshapeOp>(op) && !demands.lookup(&op).firstReader)) {
      op.dropAllReferences();
      replaced.push_back(&op);
    }
  for (Operation *op : replaced)
    op->erase();
}

/// The number that an exporter gave to the framework's op that `op` is a part
/// of, or "view". See docs/models.md.
static StringRef getEagerOp(Operation *op) {
  Location location = op->getLoc();
  if (auto origin = dyn_cast<OriginAttr>(location))
    location = origin.getSource();
  auto fused = location->findInstanceOf<FusedLocWith<StringAttr>>();
  StringRef name = fused ? fused.getMetadata().getValue() : "";
  return name.consume_front("prof.eager.") ? name : "";
}

bool mayMerge(FusionMode mode, Operation *producer, Operation *user) {
  if (mode == FusionMode::Default || producer->getLoc() == user->getLoc())
    return true;
  StringRef eager = getEagerOp(producer);
  return !eager.empty() && (eager == "view" || eager == getEagerOp(user));
}

void fuse(Block &body, FusionMode mode) {
  // Inner blocks go first, as their kernels decide what they need from here.
  for (Operation &op : body)
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        fuse(region.front(), mode);
  BlockFuser(body, mode).run();
}

} // namespace mlir::prof
