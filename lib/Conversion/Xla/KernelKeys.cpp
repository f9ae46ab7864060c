// XLA fuses more than prof does: several reductions, or a reduction and its
// uses. So a kernel is described by its hardest part, and its own traffic.

#include "KernelKeys.h"

#include "prof/Dialect/IR/Fusions.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Dialect/Transforms/Rewrites.h"

namespace mlir::prof {

/// Through views that keep every element, as those between layouts do.
static Value skipLayouts(Value value) {
  for (ViewOp view;
       (view = (value = skipReshapes(value)).getDefiningOp<ViewOp>()) &&
       getNumElements(view) == getNumElements(view.getInput());)
    value = view.getInput();
  return value;
}

/// XLA always scatters in place, having copied the operand if it must.
static void findUpdates(FusionOp draft, XlaKernelKey &kernel) {
  Block &body = draft.getBody().front();
  for (auto [position, result] : llvm::enumerate(body.back().getOperands())) {
    auto scatter = skipLayouts(result).getDefiningOp<ScatterOp>();
    auto input = scatter
                     ? dyn_cast<BlockArgument>(skipLayouts(scatter.getInput()))
                     : nullptr;
    if (!input)
      continue;
    int64_t whole = getByteSize(result.getType()),
            updated =
                std::min(getByteSize(scatter.getUpdates().getType()), whole);
    kernel.updates.emplace_back(position, input.getArgNumber());
    kernel.key.bytes =
        std::max(kernel.key.bytes + updated - 2 * whole, updated);
    kernel.key.shape.traffic.writtenBytes += updated - whole;
  }
}

/// How many of its reductions have their sums spread over the rows again.
static int64_t countRowSums(Block &body) {
  DenseMap<Value, Operation *> sums;
  DenseSet<Operation *> spread;
  for (Operation &op : body.without_terminator()) {
    Operation *sum = isa<ReduceOp>(op) ? &op : nullptr;
    for (Value operand : op.getOperands())
      sum = sum ? sum : sums.lookup(operand);
    if (sum && isa<ViewOp>(op) &&
        getNumElements(op.getResult(0)) > getNumElements(op.getOperand(0)))
      spread.insert(sum);
    else if (sum)
      for (Value result : op.getResults())
        sums[result] = sum;
  }
  return spread.size();
}

static void describeLoops(FusionOp draft, XlaKernelKey &kernel) {
  KernelKey &key = kernel.key;
  draft.describeKernel(key);
  if (Operation *hardest = findHardestOp(draft))
    kernel.main = hardest->getLoc();
  if (key.kind != KernelKind::Reduce || key.shape.loops.isStrided)
    return;
  key.shape.loops.rowSums = countRowSums(draft.getBody().front());
  if (key.shape.loops.rowSums > 0)
    key.kind = KernelKind::Norm;
}

/// A matmul's conversions and epilogue are found as for prof's own kernels.
static void describeLibraryCall(FusionOp draft, XlaKernelKey &kernel) {
  Block &body = draft.getBody().front();
  fuse(body, FusionMode::Default);
  eliminateDeadCode(body);
  mergeKernels(body, FusionMode::Default, [](Operation *) { return true; });
  Operation &call = *llvm::find_if(body, [](Operation &op) {
    return isKernel(&op) && !isa<FusionOp, NormOp>(op);
  });
  KernelKey whole = std::exchange(kernel.key, describeKernel(&call));
  kernel.assumesData = call.hasAttr(kAssumedAttr);
  if (isa<AttentionOp, LaunchOp>(call))
    return;
  // What XLA has left converted, it does not multiply in fp8.
  kernel.key.shape.conversions.computeType.clear();
  kernel.key.shape.conversions.isBlockScaled = false;
  kernel.key.bytes = whole.bytes;
  kernel.key.shape.traffic = whole.shape.traffic;
}

XlaKernelKey::XlaKernelKey(FusionOp draft) {
  Block &body = draft.getBody().front();
  for (Type type : draft.getResultTypes())
    key.shape.traffic.writtenBytes += getByteSize(type);
  key.bytes = key.shape.traffic.writtenBytes;
  for (Type type : body.getArgumentTypes())
    key.bytes += getByteSize(type);
  key.kind = KernelKind::Elementwise;

  simplify(body, FusionMode::Default);
  summary = summarizeKernel(draft);
  SmallVector<Operation *> calls, others;
  for (Operation &op : body.without_terminator())
    if (isKernel(&op))
      calls.push_back(&op);
    else if (!isLoopOp(&op) && !isa<ConstantOp, UndefinedOp, ReshapeOp>(op))
      others.push_back(&op);
  for (Operation *op : others) {
    auto opaque = dyn_cast<OpaqueOp>(op);
    if (isa<ShardOp, BarrierOp>(op) || (opaque && op->hasAttr(kStreamsAttr)))
      continue;
    main = op->getLoc();
    reason = opaque ? opaque.getReason() : "XLA's kernel holds such an op";
  }
  if (calls.size() > 1)
    reason = "XLA's kernel holds several matmuls";
  if (!reason.empty()) {
    key.kind = KernelKind::Unknown;
    return;
  }

  // A copy has no ops, and one on complex numbers none that can be counted.
  if (others.empty() && llvm::any_of(body, [](Operation &op) {
        return isLoopOp(&op) || isKernel(&op);
      })) {
    Work work = getKernelWork(draft);
    key.flops = work.flops;
    key.bytes = work.bytes;
    findUpdates(draft, *this);
    if (calls.empty())
      describeLoops(draft, *this);
  }
  if (calls.empty())
    return;
  main = calls[0]->getLoc();
  summary = summarizeKernel(calls[0]);
  describeLibraryCall(draft, *this);
}

} // namespace mlir::prof
