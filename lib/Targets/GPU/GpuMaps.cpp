// Maps and concatenations. Threads walk the output in order, a vector each. An
// input that runs along another dimension goes through a tile of shared memory.

#include "GpuStage.h"
#include "prof/Codegen/NumberFormats.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::prof::codegen {
namespace {

class MapEmitter {
public:
  /// `offset` places the outputs in a larger tensor of the type of `whole`.
  MapEmitter(GpuStage &stage, ArrayRef<StoredTensor> outputs, Value whole = {},
             ArrayRef<int64_t> offset = {})
      : stage(stage), elements(stage.elements), indices(elements.indices),
        outputs(outputs), whole(whole), offset(offset) {
    stage.plan(getShape(outputs[0].first), {},
               [&](const Indices &index) { storeAll(index); });
  }

  void emitFlat();
  /// Emits nothing and returns false if no input is worth a tile.
  bool emitTiled();

private:
  /// One side of a tile: a loop, cut into pieces of `size`.
  struct Side {
    Loop *loop;
    int64_t size;
    Index piece;
  };

  void storeAll(const Indices &index);
  SmallVector<Value> findContiguousInputs(const Loop &loop) const;
  void sweepTile(const Side &slow, const Side &fast, const Index &thread,
                 bool stores,
                 function_ref<void(const Index &, const Index &)> body);

  GpuStage &stage;
  ElementEmitter &elements;
  IndexContext &indices;
  ArrayRef<StoredTensor> outputs;
  Value whole;
  ArrayRef<int64_t> offset;
};

} // namespace

void MapEmitter::storeAll(const Indices &index) {
  Indices placed = index;
  for (auto [coordinate, shift] : llvm::zip(placed, offset))
    coordinate = coordinate + shift;
  for (auto [tensor, buffer] : outputs)
    elements.store(buffer, whole ? whole : tensor, placed,
                   elements.get(tensor, index));
}

void MapEmitter::emitFlat() {
  // A small map is over sooner if more threads share it.
  int64_t count = stage.iterations;
  int64_t lanes =
      std::min(stage.getVectorWidth(),
               floorToPowerOfTwo(4 * count / stage.limits.threadsToFill));
  // Each element that is left over needs a thread.
  while (count / lanes < count % lanes)
    lanes /= 2;
  int64_t vectors = count / lanes;
  auto storeAt = [&](const Index &position) {
    stage.moveTo(stage.getLoops(/*sequential=*/false), position);
    storeAll(stage.getIndex());
  };
  stage.forThreads(vectors, [&](const Index &vector) {
    storeAt(vector * lanes + indices.getLane(lanes));
    stage.whenBelow(vector, count % lanes, [&](const Index &leftover) {
      storeAt(leftover + vectors * lanes);
    });
  });
}

/// The large inputs that are read in one place, with unit stride along `loop`.
SmallVector<Value> MapEmitter::findContiguousInputs(const Loop &loop) const {
  llvm::MapVector<Value, SmallVector<Index, 1>> positions;
  for (const ElementEmitter::Access &access : stage.accesses)
    if (access.tensor && stage.buffers.positions.contains(access.tensor))
      positions[access.tensor].push_back(access.position);
  SmallVector<Value> found;
  for (auto &[tensor, places] : positions)
    if (places.size() == 1 && 4 * getNumElements(tensor) >= stage.iterations &&
        stage.getStride(places[0], loop.dims.back()) == 1 &&
        std::abs(stage.getStride(places[0], stage.loops.back().dims.back())) >
            1)
      found.push_back(tensor);
  return found;
}

/// Visits the tile with adjacent threads along `fast`. `body` gets the position
/// in the tile along each side.
void MapEmitter::sweepTile(
    const Side &slow, const Side &fast, const Index &thread, bool stores,
    function_ref<void(const Index &, const Index &)> body) {
  int64_t lanes =
      Index(fast.loop->size)
          .getAlignment(std::min(stage.getVectorWidth(), fast.size));
  int64_t width = fast.size / lanes;
  int64_t trips =
      llvm::divideCeilSigned(slow.size * width, stage.limits.blockThreads);
  // Past an edge, loads repeat the last element, so that no branch keeps them
  // from being issued together.
  auto limit = [&](const Index &position, int64_t count,
                   function_ref<void(const Index &)> inside) {
    stores ? stage.whenBelow(position, count, inside)
           : inside(stage.clampBelow(position, count));
  };
  stage.repeat(
      trips, std::min<int64_t>(trips, 16), {},
      [&](const Index &trip, GpuStage::Carried none) {
        stage.whenBelow(
            trip * stage.limits.blockThreads + thread, slow.size * width,
            [&](const Index &slot) {
              auto [row, vector] = indices.divide(slot, width);
              Index lane = indices.getLane(lanes);
              limit(slow.piece * slow.size + row, slow.loop->size,
                    [&](const Index &y) {
                      limit(fast.piece * width + vector,
                            fast.loop->size / lanes, [&](const Index &x) {
                              stage.moveTo(slow.loop, y);
                              stage.moveTo(fast.loop, x * lanes + lane);
                              body(row, vector * lanes + lane);
                            });
                    });
            });
        return none;
      });
}

bool MapEmitter::emitTiled() {
  constexpr int64_t kMinSide = 8, kMaxSide = 64;
  Side inner{&stage.loops.back()}, outer{};
  SmallVector<Value> staged;
  for (Loop &loop : llvm::drop_end(stage.loops))
    if (SmallVector<Value> inputs = findContiguousInputs(loop);
        loop.size >= kMinSide && inputs.size() > staged.size()) {
      outer.loop = &loop;
      staged = std::move(inputs);
    }
  if (staged.empty() || inner.loop->size < kMinSide)
    return false;

  constexpr size_t kMaxStaged = 4;
  staged.truncate(std::min(staged.size(), kMaxStaged));
  int64_t bytes = 0;
  for (Value tensor : staged)
    bytes += getElementBytes(getElementType(tensor));
  // A small transpose needs small tiles to reach many multiprocessors.
  int64_t side = bytes > 8 || stage.iterations < 8 * stage.limits.threadsToFill
                     ? kMaxSide / 2
                     : kMaxSide;
  while (side * (side + 4) * bytes > stage.limits.sharedBytes)
    side /= 2;
  for (Side *each : {&inner, &outer})
    each->size = std::min(side, ceilToPowerOfTwo(each->loop->size));

  SmallVector<Loop *> others = stage.getLoops(/*sequential=*/false);
  llvm::erase(others, inner.loop);
  llvm::erase(others, outer.loop);
  Shape counts{GpuStage::countIterations(others),
               llvm::divideCeilSigned(outer.loop->size, outer.size),
               llvm::divideCeilSigned(inner.loop->size, inner.size)};
  Index thread = stage.useThreads(stage.limits.blockThreads);
  llvm::SmallDenseMap<Value, Array> tiles;
  // Rows are an odd number of banks long, so that columns spread over them.
  auto getPitch = [&](Value tensor) {
    return outer.size +
           std::max<int64_t>(4 / getElementBytes(getElementType(tensor)), 1);
  };
  for (Value tensor : staged)
    tiles[tensor] = stage.allocateShared(getStorageType(getElementType(tensor)),
                                         inner.size * getPitch(tensor));

  stage.forBlocks(llvm::product_of(counts), [&](const Index &block) {
    Indices pieces = indices.delinearize(block, counts);
    stage.moveTo(others, pieces[0]);
    outer.piece = pieces[1];
    inner.piece = pieces[2];
    // Of the outputs' code, only the staged loads have a use here.
    sweepTile(inner, outer, thread, /*stores=*/false,
              [&](const Index &i, const Index &o) {
                elements.interceptLoad = [&](Value tensor, Value stored) {
                  if (tiles.contains(tensor))
                    stage.write(tiles[tensor], i * getPitch(tensor) + o,
                                stored);
                  return stored;
                };
                for (auto [tensor, buffer] : outputs)
                  elements.get(tensor, stage.getIndex());
              });
    stage.barrier();
    sweepTile(outer, inner, thread, /*stores=*/true,
              [&](const Index &o, const Index &i) {
                elements.interceptLoad = [&](Value tensor, Value stored) {
                  return tiles.contains(tensor)
                             ? stage.read(tiles[tensor],
                                          i * getPitch(tensor) + o)
                             : stored;
                };
                storeAll(stage.getIndex());
              });
    elements.interceptLoad = nullptr;
  });
  return true;
}

void emitGpuMap(KernelDraft &draft, ArrayRef<StoredTensor> outputs) {
  GpuStage stage(draft, "map");
  MapEmitter emitter(stage, outputs);
  if (!emitter.emitTiled())
    emitter.emitFlat();
  stage.addLaunch();
}

/// Each input has its own blocks of one launch.
void emitGpuConcat(KernelDraft &draft, ConcatOp op, int output) {
  constexpr size_t kInputsPerLaunch = 32;
  Shape offset(getRank(op), 0);
  for (ValueRange rest = op.getInputs(); !rest.empty();) {
    GpuStage stage(draft, "concat");
    double sliced = 0, whole = 0;
    ValueRange inputs = rest.take_front(kInputsPerLaunch);
    for (Value input : inputs) {
      StoredTensor stored{input, output};
      MapEmitter(stage, stored, op, offset).emitFlat();
      offset[op.getDimension()] += getShape(input)[op.getDimension()];
      sliced += static_cast<double>(stage.iterations);
      whole += static_cast<double>(getNumElements(input));
    }
    stage.scale = whole / sliced;
    stage.addLaunch();
    rest = rest.drop_front(inputs.size());
  }
}

} // namespace mlir::prof::codegen
