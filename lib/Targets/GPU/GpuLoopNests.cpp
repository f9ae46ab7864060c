// A hand-written nest gets a thread for each iteration of its outer parallel
// loops. With none, it runs as written, on one thread.

#include "GpuStage.h"
#include "prof/Codegen/LowerToLLVM.h"
#include "prof/Codegen/ParallelLoops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::prof::codegen {

static void distribute(GpuStage &stage) {
  SmallVector<scf::ParallelOp> nest;
  Shape sizes;
  for (scf::ParallelOp loop = findOnlyParallelLoop(*stage.entry); loop;
       loop = findOnlyParallelLoop(*loop.getBody())) {
    std::optional<Shape> own = getParallelSizes(loop);
    if (!own)
      break;
    nest.push_back(loop);
    sizes.append(*own);
  }
  ImplicitLocOpBuilder &b = stage.b;
  b.setInsertionPoint(nest.empty() ? stage.entry->getTerminator()
                                   : nest.front());
  if (nest.empty()) {
    stage.useThreads(1);
    return stage.forBlocks(1, [](const Index &) {});
  }
  stage.forThreads(llvm::product_of(sizes), [&](const Index &position) {
    SmallVector<Value> counters;
    for (const Index &counter :
         stage.elements.indices.delinearize(position, sizes))
      counters.push_back(
          arith::IndexCastOp::create(b, b.getIndexType(), stage.emit(counter)));
    nest.front()->moveBefore(b.getBlock(), b.getInsertionPoint());
    // Each loop keeps only the thread's own iteration.
    OpBuilder::InsertionGuard guard(b);
    Value *counter = counters.begin();
    for (scf::ParallelOp loop : nest) {
      b.setInsertionPoint(loop);
      for (auto [low, high, step] :
           llvm::zip(loop.getLowerBoundMutable(), loop.getUpperBoundMutable(),
                     loop.getStep())) {
        low.set(arith::AddIOp::create(
            b, low.get(), arith::MulIOp::create(b, *counter++, step)));
        high.set(arith::AddIOp::create(b, low.get(), step));
      }
    }
  });
}

LogicalResult emitGpuLoopNest(KernelDraft &draft, LoopNestOp op) {
  GpuStage stage(draft, "nest");
  SmallVector<Value> pointers;
  for (int buffer : llvm::seq(static_cast<int>(op.getNumOperands())))
    pointers.push_back(stage.elements.getPointer(buffer));
  return emitLoopNest(*draft.module, stage.entry, op, pointers, [&] {
    distribute(stage);
    stage.addLaunch();
  });
}

} // namespace mlir::prof::codegen
