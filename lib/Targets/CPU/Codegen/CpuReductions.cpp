#include "CpuStage.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof::codegen {
namespace {

using Carried = CpuStage::Carried;

class ReduceEmitter {
public:
  ReduceEmitter(CpuStage &stage, ReduceOp op, ArrayRef<int> outputs)
      : stage(stage), elements(stage.elements), b(stage.b), op(op),
        outputs(outputs) {}

  void emit();

private:
  Loop *chooseVectorLoop();
  void emitRows(Loop &row);
  void emitInRegisters(Loop *column);
  void emitColumns(Loop &column);

  Indices getResultIndex(const Indices &index) {
    Indices kept;
    for (int64_t dim : getOtherDims(op.getDimensions(), std::ssize(index)))
      kept.push_back(index[dim]);
    return kept;
  }
  Carried getAll(ValueRange tensors, const Indices &index, int64_t lanes = 1) {
    return llvm::map_to_vector<6>(tensors, [&](Value tensor) {
      return spread(b, elements.get(tensor, index), lanes);
    });
  }
  Carried getInits(int64_t lanes) {
    return getAll(op.getInits(), getResultIndex(stage.getIndex()), lanes);
  }
  Carried combine(ValueRange sums, ValueRange values) {
    Carried arguments(sums);
    llvm::append_range(arguments, values);
    return emitBody(b, op.getBody(), arguments);
  }
  Carried accumulate(ValueRange sums) {
    return combine(sums, getAll(op.getInputs(), stage.getIndex()));
  }
  void storeResults(ValueRange sums, const Indices &index) {
    for (auto [buffer, result, sum] : llvm::zip(outputs, op.getResults(), sums))
      elements.store(buffer, result, getResultIndex(index), sum);
  }

  CpuStage &stage;
  ElementEmitter &elements;
  ImplicitLocOpBuilder &b;
  ReduceOp op;
  ArrayRef<int> outputs;
};

} // namespace

/// The loop along which most input is contiguous, if it can be vectorised.
Loop *ReduceEmitter::chooseVectorLoop() {
  auto getMerit = [&](const Loop &loop) {
    return std::pair(loop.size >= kLanes / 2, loop.contiguousBytes);
  };
  // Other bodies keep their order: which NaN an argmax finds depends on it.
  bool commutes = !op.getOrdered() && getCombinerIdentity(op.getBody());
  Loop *best = nullptr;
  for (Loop &loop : stage.loops)
    if ((!loop.sequential || commutes) &&
        (!best || getMerit(loop) >= getMerit(*best)))
      best = &loop;
  return best;
}

/// Lanes share out a reduced loop, and are folded at the end.
void ReduceEmitter::emitRows(Loop &row) {
  stage.forEachItem({}, [&] {
    SmallVector<Value> sums = sumAlongRow(stage, row, op.getBody(), [&] {
      return elements.get(op.getInputs().front(), stage.getIndex());
    });
    Carried total = getInits(1);
    for (Value sum : sums)
      total = combine(total, foldLanes(b, op.getBody(), sum));
    storeResults(total, stage.getIndex());
  });
}

/// Each lane has its own result, and finishes it before moving on.
void ReduceEmitter::emitInRegisters(Loop *column) {
  auto reduceOneVector = [&] {
    Carried sums = stage.iterateSequential(
        nullptr, getInits(column ? stage.getLanes(*column) : 1),
        [&](const Carried &partial) { return accumulate(partial); });
    storeResults(sums, stage.getIndex());
  };
  if (!column)
    return stage.forEachItem({}, reduceOneVector);
  stage.forEachItem({{column, 4 * kLanes}},
                    [&] { stage.iterate(*column, kLanes, reduceOneVector); });
}

/// Reads long columns row by row, into accumulators on the stack.
void ReduceEmitter::emitColumns(Loop &column) {
  constexpr int64_t kBlock = 128 * kLanes;
  SmallVector<std::pair<Value, Type>> arrays;
  for (Value result : op.getResults()) {
    Type type = getComputeType(getElementType(result));
    arrays.emplace_back(LLVM::AllocaOp::create(
                            b, LLVM::LLVMPointerType::get(b.getContext()), type,
                            elements.indices.emit(kBlock), /*alignment=*/64),
                        type);
  }
  auto read = [&] {
    return llvm::map_to_vector<6>(arrays, [&](auto array) {
      return elements.loadRaw(array.first, array.second,
                              stage.getOffsetInBlock(column));
    });
  };
  auto write = [&](const Carried &sums) {
    for (auto [array, sum] : llvm::zip(arrays, sums))
      elements.storeRaw(array.first, stage.getOffsetInBlock(column), sum);
  };
  stage.forEachItem({{&column, kBlock}}, [&] {
    stage.iterate(column, kLanes, [&] { write(getInits(1)); });
    stage.iterateSequential(nullptr, {}, [&](Carried none) {
      stage.iterate(column, kLanes, [&] { write(accumulate(read())); });
      return none;
    });
    stage.iterate(column, kLanes,
                  [&] { storeResults(read(), stage.getIndex()); });
  });
}

void ReduceEmitter::emit() {
  stage.plan(getShape(op.getInputs().front()), op.getDimensions(),
             [&](const Indices &index) {
               getAll(op.getInputs(), index);
               storeResults(getAll(op.getInits(), getResultIndex(index)),
                            index);
             });
  Loop *loop = chooseVectorLoop();
  if (loop && loop->sequential)
    return emitRows(*loop);
  constexpr int64_t kFewRows = 32;
  int64_t rows =
      getNumElements(op.getInputs().front()) / getNumElements(op.getResult(0));
  bool hasFlags = llvm::any_of(op.getResults(), [](Value result) {
    return getElementType(result).isInteger(1);
  });
  if (loop && loop->size > kLanes && rows >= kFewRows && !hasFlags)
    return emitColumns(*loop);
  emitInRegisters(loop);
}

SmallVector<Value> sumAlongRow(CpuStage &stage, Loop &row, Region &body,
                               function_ref<Value()> getElement) {
  Value identity = emitConstant(stage.b, getCombinerIdentity(body));
  Carried sums;
  if (row.size >= kLanes)
    sums.push_back(spread(stage.b, identity, kLanes));
  if (row.size % kLanes)
    sums.push_back(spread(stage.b, identity, row.size % kLanes));
  return stage.iterateSequential(&row, sums, [&](Carried outer) {
    return stage.iterate(row, kLanes, std::move(outer), [&](Carried all) {
      Value &own = stage.getLanes(row) == kLanes ? all.front() : all.back();
      own = emitBody(stage.b, body, {own, getElement()})[0];
      return all;
    });
  });
}

void emitReduceStage(CpuStage &stage, ReduceOp op, ArrayRef<int> outputs) {
  ReduceEmitter(stage, op, outputs).emit();
}

} // namespace mlir::prof::codegen
