#include "prof/Codegen/ParallelLoops.h"

#include "prof/Codegen/Codegen.h"
#include "prof/Dialect/IR/ProfOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace mlir::prof {

namespace codegen {

std::optional<Shape> getParallelSizes(scf::ParallelOp loop) {
  Shape sizes;
  for (auto [low, high, step] :
       llvm::zip(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    std::optional<SmallVector<int64_t>> bounds =
        getConstantIntValues({low, high, step});
    if (!bounds || (*bounds)[1] <= (*bounds)[0] || loop.getNumResults() > 0)
      return std::nullopt;
    sizes.push_back(
        llvm::divideCeilSigned((*bounds)[1] - (*bounds)[0], (*bounds)[2]));
  }
  return sizes;
}

static Operation *findOnlyOpWithEffects(Block &block) {
  Operation *found = nullptr;
  for (Operation &op : block.without_terminator())
    if (!isMemoryEffectFree(&op) && std::exchange(found, &op))
      return nullptr;
  return found;
}

scf::ParallelOp findOnlyParallelLoop(Block &block) {
  return dyn_cast_if_present<scf::ParallelOp>(findOnlyOpWithEffects(block));
}

} // namespace codegen

static bool hasConstantBounds(Operation *op) {
  if (auto loop = dyn_cast<affine::AffineParallelOp>(op))
    return loop.getConstantRanges().has_value();
  auto loop = cast<LoopLikeOpInterface>(op);
  return llvm::all_of(std::array{loop.getLoopLowerBounds(),
                                 loop.getLoopUpperBounds(),
                                 loop.getLoopSteps()},
                      [](const auto &bounds) {
                        return bounds && getConstantIntValues(*bounds);
                      });
}

NestThreading getThreading(Operation *kernel) {
  auto isParallel =
      llvm::IsaPred<scf::ParallelOp, scf::ForallOp, affine::AffineParallelOp>;
  auto nest = dyn_cast<LoopNestOp>(kernel);
  if (!nest || !nest.walk([&](Operation *op) {
                      return isParallel(op) ? WalkResult::interrupt()
                                            : WalkResult::advance();
                    })
                    .wasInterrupted())
    return NestThreading::None;
  Operation *outer = codegen::findOnlyOpWithEffects(nest.getBody().front());
  return outer && isParallel(outer) && outer->getNumResults() == 0 &&
                 hasConstantBounds(outer)
             ? NestThreading::Threaded
             : NestThreading::Serialized;
}

} // namespace mlir::prof
