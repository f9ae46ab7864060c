#include "CpuStage.h"

#include "prof/Codegen/Lanes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::prof::codegen {

CpuStage::CpuStage(Block *entry, KernelBuffers &buffers, double fraction)
    : LoopStage(
          entry, buffers, fraction,
          [entry](int buffer) { return loadBufferPointer(entry, buffer); },
          /*forGpu=*/false) {}

Value loadBufferPointer(Block *entry, int buffer) {
  Value table = entry->getArgument(0);
  auto b = ImplicitLocOpBuilder::atBlockBegin(table.getLoc(), entry);
  Type type = table.getType();
  return LLVM::LoadOp::create(
      b, type,
      LLVM::GEPOp::create(b, type, type, table,
                          ArrayRef<LLVM::GEPArg>{buffer}));
}

void CpuStage::forEachItem(const std::map<Loop *, int64_t> &blocks,
                           function_ref<void()> body) {
  SmallVector<Loop *> parallel;
  Shape counts;
  for (Loop &loop : loops)
    if (!loop.sequential) {
      auto block = blocks.find(&loop);
      parallel.push_back(&loop);
      counts.push_back(llvm::divideCeilSigned(
          loop.size, block == blocks.end() ? 1 : block->second));
    }
  items = llvm::product_of(counts);
  emitFor(entry->getArgument(1), entry->getArgument(2), {0, items - 1}, {},
          [&](const Index &item, const Carried &) {
            IndexContext &indices = elements.indices;
            for (auto [loop, count, symbolic] : llvm::zip(
                     parallel, counts, indices.delinearize(item, counts))) {
              Index number =
                  indices.getVariable(indices.emit(symbolic), {0, count - 1});
              if (auto block = blocks.find(loop); block != blocks.end())
                currentBlocks[loop] = {number, block->second};
              else
                counters[loop] = number;
            }
            body();
            return Carried();
          });
}

Index CpuStage::getOffsetInBlock(const Loop &loop) {
  const BlockOfLoop &block = currentBlocks.at(&loop);
  return counters[&loop] + block.number * -block.size;
}

CpuStage::Carried CpuStage::iterate(Loop &loop, int64_t lanes, Carried carried,
                                    function_ref<Carried(Carried)> body) {
  IndexContext &indices = elements.indices;
  auto found = currentBlocks.find(&loop);
  bool isBlocked =
      found != currentBlocks.end() && found->second.size < loop.size;
  int64_t vectors = loop.size / lanes, leftover = loop.size % lanes;
  auto runAt = [&](const Index &vector, int64_t width, Carried values) {
    counters[&loop] = vector * lanes + indices.getLane(width);
    return body(std::move(values));
  };

  if (vectors > 0) {
    Value begin = indices.emit(0), end = indices.emit(vectors);
    if (isBlocked) {
      auto [number, size] = found->second;
      begin = indices.emit(number * (size / lanes));
      end = arith::MinSIOp::create(
          b, indices.emit((number + 1) * (size / lanes)), end);
    }
    carried = emitFor(begin, end, {0, vectors - 1}, carried,
                      [&](const Index &vector, Carried values) {
                        return runAt(vector, lanes, std::move(values));
                      });
  }
  if (leftover == 0)
    return carried;
  // Blocked loops carry nothing, and the leftover belongs to the last block.
  OpBuilder::InsertionGuard guard(b);
  if (isBlocked) {
    Value isLast = compareOnLanes(
        b, arith::CmpIPredicate::eq, indices.emit(found->second.number),
        indices.emit((loop.size - 1) / found->second.size));
    b.setInsertionPointToStart(
        scf::IfOp::create(b, isLast, /*withElseRegion=*/false).thenBlock());
  }
  return runAt(vectors, leftover, carried);
}

void CpuStage::iterate(Loop &loop, int64_t lanes, function_ref<void()> body) {
  iterate(loop, lanes, {}, [&](Carried none) {
    body();
    return none;
  });
}

CpuStage::Carried
CpuStage::iterateSequential(const Loop *skipped, Carried carried,
                            function_ref<Carried(Carried)> body) {
  auto nestFrom = [&](auto &self, Loop *loop, Carried values) -> Carried {
    if (loop == loops.end())
      return body(std::move(values));
    if (!loop->sequential || loop == skipped)
      return self(self, loop + 1, std::move(values));
    return iterate(*loop, 1, std::move(values), [&](Carried inner) {
      return self(self, loop + 1, std::move(inner));
    });
  };
  return nestFrom(nestFrom, loops.begin(), std::move(carried));
}

} // namespace mlir::prof::codegen
