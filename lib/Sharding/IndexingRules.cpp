// The rules of ops that read or write where their indices say.

#include "Rules.h"

namespace mlir::prof::rules {

static void addDynamicSlice(ShardingRuleBuilder &b) {
  size_t part =
      b.op->getName().stripDialect() == "dynamic_slice" ? b.getResult() : 1;
  b.addAligned([&](int64_t dim) {
    return b.getSize({0, dim}) == b.getSize({part, dim}) ? Parallel
                                                         : Replicated;
  });
}

/// Whether a scatter's updates may be combined in any order and on any device.
static bool combinesFreely(Operation *op) {
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return false;
  Block &body = op->getRegion(0).front();
  return body.getOperations().size() == 2 &&
         llvm::is_contained(
             {"add", "maximum", "minimum", "multiply", "and", "or"},
             body.front().getName().stripDialect());
}

/// A gather reads windows of a table, and a scatter writes them. A device that
/// has a part of an indexed dimension handles only the indices that fall in it.
static void addIndexed(ShardingRuleBuilder &b, bool scatters) {
  std::optional<hlo::Addressing> a = hlo::Addressing::read(b.op);
  if (!a || b.op->getNumOperands() != 2U + scatters ||
      !llvm::all_of(b.op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    return b.fail();
  constexpr size_t kIndices = 1, kWindows = 2;
  auto add = [&](FactorKind kind, SmallVector<Dim> dims, int64_t tableDim) {
    dims.push_back({0, tableDim});
    if (scatters)
      dims.push_back({b.getResult(), tableDim});
    b.add(kind, dims);
  };
  for (auto [indexDim, dim] :
       llvm::zip(a->getListDims(b.op->getOperand(kIndices)),
                 getOtherDims(a->windowDims, b.getRank(kWindows)))) {
    SmallVector<Dim> dims{{kWindows, dim}, {kIndices, indexDim}};
    if (size_t batch =
            llvm::find(a->indexBatchDims, indexDim) - a->indexBatchDims.begin();
        batch < std::min(a->batchDims.size(), a->indexBatchDims.size()))
      add(Parallel, dims, a->batchDims[batch]);
    else if (scatters)
      b.add(combinesFreely(b.op) ? Reduction : Replicated, dims);
    else
      b.add(Parallel, dims);
  }
  for (auto [tableDim, dim] :
       llvm::zip(a->getSpannedDims(b.op->getOperand(0)), a->windowDims))
    if (b.getSize({0, tableDim}) == b.getSize({kWindows, dim}) &&
        !llvm::is_contained(a->startDims, tableDim))
      add(Parallel, {{kWindows, dim}}, tableDim);
  for (int64_t dim : a->collapsedDims)
    if (llvm::is_contained(a->startDims, dim))
      add(scatters ? Parallel : Reduction, {}, dim);
}

void addIndexingRules(RuleTable &table) {
  table.add("dynamic_slice dynamic_update_slice", addDynamicSlice);
  table.add("gather",
            [](ShardingRuleBuilder &b) { addIndexed(b, /*scatters=*/false); });
  table.add("scatter",
            [](ShardingRuleBuilder &b) { addIndexed(b, /*scatters=*/true); });
}

} // namespace mlir::prof::rules
