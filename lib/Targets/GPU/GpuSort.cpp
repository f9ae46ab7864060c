// A bitonic network in which every comparison ascends, so that a pair past the
// end of a row is simply skipped. Items are the keys and their first position,
// which breaks ties and fetches the other operands. Steps within a tile run in
// shared memory; longer ones are a launch each. A top-k first keeps each tile's
// best.

#include "GpuStage.h"
#include "prof/Codegen/NumberFormats.h"

namespace mlir::prof::codegen {
namespace {

using namespace arith;
using Carried = GpuStage::Carried;
/// The keys, then the position.
using Item = SmallVector<Value>;

/// Rows of items in scratch buffers; with none, the sort's own operands or
/// results.
struct Rows {
  SmallVector<int> buffers;
  int64_t length;
};

class SortEmitter {
public:
  SortEmitter(KernelDraft &draft, SortOp op, ArrayRef<int> outputs);
  void emit();

private:
  Rows allocate(int64_t length);
  /// Returns the number of rows.
  int64_t planRows(GpuStage &stage) const;
  SmallVector<Array> getArrays(GpuStage &stage, const Rows &rows) const;
  Indices getIndex(GpuStage &stage, const Index &row, const Index &position);
  Item load(GpuStage &stage, const Rows &rows, const Index &row,
            const Index &position);
  void store(GpuStage &stage, const Rows &rows, const Index &row,
             const Index &position, const Item &item);
  void order(GpuStage &stage, ArrayRef<Array> arrays, const Index &low,
             const Index &high);
  void emitTiles(GpuStage &stage, const Rows &from, const Rows &to,
                 int64_t kept, bool onlyMerges);
  void emitLongStep(GpuStage &stage, const Rows &rows);

  KernelDraft &draft;
  SortOp op;
  ArrayRef<int> outputs;
  /// The operands that the comparator reads.
  SmallVector<unsigned> keys;
  SmallVector<Type> types;
  int64_t fullLength, maxTile = 2048;
};

} // namespace

static Item readItem(GpuStage &stage, ArrayRef<Array> arrays,
                     const Index &slot) {
  return llvm::map_to_vector<6>(
      arrays, [&](const Array &array) { return stage.read(array, slot); });
}

static void writeItem(GpuStage &stage, ArrayRef<Array> arrays,
                      const Index &slot, const Item &item) {
  for (auto [array, value] : llvm::zip(arrays, item))
    stage.write(array, slot, value);
}

/// The slots, out of `count`, of pair number `pair`: they differ by `mask`,
/// whose highest bit is `half`.
static std::pair<Index, Index> locatePair(GpuStage &stage, const Index &pair,
                                          Value half, Value mask,
                                          int64_t count) {
  ImplicitLocOpBuilder &b = stage.b;
  auto type = cast<IntegerType>(stage.emit(count).getType());
  Value number = castInteger(b, stage.emit(pair), type);
  Value above =
      SubIOp::create(b, getIntegerLike(b, type, 0), castInteger(b, half, type));
  Value low = AddIOp::create(b, number, AndIOp::create(b, number, above));
  IndexContext &indices = stage.elements.indices;
  return {
      indices.getVariable(low, {0, count - 1}),
      indices.getVariable(XOrIOp::create(b, low, castInteger(b, mask, type)),
                          {0, count - 1})};
}

SortEmitter::SortEmitter(KernelDraft &draft, SortOp op, ArrayRef<int> outputs)
    : draft(draft), op(op), outputs(outputs),
      fullLength(getShape(op.getInputs().front())[op.getDimension()]) {
  for (auto [number, input] : llvm::enumerate(op.getInputs()))
    if (!op.getBody().getArgument(2 * number).use_empty() ||
        !op.getBody().getArgument(2 * number + 1).use_empty()) {
      keys.push_back(number);
      types.push_back(getComputeType(getElementType(input)));
    }
  types.push_back(
      IntegerType::get(op.getContext(), fullLength <= INT32_MAX ? 32 : 64));
  maxTile = std::min(
      maxTile,
      floorToPowerOfTwo(getGpuLimits(draft).sharedBytes /
                        llvm::sum_of(llvm::map_range(types, getElementBytes))));
}

Rows SortEmitter::allocate(int64_t length) {
  Rows rows{{}, length};
  while (rows.buffers.size() < types.size())
    rows.buffers.push_back(draft.buffers.add());
  return rows;
}

int64_t SortEmitter::planRows(GpuStage &stage) const {
  SortOp sort = op;
  Shape rows(getShape(sort.getInputs().front()));
  rows[sort.getDimension()] = 1;
  stage.plan(rows, {});
  return stage.iterations;
}

SmallVector<Array> SortEmitter::getArrays(GpuStage &stage,
                                          const Rows &rows) const {
  SmallVector<Array> arrays;
  for (auto [buffer, type] : llvm::zip(rows.buffers, types))
    arrays.push_back(
        stage.getScratch(buffer, type, stage.iterations * rows.length));
  return arrays;
}

Indices SortEmitter::getIndex(GpuStage &stage, const Index &row,
                              const Index &position) {
  stage.moveTo(stage.getLoops(/*sequential=*/false), row);
  Indices index = stage.getIndex();
  index[op.getDimension()] = position;
  return index;
}

Item SortEmitter::load(GpuStage &stage, const Rows &rows, const Index &row,
                       const Index &position) {
  if (!rows.buffers.empty())
    return readItem(stage, getArrays(stage, rows),
                    row * rows.length + position);
  Item item;
  for (unsigned key : keys)
    item.push_back(stage.elements.get(op.getInputs()[key],
                                      getIndex(stage, row, position)));
  item.push_back(castInteger(stage.b, stage.emit(position),
                             cast<IntegerType>(types.back())));
  return item;
}

void SortEmitter::store(GpuStage &stage, const Rows &rows, const Index &row,
                        const Index &position, const Item &item) {
  if (!rows.buffers.empty())
    return writeItem(stage, getArrays(stage, rows),
                     row * rows.length + position, item);
  Index source =
      stage.elements.indices.getVariable(item.back(), {0, fullLength - 1});
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    const unsigned *key = llvm::find(keys, number);
    stage.elements.store(
        outputs[number], op.getResult(number), getIndex(stage, row, position),
        key != keys.end()
            ? item[key - keys.begin()]
            : stage.elements.get(input, getIndex(stage, row, source)));
  }
}

void SortEmitter::order(GpuStage &stage, ArrayRef<Array> arrays,
                        const Index &low, const Index &high) {
  ImplicitLocOpBuilder &b = stage.b;
  Item first = readItem(stage, arrays, low),
       second = readItem(stage, arrays, high);
  auto goesBefore = [&](const Item &lhs, const Item &rhs) {
    SmallVector<Value> arguments(2 * op.getNumResults());
    for (auto [key, left, right] : llvm::zip(keys, lhs, rhs)) {
      arguments[2 * size_t{key}] = left;
      arguments[2 * size_t{key} + 1] = right;
    }
    return emitBody(b, op.getBody(), arguments)[0];
  };
  // Whichever came later must be strictly less to go first.
  Value isReversed =
      CmpIOp::create(b, CmpIPredicate::slt, second.back(), first.back());
  Item earlier, later;
  for (auto [x, y] : llvm::zip(first, second)) {
    earlier.push_back(SelectOp::create(b, isReversed, y, x));
    later.push_back(SelectOp::create(b, isReversed, x, y));
  }
  stage.when(XOrIOp::create(b, goesBefore(later, earlier), isReversed), [&] {
    writeItem(stage, arrays, low, second);
    writeItem(stage, arrays, high, first);
  });
}

/// Sorts each tile of `from`, or only finishes its merge, and stores its first
/// `kept` items.
void SortEmitter::emitTiles(GpuStage &stage, const Rows &from, const Rows &to,
                            int64_t kept, bool onlyMerges) {
  ImplicitLocOpBuilder &b = stage.b;
  IndexContext &indices = stage.elements.indices;
  int64_t tile = std::clamp<int64_t>(ceilToPowerOfTwo(from.length), 2, maxTile);
  int64_t tilesPerRow = llvm::divideCeilSigned(from.length, tile),
          tiles = planRows(stage) * tilesPerRow;
  int64_t slots =
      std::max(tile, std::min(2 * stage.limits.blockThreads, maxTile));
  int64_t threads = std::min(slots / 2, stage.limits.maxBlockThreads);
  Index thread = stage.useThreads(threads);
  SmallVector<Array> shared = llvm::map_to_vector(
      types, [&](Type type) { return stage.allocateShared(type, slots); });

  stage.forBlocks(
      llvm::divideCeilSigned(tiles, slots / tile), [&](const Index &block) {
        // Calls `body` if the slot holds an item.
        auto locate = [&](const Index &slot, auto body) {
          auto [own, offset] = indices.divide(slot, tile);
          stage.whenBelow(
              block * (slots / tile) + own, tiles, [&](const Index &number) {
                auto [row, piece] = indices.divide(number, tilesPerRow);
                stage.whenBelow(piece * tile + offset, from.length,
                                [&](const Index &position) {
                                  body(row, position, piece, offset);
                                });
              });
        };
        for (int64_t first = 0; first < slots; first += threads)
          locate(thread + first,
                 [&](const Index &row, const Index &position, auto &&...) {
                   writeItem(stage, shared, thread + first,
                             load(stage, from, row, position));
                 });
        stage.barrier();

        int64_t levels = llvm::Log2_64(tile);
        Value one = stage.emit(1);
        stage.emitFor(
            stage.emit(onlyMerges ? levels - 1 : 0), stage.emit(levels),
            {0, levels}, {}, [&](const Index &level, Carried none) {
              return stage.emitFor(
                  stage.emit(0), stage.emit(level + 1), {0, levels},
                  std::move(none), [&](const Index &step, Carried same) {
                    Value half = ShLIOp::create(b, one,
                                                stage.emit(level + step * -1)),
                          mask = half;
                    // A merge starts by comparing its halves back to front.
                    if (!onlyMerges)
                      mask = SelectOp::create(
                          b, stage.compare(CmpIPredicate::eq, step, 0),
                          SubIOp::create(b, AddIOp::create(b, half, half), one),
                          half);
                    for (int64_t first = 0; first < slots / 2;
                         first += threads) {
                      auto [low, high] =
                          locatePair(stage, thread + first, half, mask, slots);
                      locate(high, [&](auto &&...) {
                        order(stage, shared, low, high);
                      });
                    }
                    stage.barrier();
                    return same;
                  });
            });

        for (int64_t first = 0; first < slots; first += threads)
          locate(thread + first, [&](const Index &row, const Index &,
                                     const Index &piece, const Index &offset) {
            stage.whenBelow(offset, kept, [&](const Index &rank) {
              stage.whenBelow(piece * kept + rank, to.length,
                              [&](const Index &position) {
                                store(stage, to, row, position,
                                      readItem(stage, shared, thread + first));
                              });
            });
          });
      });
}

/// Its arguments are `locatePair`'s half and mask.
void SortEmitter::emitLongStep(GpuStage &stage, const Rows &rows) {
  int64_t padded = ceilToPowerOfTwo(rows.length);
  stage.forThreads(planRows(stage) * padded / 2, [&](const Index &number) {
    auto [row, pair] = stage.elements.indices.divide(number, padded / 2);
    auto [low, high] = locatePair(stage, pair, stage.entry->getArgument(0),
                                  stage.entry->getArgument(1), padded);
    stage.whenBelow(high, rows.length, [&](const Index &inside) {
      order(stage, getArrays(stage, rows), row * rows.length + low,
            row * rows.length + inside);
    });
  });
}

void SortEmitter::emit() {
  Rows current{{}, fullLength},
      results{{}, getShape(op.getResult(0))[op.getDimension()]};
  auto sortTiles = [&](Rows to, int64_t kept, bool onlyMerges = false) {
    GpuStage stage(draft, "sort");
    emitTiles(stage, current, to, kept, onlyMerges);
    stage.addLaunch();
    current = std::move(to);
  };
  int64_t wanted = results.length;
  while (current.length > maxTile && 4 * wanted <= maxTile)
    sortTiles(allocate(current.length / maxTile * wanted +
                       std::min(wanted, current.length % maxTile)),
              wanted);
  if (current.length <= maxTile)
    return sortTiles(results, maxTile);

  sortTiles(allocate(current.length), maxTile);
  GpuStage step(draft, "sort_step", /*argumentCount=*/2);
  emitLongStep(step, current);
  std::optional<GpuStage> merge;
  for (int64_t run = maxTile;; run *= 2) {
    for (int64_t half = run; half >= maxTile; half /= 2)
      step.addLaunch({half, half == run ? 2 * run - 1 : half});
    if (2 * run >= current.length)
      return sortTiles(results, maxTile, /*onlyMerges=*/true);
    if (!merge)
      emitTiles(merge.emplace(draft, "sort_merge"), current, current, maxTile,
                /*onlyMerges=*/true);
    merge->addLaunch();
  }
}

void emitGpuSort(KernelDraft &draft, SortOp op, ArrayRef<int> outputs) {
  SortEmitter(draft, op, outputs).emit();
}

} // namespace mlir::prof::codegen
