#include "KernelBuilder.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::prof::codegen {

static bool isSlowFusion(FusionOp fusion) {
  LoopShape loops;
  countOperations(fusion, loops);
  return loops.slowOperations >= getNumElements(fusion.getResult(0));
}

void KernelBuilder::addNorm(NormOp op) {
  RowProgram program{.rows = static_cast<int64_t>(op.getRows()),
                     .length = static_cast<int64_t>(op.getLength()),
                     .elementBytes = 8};
  auto isWide = [&](Value tensor) {
    return getNumElements(tensor) == program.rows * program.length;
  };
  SmallVector<FusionOp> rowParts, columnParts;
  for (FusionOp fusion : op.getBody().getOps<FusionOp>())
    (getRowRole(fusion, program.rows, program.length,
                [](Value) { return false; }) == RowRole::ColumnSum
         ? columnParts
         : rowParts)
        .push_back(fusion);
  // The sums of columns follow as stages of their own, and read from memory.
  for (FusionOp fusion : columnParts)
    getSlots(fusion.getInputs());

  IRMapping mapping;
  Part &part = addCompoundPart(mapping);
  for (auto [argument, buffer] : llvm::zip(
           part.body.getArguments(), getSlots(op.getBody().getArguments())))
    buffers.positions[argument] = buffer;
  DenseSet<Value> slow;
  for (FusionOp fusion : rowParts) {
    SmallVector<Value> operands = lookUp(mapping, fusion.getInputs()),
                       results = expand(fusion, operands);
    mapping.map(fusion.getResults(), results);
    if (auto sum = results[0].getDefiningOp<ReduceOp>()) {
      program.sums.push_back(sum);
      SmallVector<Value, 1> &reused = program.reused.emplace_back();
      for (Value operand : operands)
        if (slow.erase(skipReshapes(operand)))
          reused.push_back(skipReshapes(operand));
    }
    for (auto [result, own] : llvm::zip(fusion.getResults(), results)) {
      if (slots.contains(result))
        (isWide(own) ? program.wideOutputs : program.narrowOutputs)
            .emplace_back(own, slots[result]);
      if (isWide(own) && isSlowFusion(fusion))
        slow.insert(own);
    }
  }
  for (Value tensor : llvm::concat<Value>(op.getInputs(), op.getResults()))
    if (isWide(tensor))
      program.elementBytes = std::min(program.elementBytes,
                                      getElementBytes(getElementType(tensor)));
  program.wideInputs = llvm::count_if(op.getInputs(), isWide);
  writer->addNorm(program);
  for (FusionOp fusion : columnParts)
    addWhole(fusion);
}

} // namespace mlir::prof::codegen
