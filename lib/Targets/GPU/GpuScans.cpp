// Running reductions. A thread takes a whole sequence if those are short, or
// many and side by side. Otherwise a block scans a tile at a time, and if the
// sequences are few, a first launch totals their parts.

#include "GpuStage.h"
#include "prof/Codegen/NumberFormats.h"

namespace mlir::prof::codegen {
namespace {

using Carried = GpuStage::Carried;
using arith::CmpIPredicate;

constexpr int64_t kPerThread = 4;

class ScanEmitter {
public:
  ScanEmitter(GpuStage &stage, ScanOp op, int output)
      : stage(stage), b(stage.b), op(op), output(output) {
    stage.plan(getShape(op), static_cast<int64_t>(op.getDimension()));
    across = stage.getLoops(/*sequential=*/false);
    along = stage.getLoops(/*sequential=*/true);
    sequences = GpuStage::countIterations(across);
    length = GpuStage::countIterations(along);
    threads = std::clamp(ceilToPowerOfTwo(length / kPerThread),
                         stage.limits.warpSize, stage.limits.blockThreads);
    int64_t tiles = llvm::divideCeilSigned(length, threads * kPerThread);
    constexpr int64_t kBlocksToFill = 256, kMinTiles = 4;
    tilesPerPart = std::min(
        tiles, std::max(kMinTiles, tiles * sequences / kBlocksToFill + 1));
    parts = llvm::divideCeilSigned(tiles, tilesPerPart);
  }

  bool suitsThreads() const {
    constexpr int64_t kManySequences = 2048;
    return stage.limits.runsThreadsInTurn || length <= stage.limits.warpSize ||
           (!stage.loops.back().sequential && sequences >= kManySequences);
  }
  void emitPerThread();
  /// With `totalsOnly`, writes each part's total to `totals`, and no results.
  void emitPerBlock(int totals, bool totalsOnly);

  int64_t parts;

private:
  Indices getIndex(const Index &position) {
    stage.moveTo(along,
                 op.getReverse() ? position * -1 + (length - 1) : position);
    return stage.getIndex();
  }
  Value combine(Value sum, Value value) {
    return emitBody(b, op.getBody(), {sum, value})[0];
  }
  Value combineIf(Value condition, Value before, Value value) {
    return arith::SelectOp::create(b, condition, combine(before, value), value);
  }
  Value scanTile(const Index &start, const Index &thread, const Array &shared,
                 Value carry, bool stores);

  GpuStage &stage;
  ImplicitLocOpBuilder &b;
  ScanOp op;
  int output;
  SmallVector<Loop *> across, along;
  int64_t sequences, length, threads, tilesPerPart;
};

} // namespace

void ScanEmitter::emitPerThread() {
  stage.forThreads(sequences, [&](const Index &sequence) {
    stage.moveTo(across, sequence);
    stage.repeat(length, 8, {stage.elements.get(op.getInit(), {})},
                 [&](const Index &position, Carried sum) {
                   Indices index = getIndex(position);
                   sum[0] = combine(sum[0],
                                    stage.elements.get(op.getInput(), index));
                   stage.elements.store(output, op, index, sum[0]);
                   return sum;
                 });
  });
}

/// Returns `carry` with the whole tile folded in. Positions past the end repeat
/// the last element; they come after everything that is stored.
Value ScanEmitter::scanTile(const Index &start, const Index &thread,
                            const Array &shared, Value carry, bool stores) {
  Index first = start + thread * kPerThread;
  SmallVector<Value> sums;
  for (int64_t i = 0; i < kPerThread; ++i) {
    Value value = stage.elements.get(
        op.getInput(), getIndex(stage.clampBelow(first + i, length)));
    sums.push_back(i == 0 ? value : combine(sums.back(), value));
  }
  auto [warp, lane] =
      stage.elements.indices.divide(thread, stage.limits.warpSize);
  Value running = sums.back();
  for (int64_t distance = 1; distance < stage.limits.warpSize; distance *= 2)
    running = combineIf(stage.compare(CmpIPredicate::sge, lane, distance),
                        stage.shuffleUp(running, distance), running);
  Value previousLanes = stage.shuffleUp(running, 1);
  stage.when(stage.compare(CmpIPredicate::eq, lane, stage.limits.warpSize - 1),
             [&] { stage.write(shared, warp, running); });
  stage.barrier();

  Value before = carry;
  for (int64_t other = 0; other < threads / stage.limits.warpSize; ++other) {
    carry = combine(carry, stage.read(shared, other));
    before = arith::SelectOp::create(
        b, stage.compare(CmpIPredicate::sgt, warp, other), carry, before);
  }
  before =
      arith::SelectOp::create(b, stage.compare(CmpIPredicate::sgt, lane, 0),
                              combine(before, previousLanes), before);
  for (int64_t i = 0; stores && i < kPerThread; ++i)
    stage.whenBelow(first + i, length, [&](const Index &position) {
      stage.elements.store(output, op, getIndex(position),
                           combine(before, sums[i]));
    });
  stage.barrier();
  return carry;
}

void ScanEmitter::emitPerBlock(int totals, bool totalsOnly) {
  Type type = getComputeType(getElementType(op));
  Index thread = stage.useThreads(threads);
  Array shared = stage.allocateShared(type, threads / stage.limits.warpSize);
  Array partTotals =
      parts > 1 ? stage.getScratch(totals, type, sequences * parts) : Array();
  stage.forBlocks(sequences * parts, [&](const Index &block) {
    auto [sequence, part] = stage.elements.indices.divide(block, parts);
    stage.moveTo(across, sequence);
    TypedAttr identity = getCombinerIdentity(op.getBody());
    Carried carry{totalsOnly && identity
                      ? emitConstant(b, identity)
                      : stage.elements.get(op.getInit(), {})};
    if (!totalsOnly && parts > 1)
      carry = stage.emitFor(
          stage.emit(0), stage.emit(part), {0, parts - 1}, carry,
          [&](const Index &earlier, const Carried &sum) {
            return Carried{combine(
                sum[0], stage.read(partTotals, sequence * parts + earlier))};
          });
    carry = stage.repeat(
        tilesPerPart, 1, carry, [&](const Index &tile, const Carried &sum) {
          Index start = (part * tilesPerPart + tile) * (threads * kPerThread);
          return Carried{scanTile(start, thread, shared, sum[0], !totalsOnly)};
        });
    if (totalsOnly)
      stage.whenBelow(thread, 1, [&](const Index &) {
        stage.write(partTotals, block, carry[0]);
      });
  });
}

void emitGpuScan(KernelDraft &draft, ScanOp op, int output) {
  GpuStage stage(draft, "scan");
  ScanEmitter emitter(stage, op, output);
  if (emitter.suitsThreads()) {
    emitter.emitPerThread();
    return stage.addLaunch();
  }
  int totals = -1;
  if (emitter.parts > 1) {
    totals = draft.buffers.add();
    GpuStage first(draft, "scan_parts");
    ScanEmitter(first, op, output).emitPerBlock(totals, /*totalsOnly=*/true);
    first.addLaunch();
  }
  emitter.emitPerBlock(totals, /*totalsOnly=*/false);
  stage.addLaunch();
}

} // namespace mlir::prof::codegen
