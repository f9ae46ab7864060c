#include "prof/Analysis/SyntheticInputs.h"

#include "prof/Dialect/IR/ProfOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

using worker::Fill;

static constexpr int64_t kLargestKey = INT32_MAX;

SyntheticInputs::SyntheticInputs(Operation *scope)
    : isWholeProgram(!isKernel(scope)) {
  visit(scope);
}

void SyntheticInputs::add(Value value, Use use) {
  // A scalar among a sort's sources is more likely a size or a count than a
  // key.
  if (use.indexLimit == kLargestKey && isSupportedTensor(value.getType()) &&
      getNumElements(value) == 1)
    use.indexLimit.reset();
  if (!use.indexLimit && !use.wantsPositive)
    return;
  Use &known = uses[value];
  known.wantsPositive |= use.wantsPositive;
  if (use.indexLimit)
    known.indexLimit =
        std::min(*use.indexLimit, known.indexLimit.value_or(INT64_MAX));
}

/// Passes what is known of the op's results back to its operands.
void SyntheticInputs::visit(Operation *op) {
  if (!isLoopOp(op) && !isa<LoopNestOp>(op))
    for (Region &region : op->getRegions()) {
      Block &block = region.front();
      if (block.back().getNumOperands() == op->getNumResults())
        for (auto [yielded, result] :
             llvm::zip(block.back().getOperands(), op->getResults()))
          add(yielded, uses.lookup(result));
      for (Operation &inner : llvm::reverse(block))
        visit(&inner);
      for (auto [operand, argument] :
           llvm::zip(op->getOperands(), block.getArguments()))
        add(operand, uses.lookup(argument));
    }

  auto limitStarts = [&](auto indexing) {
    if (indexing.getStarts().empty())
      return;
    Shape limits = getStartLimits(
        getShape(indexing.getInput()), indexing.getMap(),
        getShape(indexing.getStarts()[0]), indexing.getStartDims());
    for (auto [start, limit] : llvm::zip(indexing.getStarts(), limits))
      if (limit > 0)
        add(start, {limit});
  };
  if (auto gather = dyn_cast<GatherOp>(op)) {
    limitStarts(gather);
    add(gather.getInput(), uses.lookup(gather));
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    limitStarts(scatter);
  } else if (auto attention = dyn_cast<AttentionOp>(op)) {
    for (AttentionRole role :
         {AttentionRole::KeyPages, AttentionRole::ValuePages})
      if (Value pages = attention.getTensor(role))
        add(pages, {getShape(attention.getTensor(AttentionRole::K))[0] - 1});
  } else if (isa<SortOp>(op)) {
    // Equal keys are sorted already.
    for (Value operand : op->getOperands())
      if (getElementType(operand).isInteger() &&
          !getElementType(operand).isInteger(1)) {
        add(operand, {kLargestKey});
        hasIntegerKeys = true;
      }
  } else if (isa<MapOp, ViewOp, ReshapeOp, BarrierOp, ShardOp, ConcatOp, PadOp>(
                 op)) {
    Use use = uses.lookup(op->getResult(0));
    if (isa<MapOp>(op) && !isWholeProgram)
      use.wantsPositive |= llvm::any_of(
          op->getRegion(0).front(),
          llvm::IsaPred<math::SqrtOp, math::RsqrtOp, math::LogOp, math::Log1pOp,
                        math::Log2Op, math::PowFOp>);
    for (Value operand : op->getOperands())
      add(operand, use);
  }
}

Fill SyntheticInputs::getFill(Value tensor) const {
  Fill fill;
  if (!isSupportedTensor(tensor.getType()))
    return fill;
  Type element = getElementType(tensor);
  Use use = uses.lookup(tensor);
  fill.elementBytes = static_cast<int>(getElementBytes(element));
  auto real = dyn_cast<FloatType>(element);
  if (!real) {
    unsigned width = element.getIntOrFloatBitWidth();
    fill.kind =
        use.indexLimit && width > 1 ? Fill::Kind::Index : Fill::Kind::Ones;
    fill.limit = std::min(use.indexLimit.value_or(0), llvm::maxIntN(width));
    return fill;
  }
  fill.kind = use.wantsPositive ? Fill::Kind::Positive : Fill::Kind::Gaussian;
  fill.mantissaBits = static_cast<int>(real.getFPMantissaWidth()) - 1;
  fill.exponentBias =
      1 - APFloat::semanticsMinExponent(real.getFloatSemantics());
  // Through many layers, values stay finite only if weights are small. Vectors
  // may be variances.
  if (isWholeProgram && getRank(tensor) < 2)
    fill.kind = Fill::Kind::Positive;
  else if (isWholeProgram && real.getWidth() > 8)
    fill.scale = 0.02;
  return fill;
}

std::string describeFill(const Fill &fill) {
  if (fill.kind == Fill::Kind::Index)
    return llvm::formatv("indices from 0 to {0}", fill.limit);
  if (fill.kind == Fill::Kind::Ones)
    return "ones";
  return fill.kind == Fill::Kind::Positive ? "positive Gaussian" : "Gaussian";
}

} // namespace mlir::prof
