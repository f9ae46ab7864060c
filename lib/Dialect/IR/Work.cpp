#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Affine/Analysis/LoopAnalysis.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/IndexingMapOpInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "prof/Dialect/IR/ProfOps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof {

static int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return llvm::MulOverflow(a, b, product) ? INT64_MAX : product;
}

static int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  return llvm::AddOverflow(a, b, sum) ? INT64_MAX : sum;
}

static bool isArithmetic(Operation &op) {
  return !isa<CastOpInterface, arith::ConstantOp, YieldOp>(op);
}

static int64_t getContractFlops(ContractOp op) {
  int64_t flops = 2 * getNumElements(op);
  for (auto [label, size] : llvm::zip(op.getLhsLabels(), getShape(op.getLhs())))
    if (!llvm::is_contained(op.getResultLabels(), label))
      flops = multiply(flops, size);
  return flops;
}

static int64_t getConvFlops(ConvOp op) {
  Shape filter = pick(getShape(op.getFilter()), op.getFilterDims());
  Shape input = pick(getShape(op.getInput()), op.getInputDims());
  Shape result = pick(getShape(op), op.getResultDims());
  int64_t flops = multiply(2 * result[0] * result[1], filter[1]);
  // Zeros that are inserted to make a gradient or an upsampling a convolution
  // are never multiplied, so a gradient has the work of its forward pass.
  for (auto [dim, dilation] : llvm::enumerate(op.getInputDilations())) {
    int64_t inputs = input[dim + 2], taps = filter[dim + 2],
            outputs = result[dim + 2];
    // In an upsampling's weight gradient, the filter is the large one.
    if (dilation > 1 && inputs > 1 && outputs < taps)
      std::swap(outputs, taps);
    flops = multiply(flops, multiply(std::min(inputs, outputs), taps));
  }
  return flops;
}

/// Only the pairs of a query and a key that the mask keeps count. The gradients
/// take five matmuls, the first of which recomputes the scores.
static int64_t getAttentionFlops(AttentionOp op) {
  Shape q = op.getLayout("q").first, v = op.getLayout("v").first;
  auto window = static_cast<int64_t>(op.getWindow());
  int64_t reach = window > 0 ? std::min(window, v[2]) : v[2],
          pairs = multiply(q[2], reach);
  if (int64_t ramp = std::min(q[2], reach); op.getCausal())
    pairs -= multiply(ramp, reach) - multiply(ramp, ramp + 1) / 2;
  int64_t depth = op.isBackward() ? 3 * q[3] + 2 * v[3] : q[3] + v[3];
  return multiply(2 * q[0] * q[1] * depth, pairs);
}

/// The iterations of an `scf.parallel`, `scf.forall` or `affine.parallel` along
/// the dimensions whose bounds are constant; 1 for any other op.
static int64_t getParallelTrips(Operation &op) {
  int64_t trips = 1;
  auto addDimension = [&](int64_t range, int64_t step) {
    trips = multiply(trips, range > 0 && step > 0 ? (range - 1) / step + 1 : 0);
  };
  if (auto loop = dyn_cast<affine::AffineParallelOp>(op)) {
    SmallVector<int64_t, 8> ranges =
        loop.getConstantRanges().value_or(SmallVector<int64_t, 8>());
    for (auto [range, step] : llvm::zip(ranges, loop.getSteps()))
      addDimension(range, step);
  } else if (StringRef name = op.getName().getStringRef();
             name == "scf.parallel" || name == "scf.forall") {
    auto loop = cast<LoopLikeOpInterface>(op);
    SmallVector<OpFoldResult> none,
        lows = loop.getLoopLowerBounds().value_or(none),
        highs = loop.getLoopUpperBounds().value_or(none),
        steps = loop.getLoopSteps().value_or(none);
    for (auto [low, high, step] : llvm::zip(lows, highs, steps))
      if (std::optional<SmallVector<int64_t>> bounds =
              getConstantIntValues({low, high, step}))
        addDimension((*bounds)[1] - (*bounds)[0], (*bounds)[2]);
  }
  return trips;
}

/// Counts float ops, times the trip counts that are constant.
static int64_t getNestFlops(Region &region) {
  int64_t flops = 0;
  for (Operation &op : region.getOps()) {
    int64_t inner = 0;
    for (Region &nested : op.getRegions())
      inner = add(inner, getNestFlops(nested));
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op);
        loop && !isa<affine::AffineForOp>(op))
      if (std::optional<APInt> trips = loop.getStaticTripCount())
        inner = multiply(
            inner, static_cast<int64_t>(trips->getLimitedValue(INT64_MAX)));
    if (auto loop = dyn_cast<affine::AffineForOp>(op))
      inner = multiply(
          inner,
          static_cast<int64_t>(affine::getConstantTripCount(loop).value_or(1)));
    inner = multiply(inner, getParallelTrips(op));
    if (auto structured = dyn_cast<IndexingMapOpInterface>(op);
        structured && op.getNumRegions() == 1)
      for (int64_t size : structured.getStaticLoopRanges())
        inner = multiply(inner, std::max<int64_t>(size, 1));
    StringRef name = op.getName().getStringRef();
    bool isFma = name.ends_with(".fma");
    if (op.getNumResults() == 1 && isArithmetic(op) &&
        (isFma || name.starts_with("arith.") || name.starts_with("math."))) {
      Type type = op.getResult(0).getType();
      auto vector = dyn_cast<VectorType>(type);
      if (isa<FloatType>(vector ? vector.getElementType() : type))
        inner = (isFma ? 2 : 1) * (vector ? vector.getNumElements() : 1);
    }
    flops = add(flops, inner);
  }
  return flops;
}

int64_t getFlops(Operation *op) {
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case<ContractOp>(getContractFlops)
      .Case<ConvOp>(getConvFlops)
      .Case<AttentionOp>(getAttentionFlops)
      .Case([](LoopNestOp nest) { return getNestFlops(nest.getBody()); })
      .Case([](FusionOp fusion) { return getKernelWork(fusion).flops; })
      .Case<MapOp, ReduceOp, ScanOp, ScatterOp>([](Operation *op) -> int64_t {
        if (llvm::none_of(op->getRegion(0).front(), isArithmetic))
          return 0;
        return getNumElements(isa<MapOp>(op)
                                  ? op->getResult(0)
                                  : op->getOperand(isa<ScatterOp>(op)));
      })
      .Default(int64_t{0});
}

Work getWork(ArrayRef<Operation *> ops, ValueRange inputs, ValueRange outputs) {
  // A matmul's work is the matmul alone, and index arithmetic is not work.
  bool hasMatmul = llvm::any_of(ops, llvm::IsaPred<ContractOp, ConvOp>);
  bool hasIndexing = llvm::any_of(ops, llvm::IsaPred<GatherOp, ScatterOp>);
  Work work;
  for (Operation *op : ops) {
    bool isIndexArithmetic = hasIndexing && isa<MapOp>(op) &&
                             getElementType(op->getResult(0)).isInteger(64);
    if (hasMatmul ? isa<ContractOp, ConvOp>(op) : !isIndexArithmetic)
      work.flops = add(work.flops, getFlops(op));
  }
  if (llvm::all_of(ops, llvm::IsaPred<ReshapeOp, BarrierOp, ConstantOp,
                                      UndefinedOp, ShardOp>))
    return work;

  llvm::SmallDenseMap<Value, SmallVector<Operation *, 2>, 16> readers;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (auto &own = readers[operand]; own.empty() || own.back() != op)
        own.push_back(op);
  auto getTouchedBytes = [&](auto &self, Value value) -> int64_t {
    int64_t whole = getByteSize(value.getType()), touched = 0;
    for (Operation *op : readers.lookup(value)) {
      bool isFirst = op->getOperand(0) == value;
      if (isa<ReshapeOp>(op))
        touched += self(self, op->getResult(0));
      else if (isa<ViewOp, GatherOp>(op) && isFirst)
        touched += getByteSize(op->getResult(0).getType());
      else
        return whole;
    }
    return touched ? std::min(touched, whole) : whole;
  };
  for (Value input :
       llvm::SmallSetVector<Value, 8>(inputs.begin(), inputs.end()))
    work.bytes += getTouchedBytes(getTouchedBytes, input);
  for (Value output : outputs)
    work.bytes += getByteSize(output.getType());
  return work;
}

Work getKernelWork(Operation *kernel) {
  auto fusion = dyn_cast<FusionOp>(kernel);
  if (!fusion)
    return getWork(kernel, kernel->getOperands(), kernel->getResults());
  Block &body = fusion.getBody().front();
  OperandRange outputs = body.back().getOperands();
  Work work = getWork(
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator())),
      body.getArguments(), outputs);
  if (fusion.getInPlace()) {
    auto scatter = outputs[0].getDefiningOp<ScatterOp>();
    work.bytes += getByteSize(scatter.getUpdates().getType()) -
                  2 * getByteSize(scatter.getType());
  }
  return work;
}

} // namespace mlir::prof
