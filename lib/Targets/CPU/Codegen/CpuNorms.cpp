// A work item is a row. It is swept once for each sum, and once more for the
// results, and after the first sweep it is in the cache.

#include "CpuStage.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::prof::codegen {

void emitNormStage(CpuStage &stage, const RowProgram &program) {
  ImplicitLocOpBuilder &b = stage.b;
  ElementEmitter &elements = stage.elements;
  stage.plan({program.rows, program.length}, 1);
  Loop &columns = stage.loops.back();

  // Slow values wait on the stack, as far as it has room, and are not computed
  // again.
  constexpr int64_t kStackElements = 1 << 16;
  DenseMap<Value, Value> arrays;
  for (ArrayRef<Value> reused : program.reused)
    for (Value tensor : reused)
      if ((arrays.size() + 1) * program.length <= kStackElements &&
          isa<FloatType>(getElementType(tensor)))
        arrays[tensor] = LLVM::AllocaOp::create(
            b, LLVM::LLVMPointerType::get(b.getContext()),
            getComputeType(getElementType(tensor)),
            elements.indices.emit(program.length), /*alignment=*/64);
  SmallVector<Value> kept;
  auto moveToColumn = [&] {
    Indices index = stage.getIndex();
    for (Value tensor : kept)
      elements.pinned[tensor] = elements.loadRaw(
          arrays[tensor], getComputeType(getElementType(tensor)), index[1]);
    return index[0] * program.length + index[1];
  };
  auto get = [&](Value tensor, const Index &position) {
    return elements.get(tensor, elements.locate(tensor, position));
  };
  auto storeAll = [&](ArrayRef<StoredTensor> outputs, const Index &position) {
    for (auto [tensor, buffer] : outputs)
      elements.store(buffer, tensor, elements.locate(tensor, position),
                     get(tensor, position));
  };

  stage.forEachItem({}, [&] {
    Index row = stage.getIndex()[0];
    for (auto [constant, reused] : llvm::zip(program.sums, program.reused)) {
      ReduceOp sum = constant;
      SmallVector<Value> fresh = llvm::filter_to_vector(
          reused, [&](Value tensor) { return arrays.contains(tensor); });
      Value total = get(sum.getInits().front(), row);
      for (Value part : sumAlongRow(stage, columns, sum.getBody(), [&] {
             Index position = moveToColumn();
             for (Value tensor : fresh)
               elements.storeRaw(arrays[tensor], stage.getIndex()[1],
                                 get(tensor, position));
             return get(sum.getInputs().front(), position);
           }))
        total = emitBody(b, sum.getBody(),
                         {total, foldLanes(b, sum.getBody(), part)})[0];
      elements.pinned[sum.getResult(0)] = total;
      kept.append(fresh);
    }
    storeAll(program.narrowOutputs, row);
    if (!program.wideOutputs.empty())
      stage.iterate(columns, kLanes,
                    [&] { storeAll(program.wideOutputs, moveToColumn()); });
  });
}

} // namespace mlir::prof::codegen
