#include "prof/Dialect/IR/ConstantEvaluator.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// Runs a scalar body through its ops' folders.
static Attribute evaluateBody(Block &body, ArrayRef<Attribute> arguments) {
  llvm::SmallDenseMap<Value, Attribute> values;
  for (auto [argument, value] : llvm::zip(body.getArguments(), arguments))
    values[argument] = value;
  for (Operation &op : body.without_terminator()) {
    SmallVector<OpFoldResult> results;
    // A fold may only rewire the op, and succeed the next time.
    for (int attempt = 0; attempt < 3 && results.empty(); ++attempt) {
      SmallVector<Attribute> operands;
      for (Value operand : op.getOperands())
        operands.push_back(values.lookup(operand));
      if (failed(op.fold(operands, results)))
        break;
    }
    for (auto [result, folded] : llvm::zip(op.getResults(), results)) {
      Attribute value = isa<Value>(folded) ? values.lookup(cast<Value>(folded))
                                           : cast<Attribute>(folded);
      if (isa_and_present<IntegerAttr, FloatAttr>(value))
        values[result] = value;
    }
  }
  return values.lookup(body.back().getOperand(0));
}

Attribute ConstantEvaluator::compute(Value tensor, int64_t position) {
  Operation *op = tensor.getDefiningOp();
  if (auto choice = dyn_cast<CaseOp>(op)) {
    auto index =
        dyn_cast_if_present<IntegerAttr>(getElement(choice.getIndex()));
    if (!index)
      return {};
    Region &branch = op->getRegion(
        index.getValue().getLimitedValue(op->getNumRegions() - 1));
    return getElement(branch.front().back().getOperand(
                          cast<OpResult>(tensor).getResultNumber()),
                      position);
  }
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
    return dense && !op->hasAttr(kVariesAttr)
               ? dense.getValues<Attribute>()[position]
               : Attribute();
  }
  if (isa<ReshapeOp, BarrierOp>(op))
    return getElement(op->getOperand(0), position);
  if (auto map = dyn_cast<MapOp>(op)) {
    SmallVector<Attribute> arguments;
    for (Value input : map.getInputs())
      if (!arguments.emplace_back(getElement(input, position)))
        return {};
    return evaluateBody(map.getBody().front(), arguments);
  }
  if (!isa<IotaOp, ViewOp, ConcatOp>(op))
    return {};

  Shape index = delinearize(position, getStrides(getShape(op->getResult(0))));
  auto read = [&](Value input, ArrayRef<int64_t> at) {
    return getElement(input, linearize(at, getStrides(getShape(input))));
  };
  if (auto iota = dyn_cast<IotaOp>(op))
    return Builder(op).getI64IntegerAttr(index[iota.getDimension()]);
  if (auto view = dyn_cast<ViewOp>(op))
    return read(view.getInput(), view.getMap().compose(index));
  uint64_t dim = cast<ConcatOp>(op).getDimension();
  for (Value input : op->getOperands()) {
    if (index[dim] < getShape(input)[dim])
      return read(input, index);
    index[dim] -= getShape(input)[dim];
  }
  return {};
}

Attribute ConstantEvaluator::getElement(Value tensor, int64_t position) {
  if (auto found = known.find({tensor, position}); found != known.end())
    return found->second;
  constexpr unsigned kMaxDepth = 256;
  Operation *op = tensor.getDefiningOp();
  if (!op || depth >= kMaxDepth || !isSupportedTensor(tensor.getType()) ||
      position >= getNumElements(tensor))
    return {};
  ++depth;
  Attribute element = compute(tensor, position);
  --depth;
  return known[{tensor, position}] = element;
}

std::optional<Shape> ConstantEvaluator::getIntegers(Value tensor) {
  constexpr int64_t kMaxCount = 1024;
  if (!isSupportedTensor(tensor.getType()) ||
      getNumElements(tensor) > kMaxCount)
    return std::nullopt;
  Shape values;
  for (int64_t i = 0; i < getNumElements(tensor); ++i) {
    auto element = dyn_cast_if_present<IntegerAttr>(getElement(tensor, i));
    if (!element)
      return std::nullopt;
    values.push_back(element.getValue().getSExtValue());
  }
  return values;
}

Attribute getSplatValue(Value tensor) {
  while (isa_and_present<ViewOp, ReshapeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto constant = tensor.getDefiningOp<ConstantOp>();
  auto splat = constant && !constant->hasAttr(kVariesAttr)
                   ? dyn_cast<SplatElementsAttr>(constant.getValue())
                   : SplatElementsAttr();
  return splat ? splat.getSplatValue<Attribute>() : Attribute();
}

bool isZeroSplat(Value tensor) {
  Attribute value = getSplatValue(tensor);
  return value && (matchPattern(value, m_Zero()) ||
                   matchPattern(value, m_AnyZeroFloat()));
}

} // namespace mlir::prof
