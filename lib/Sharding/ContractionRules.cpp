// The rules of matmuls, convolutions and attention.

#include "Rules.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::prof::rules {

/// A ragged one's rows belong to groups by data, so neither rows nor groups can
/// be split.
static void addDot(ShardingRuleBuilder &b) {
  bool isRagged = b.op->getName().stripDialect() == "ragged_dot";
  std::string text =
      getAttributeText(b.op, isRagged ? "ragged_dot_dimension_numbers"
                                      : "dot_dimension_numbers");
  auto get = [&](const Twine &name) {
    return hlo::readField(text, (name + "_dimensions").str()).value_or(Shape());
  };
  std::array batch{get("lhs_batching"), get("rhs_batching")},
      summed{get("lhs_contracting"), get("rhs_contracting")};
  if (b.op->getName().stripDialect() == "dot")
    summed = {Shape{b.getRank(0) - 1}, Shape{0}};
  Shape ragged = get("lhs_ragged"), grouped = get("rhs_group");
  if (isRagged &&
      (ragged.size() != 1 || !batch[0].empty() || b.getRank(2) != 1))
    return;
  // A sum over each group's rows has the groups first.
  Dim next{b.getResult(), isRagged && llvm::is_contained(summed[0], ragged[0])};
  for (auto [lhs, rhs] : llvm::zip(batch[0], batch[1])) {
    b.add(Parallel, {next, {0, lhs}, {1, rhs}});
    ++next.dim;
  }
  summed[1].append(grouped);
  for (size_t side : {0, 1})
    for (int64_t dim : getOtherDims(summed[side], b.getRank(side)))
      if (!llvm::is_contained(batch[side], dim)) {
        b.add(side == 0 && llvm::is_contained(ragged, dim) ? Replicated
                                                           : Parallel,
              {next, {side, dim}});
        ++next.dim;
      }
  for (auto [lhs, rhs] : llvm::zip(summed[0], summed[1]))
    b.add(llvm::is_contained(ragged, lhs) ? Replicated : Reduction,
          {{0, lhs}, {1, rhs}});
}

static void addConvolution(ShardingRuleBuilder &b) {
  std::optional<hlo::ConvolutionDims> dims = hlo::ConvolutionDims::read(b.op);
  int64_t featureGroups = getInteger(b, "feature_group_count", 1),
          batchGroups = getInteger(b, "batch_group_count", 1);
  if (!dims || dims->input.size() < 2 || dims->filter.size() < 2 ||
      dims->result.size() != dims->input.size() ||
      std::min(featureGroups, batchGroups) < 1)
    return b.fail();
  Dim batch{0, dims->input[0]}, features{0, dims->input[1]},
      filterOutputs{1, dims->filter[0]}, filterInputs{1, dims->filter[1]},
      resultBatch{2, dims->result[0]}, resultFeatures{2, dims->result[1]};
  int64_t groups = std::max(featureGroups, batchGroups);
  if (groups > 1)
    b.add(Parallel,
          {featureGroups > 1 ? features : batch, filterOutputs, resultFeatures},
          groups);
  b.add(Parallel, {resultBatch, batch});
  b.add(Parallel, {resultFeatures, filterOutputs},
        b.getSize(resultFeatures) / groups);
  b.add(Reduction, {filterInputs, features});
  for (auto [input, result] :
       llvm::drop_begin(llvm::zip(dims->input, dims->result), 2))
    b.add(Permutation, {{2, result}, {0, input}});
}

/// Attention splits by example, and by the heads of its keys with the queries'
/// heads that share each.
static void addCudnnAttention(ShardingRuleBuilder &b) {
  std::optional<hlo::CudnnAttention> call = hlo::CudnnAttention::read(b.op);
  if (!call ||
      call->getConfig().getBoolean("is_paged_attention").value_or(false))
    return b.fail();
  size_t count = b.getResult(b.op->getNumResults());
  size_t bias = !call->hasBias ? count : call->isBackward ? 5 : 3;
  int64_t headDim = call->hasPositionsFirst ? 2 : 1,
          examples = b.getSize({0, 0}), heads = b.getSize({0, headDim}),
          keyHeads = b.getSize({1, headDim});
  SmallVector<Dim> batchDims, headDims;
  bool splitsBatch = true, splitsHeads = keyHeads > 0;
  for (size_t tensor = 0; tensor < count; ++tensor) {
    // Results are declared with the heads first, as the statistics and the bias
    // are.
    bool isResult = tensor >= b.getResult();
    Dim own{tensor,
            isResult || tensor == bias || b.getRank(tensor) < 4 ? 1 : headDim};
    // The gradient of a broadcast bias would be a sum over devices.
    bool mustSplit = isResult && b.getRank(tensor) > 1;
    if (b.getRank(tensor) > isResult && b.getSize({tensor, 0}) == examples)
      batchDims.push_back({tensor, 0});
    else
      splitsBatch &= !mustSplit;
    if (b.getRank(tensor) > 2 &&
        llvm::is_contained({heads, keyHeads}, b.getSize(own)))
      headDims.push_back(own);
    else
      splitsHeads &= !mustSplit;
  }
  if (splitsBatch)
    b.add(Parallel, batchDims);
  if (!splitsHeads)
    return;
  b.add(Parallel, headDims, keyHeads);
  llvm::erase_if(headDims, [&](Dim dim) { return b.getSize(dim) == keyHeads; });
  b.add(Replicated, headDims, heads / keyHeads);
}

/// A loop splits freely if the tensors that it indexes have it as a dimension.
void addLinalgLoops(ShardingRuleBuilder &b) {
  auto op = cast<linalg::LinalgOp>(b.op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (OpResult result : op->getResults())
    maps.push_back(op.getIndexingMapMatchingResult(result));
  for (auto [loop, type] : llvm::enumerate(op.getIteratorTypesArray())) {
    SmallVector<Dim> dims;
    FactorKind kind =
        type == utils::IteratorType::reduction ? Reduction : Parallel;
    for (auto [tensor, map] : llvm::enumerate(maps))
      for (auto [dim, index] : llvm::enumerate(map.getResults()))
        if (index.isFunctionOfDim(loop) && isa<AffineDimExpr>(index))
          dims.push_back({tensor, static_cast<int64_t>(dim)});
        else if (index.isFunctionOfDim(loop))
          kind = Permutation;
    b.add(kind, dims);
  }
}

void addContractionRules(RuleTable &table) {
  table.add("dot dot_general ragged_dot", addDot);
  table.add("convolution", addConvolution);
  table.add("custom_call", addCudnnAttention);
  table.add("tosa.matmul", [](ShardingRuleBuilder &b) {
    b.add(Parallel, {{0, 0}, {1, 0}, {b.getResult(), 0}});
    b.add(Parallel, {{0, 1}, {b.getResult(), 1}});
    b.add(Parallel, {{1, 2}, {b.getResult(), 2}});
    b.add(Reduction, {{0, 2}, {1, 1}});
  });
}

} // namespace mlir::prof::rules
