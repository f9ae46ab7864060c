// Each work item sorts one row's positions, then gathers the results by them.

#include "CpuStage.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::prof::codegen {
namespace {

using namespace arith;
using Carried = CpuStage::Carried;

class RowSorter {
public:
  /// `base` is where this row's two arrays of positions start in `scratch`.
  RowSorter(CpuStage &stage, SortOp op, int scratch, Index base, int64_t length)
      : stage(stage), b(stage.b), indices(stage.elements.indices), op(op),
        scratch(stage.elements.getPointer(scratch)), base(std::move(base)),
        length(length) {}

  /// Both return where the sorted positions start.
  Index mergeSort();
  Index keepFirst(int64_t count);

  Value read(const Index &slot) {
    return stage.elements.loadRaw(scratch, b.getI64Type(), base + slot);
  }
  /// The index of the element at `position` of the row.
  Indices getIndex(const Index &position) {
    Indices index = stage.getIndex();
    index[op.getDimension()] = position;
    return index;
  }
  Index asIndex(Value position) {
    return indices.getVariable(position, {0, length - 1});
  }

private:
  void write(const Index &slot, Value position) {
    stage.elements.storeRaw(scratch, base + slot, position);
  }
  Value goesBefore(Value first, Value second) {
    SmallVector<Value> arguments;
    for (Value input : op.getInputs())
      for (Value position : {first, second})
        arguments.push_back(
            stage.elements.get(input, getIndex(asIndex(position))));
    return emitBody(b, op.getBody(), arguments)[0];
  }
  Value constant(int64_t value) { return indices.emit(value); }
  Value isBelow(Value lhs, Value rhs) {
    return CmpIOp::create(b, CmpIPredicate::slt, lhs, rhs);
  }
  void merge(const Index &from, const Index &to, Value begin, Value width);

  CpuStage &stage;
  ImplicitLocOpBuilder &b;
  IndexContext &indices;
  SortOp op;
  Value scratch;
  Index base;
  int64_t length;
};

} // namespace

void RowSorter::merge(const Index &from, const Index &to, Value begin,
                      Value width) {
  auto advance = [&](Value position) -> Value {
    return MinSIOp::create(b, AddIOp::create(b, position, width),
                           constant(length));
  };
  Value middle = advance(begin), end = advance(middle);
  stage.emitFor(
      begin, end, {0, length - 1}, {begin, middle},
      [&](const Index &slot, Carried heads) {
        auto peek = [&](Value head) {
          return read(from +
                      asIndex(MinSIOp::create(b, head, constant(length - 1))));
        };
        Value left = peek(heads[0]), right = peek(heads[1]);
        Value takesRight = SelectOp::create(
            b, isBelow(heads[0], middle),
            AndIOp::create(b, isBelow(heads[1], end), goesBefore(right, left)),
            getIntegerLike(b, b.getI1Type(), 1));
        write(to + slot, SelectOp::create(b, takesRight, right, left));
        Value step = ExtUIOp::create(b, b.getI64Type(), takesRight);
        return Carried{
            AddIOp::create(b, heads[0], XOrIOp::create(b, step, constant(1))),
            AddIOp::create(b, heads[1], step)};
      });
}

Index RowSorter::mergeSort() {
  stage.emitFor(constant(0), constant(length), {0, length - 1}, {},
                [&](const Index &slot, Carried none) {
                  write(slot, indices.emit(slot));
                  return none;
                });
  int64_t passes = llvm::Log2_64_Ceil(length);
  stage.emitFor(
      constant(0), constant(passes), {0, passes}, {},
      [&](const Index &pass, Carried none) {
        Index from = indices.divide(pass, 2).second * length;
        Value width = ShLIOp::create(b, constant(1), indices.emit(pass));
        Value span = AddIOp::create(b, width, width);
        Value pairs = AddIOp::create(
            b, DivUIOp::create(b, constant(length - 1), span), constant(1));
        return stage.emitFor(
            constant(0), pairs, {0, length}, std::move(none),
            [&](const Index &pair, Carried same) {
              merge(from, from * -1 + length,
                    MulIOp::create(b, indices.emit(pair), span), width);
              return same;
            });
      });
  return passes % 2 * length;
}

/// Inserts each element into a short sorted list; most fall off its end at
/// once.
Index RowSorter::keepFirst(int64_t count) {
  stage.emitFor(
      constant(0), constant(length), {0, length - 1}, {},
      [&](const Index &element, Carried none) {
        Value position = indices.emit(element);
        Value start = MinSIOp::create(b, position, constant(count));
        write(asIndex(start), position);
        Type i64 = b.getI64Type();
        auto loop = scf::WhileOp::create(b, TypeRange(i64), ValueRange(start));
        OpBuilder::InsertionGuard guard(b);
        Value slot = b.createBlock(&loop.getBefore(), {}, i64, b.getLoc())
                         ->getArgument(0);
        Value previous = MaxSIOp::create(
            b, SubIOp::create(b, slot, constant(1)), constant(0));
        scf::ConditionOp::create(
            b,
            AndIOp::create(b, isBelow(previous, slot),
                           goesBefore(position, read(asIndex(previous)))),
            previous);
        slot = b.createBlock(&loop.getAfter(), {}, i64, b.getLoc())
                   ->getArgument(0);
        write(asIndex(slot) + 1, read(asIndex(slot)));
        write(asIndex(slot), position);
        scf::YieldOp::create(b, slot);
        return none;
      });
  return 0;
}

void emitSortStage(CpuStage &stage, SortOp op, ArrayRef<int> outputs) {
  auto dim = static_cast<int64_t>(op.getDimension());
  Shape rows(getShape(op.getInputs().front()));
  int64_t length = std::exchange(rows[dim], 1);
  int64_t kept = getShape(op.getResult(0))[dim];
  stage.plan(rows, {});
  int scratch = stage.buffers.add();
  stage.forEachItem({}, [&] {
    IndexContext &indices = stage.elements.indices;
    Index base = indices.linearize(stage.getIndex(), rows) * (2 * length);
    stage.buffers.touchedBytes[scratch] =
        (indices.getRange(base).high + 2 * length) * 8;
    RowSorter sorter(stage, op, scratch, base, length);
    constexpr int64_t kShortList = 128;
    Index sorted = kept < length && kept <= kShortList ? sorter.keepFirst(kept)
                                                       : sorter.mergeSort();
    stage.emitFor(
        indices.emit(0), indices.emit(kept), {0, kept - 1}, {},
        [&](const Index &slot, Carried none) {
          Indices source =
              sorter.getIndex(sorter.asIndex(sorter.read(sorted + slot)));
          for (auto [input, result, buffer] :
               llvm::zip(op.getInputs(), op.getResults(), outputs))
            stage.elements.store(buffer, result, sorter.getIndex(slot),
                                 stage.elements.get(input, source));
          return none;
        });
  });
  // A comparison costs about as much as a vector of simple arithmetic.
  stage.iterations *= length * kLanes;
}

} // namespace mlir::prof::codegen
