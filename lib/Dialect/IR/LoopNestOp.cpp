// Hand-written loop nests as kernels.

#include "prof/Dialect/IR/ProfOps.h"

#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Affine/Analysis/LoopAnalysis.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/IndexingMapOpInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::prof {

/// The iterations of an `scf.parallel`, `scf.forall` or `affine.parallel` along
/// the dimensions whose bounds are constant; 1 for any other op.
static int64_t getParallelTrips(Operation &op) {
  int64_t trips = 1;
  auto addDimension = [&](int64_t range, int64_t step) {
    trips = multiplySaturating(
        trips, range > 0 && step > 0 ? (range - 1) / step + 1 : 0);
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
      inner = addSaturating(inner, getNestFlops(nested));
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op);
        loop && !isa<affine::AffineForOp>(op))
      if (std::optional<APInt> trips = loop.getStaticTripCount())
        inner = multiplySaturating(
            inner, static_cast<int64_t>(trips->getLimitedValue(INT64_MAX)));
    if (auto loop = dyn_cast<affine::AffineForOp>(op))
      inner = multiplySaturating(
          inner,
          static_cast<int64_t>(affine::getConstantTripCount(loop).value_or(1)));
    inner = multiplySaturating(inner, getParallelTrips(op));
    if (auto structured = dyn_cast<IndexingMapOpInterface>(op);
        structured && op.getNumRegions() == 1)
      for (int64_t size : structured.getStaticLoopRanges())
        inner = multiplySaturating(inner, std::max<int64_t>(size, 1));
    StringRef name = op.getName().getStringRef();
    bool isFma = name.ends_with(".fma");
    if (op.getNumResults() == 1 && isArithmetic(op) &&
        (isFma || name.starts_with("arith.") || name.starts_with("math."))) {
      Type type = op.getResult(0).getType();
      auto vector = dyn_cast<VectorType>(type);
      if (isa<FloatType>(vector ? vector.getElementType() : type))
        inner = (isFma ? 2 : 1) * (vector ? vector.getNumElements() : 1);
    }
    flops = addSaturating(flops, inner);
  }
  return flops;
}

int64_t LoopNestOp::getFlops() { return getNestFlops(getBody()); }

unsigned LoopNestOp::getInPlaceCount() { return getNumResults(); }

void LoopNestOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::LoopNest;
}

} // namespace mlir::prof
