// Fusions as kernels.

#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/Fusions.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof {

/// A map is named after the scalar op that gives its result.
std::vector<std::string> getFusedOps(Operation *kernel) {
  SetVector<StringRef> names;
  forEachMember(kernel, [&](Operation *op) {
    if (!isLoopOp(op))
      return;
    if (auto map = dyn_cast<MapOp>(op))
      if (Operation *last =
              map.getBody().front().back().getOperand(0).getDefiningOp())
        op = last;
    names.insert(op->getName().stripDialect());
  });
  return {names.begin(), names.end()};
}

Value getOuterValue(Value inner) {
  auto argument = dyn_cast<BlockArgument>(skipReshapes(inner));
  return argument ? argument.getOwner()->getParentOp()->getOperand(
                        argument.getArgNumber())
                  : Value();
}

void countOperations(FusionOp fusion, LoopShape &loops) {
  for (Operation &op : fusion.getBody().front()) {
    if (!isa<MapOp, ReduceOp, ScanOp, ScatterOp>(op))
      continue;
    int64_t elements = getNumElements(
        isa<MapOp>(op) ? op.getResult(0) : op.getOperand(isa<ScatterOp>(op)));
    for (Operation &inner : op.getRegion(0).front())
      if (isArithmetic(inner)) {
        int64_t &count =
            isSlow(inner) ? loops.slowOperations : loops.operations;
        count = addSaturating(count, elements);
      }
  }
}

/// A view's or a gather's steps through its input; empty if it divides.
static Shape getSteps(Operation *op) {
  AffineMap map =
      isa<ViewOp>(op) ? cast<ViewOp>(op).getMap() : cast<GatherOp>(op).getMap();
  return getFlatForm(map, getShape(op->getOperand(0)))
      .value_or(LinearForm())
      .coefficients;
}

/// The largest `OpT` that does not mostly repeat its input.
template <typename OpT>
static OpT findLargestRead(FusionOp fusion) {
  int64_t most = 0;
  for (Operation &op : fusion.getBody().front())
    for (Value result : op.getResults())
      most = std::max(most, getSplatValue(result) ? 0 : getNumElements(result));
  OpT largest;
  for (OpT op : fusion.getBody().getOps<OpT>())
    if ((isa<GatherOp>(op) ||
         (4 * std::min(getNumElements(op), getNumElements(op.getInput())) >=
              most &&
          !getSplatValue(op))) &&
        (!largest || getNumElements(op) > getNumElements(largest)))
      largest = op;
  return largest;
}

static bool isTranspose(ViewOp view) {
  Shape steps;
  for (auto [size, step] : llvm::zip(getShape(view), getSteps(view)))
    if (size > 1 && step != 0)
      steps.push_back(std::abs(step));
  return llvm::is_contained(steps, 1) && steps.back() > 1;
}

bool transposes(FusionOp fusion) {
  auto view = findLargestRead<ViewOp>(fusion);
  return view && isTranspose(view);
}

static void describeRuns(Value tensor, int64_t run, LoopShape &loops) {
  loops.length = std::max<int64_t>(run, 1);
  loops.rows = getNumElements(tensor) / loops.length;
  loops.elementBytes = getElementBytes(getElementType(tensor));
}

static void describeSequences(Value input, ArrayRef<int64_t> dims,
                              LoopShape &loops) {
  ArrayRef<int64_t> shape = getShape(input);
  describeRuns(input, llvm::product_of(pick(shape, dims)), loops);
  for (auto [dim, size] : llvm::enumerate(shape))
    if (size > 1)
      loops.isStrided = !llvm::is_contained(dims, static_cast<int64_t>(dim));
}

static void describeScatter(ScatterOp op, LoopShape &loops) {
  Value updates = op.getUpdates();
  Shape steps = getFlatForm(op.getMap(), getShape(op.getInput()))
                    .value_or(LinearForm())
                    .coefficients;
  describeRuns(updates, getRunLength(getShape(updates), steps), loops);
  loops.isAtomic =
      llvm::any_of(op.getBody().front(), isArithmetic) &&
      llvm::any_of(llvm::zip(getShape(updates), steps), [](auto dim) {
        return std::get<0>(dim) > 1 && std::get<1>(dim) == 0;
      });
}

/// A fusion with no harder part is a copy if it wastes cache lines.
static KernelKind describeReads(FusionOp fusion, LoopShape &loops) {
  if (auto gather = findLargestRead<GatherOp>(fusion)) {
    describeRuns(gather, getRunLength(getShape(gather), getSteps(gather)),
                 loops);
    return KernelKind::Gather;
  }
  constexpr int64_t kLineBytes = 64;
  if (auto view = findLargestRead<ViewOp>(fusion)) {
    LoopShape runs = loops;
    describeRuns(view, getRunLength(getShape(view), getSteps(view)), runs);
    runs.isStrided = isTranspose(view);
    if (runs.isStrided ||
        (runs.rows > 1 && runs.length * runs.elementBytes < kLineBytes &&
         getNumElements(view) < getNumElements(view.getInput()))) {
      loops = runs;
      return KernelKind::Copy;
    }
  }
  loops.elementBytes = getElementBytes(getElementType(fusion.getResult(0)));
  return KernelKind::Elementwise;
}

Operation *findHardestOp(FusionOp fusion) {
  auto getWeight = [](Operation *op) {
    return std::pair(isa<SortOp>(op)      ? 3
                     : isa<ScatterOp>(op) ? 2
                                          : isa<ScanOp>(op),
                     getNumElements(op->getOperand(0)));
  };
  Operation *hardest = nullptr;
  for (Operation &op : fusion.getBody().front())
    if (isa<ReduceOp, ScanOp, ScatterOp, SortOp>(op) &&
        (!hardest || getWeight(&op) >= getWeight(hardest)))
      hardest = &op;
  return hardest;
}

void FusionOp::describeKernel(KernelKey &key) {
  key.fusedOps = getFusedOps(*this);
  LoopShape &loops = key.shape.loops;
  countOperations(*this, loops);
  Operation *hardest = findHardestOp(*this);
  key.kind =
      llvm::TypeSwitch<Operation *, KernelKind>(hardest ? hardest : *this)
          .Case([&](ReduceOp op) {
            describeSequences(op.getInputs().front(), op.getDimensions(),
                              loops);
            return KernelKind::Reduce;
          })
          .Case([&](ScanOp op) {
            describeSequences(op.getInput(),
                              static_cast<int64_t>(op.getDimension()), loops);
            return KernelKind::Scan;
          })
          .Case([&](SortOp op) {
            describeSequences(op.getInputs().front(),
                              static_cast<int64_t>(op.getDimension()), loops);
            return KernelKind::Sort;
          })
          .Case([&](ScatterOp op) {
            describeScatter(op, loops);
            if (getInPlace())
              key.shape.traffic.writtenBytes =
                  getByteSize(op.getUpdates().getType());
            return KernelKind::Scatter;
          })
          .Default([&](Operation *) { return describeReads(*this, loops); });
}

int64_t FusionOp::getFlops() { return getKernelWork(*this).flops; }

unsigned FusionOp::getInPlaceCount() { return getInPlace() ? 1 : 0; }

} // namespace mlir::prof
