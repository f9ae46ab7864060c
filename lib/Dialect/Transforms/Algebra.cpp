// The rules of XLA's algebraic simplifier that change which kernels there are.

#include "Merging.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/TensorBuilder.h"

namespace mlir::prof {

/// The operand as a tensor of the result's type.
static Value spreadOverResult(ContractOp op, unsigned side, TensorBuilder &b) {
  Value operand = op->getOperand(side);
  ArrayRef<int64_t> kept = op.getResultLabels();
  SmallVector<AffineExpr> index;
  for (int64_t label : side ? op.getRhsLabels() : op.getLhsLabels()) {
    const int64_t *found = llvm::find(kept, label);
    index.push_back(found == kept.end()
                        ? b.getAffineConstantExpr(0)
                        : b.getAffineDimExpr(found - kept.begin()));
  }
  return b.convert(b.view(operand, getShape(op), index), getElementType(op));
}

static bool isOuterProduct(ContractOp op) {
  for (auto [label, size] : llvm::zip(op.getLhsLabels(), getShape(op.getLhs())))
    if (size != 1 && !llvm::is_contained(op.getResultLabels(), label))
      return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return isa<FloatType>(getElementType(operand)) &&
           getElementBytes(getElementType(operand)) <=
               getElementBytes(getElementType(op));
  });
}

void expandOuterProducts(Block &body,
                         function_ref<bool(Operation *)> mayRewrite) {
  body.walk([&](ContractOp op) {
    // One that has to be stored gains nothing from fusion.
    if (!isOuterProduct(op) || !llvm::all_of(getReaders(op), isLoopOp) ||
        !mayRewrite(op))
      return;
    TensorBuilder b(op.getLoc(), op);
    Value lhs = spreadOverResult(op, 0, b), rhs = spreadOverResult(op, 1, b);
    op.replaceAllUsesWith(b.multiply(lhs, rhs));
    op.erase();
  });
}

/// The operand that the map multiplies by one, or null.
static Value findFactor(MapOp map) {
  Block &body = map.getBody().front();
  Operation *product = body.back().getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product) ||
      !llvm::all_of(product->getOperands(), llvm::IsaPred<BlockArgument>))
    return {};
  auto getInput = [&](unsigned side) {
    return map->getOperand(
        cast<BlockArgument>(product->getOperand(side)).getArgNumber());
  };
  for (unsigned side : {0, 1})
    if (Attribute other = getSplatValue(getInput(1 - side));
        other &&
        (matchPattern(other, m_OneFloat()) || matchPattern(other, m_One())))
      return getInput(side);
  return {};
}

void dropIdentityKernels(Block &body,
                         function_ref<bool(Operation *)> mayRewrite) {
  std::optional<MergedSites> merged;
  body.walk([&](FusionOp fusion) {
    auto map =
        fusion.getBody().front().back().getOperand(0).getDefiningOp<MapOp>();
    Value factor = map ? findFactor(map) : Value();
    if (!isa_and_present<BlockArgument>(factor) || fusion.getNumResults() != 1)
      return;
    // A result of the program or of a loop needs memory of its own.
    SmallVector<Operation *> readers = getReaders(fusion.getResult(0));
    if (readers.empty() ||
        !llvm::all_of(readers, llvm::IsaPred<FusionOp, ContractOp, ConvOp>) ||
        !mayRewrite(fusion))
      return;
    if (!merged)
      merged.emplace(body);
    for (Operation &part : fusion.getBody().front())
      merged->add(&part, readers.front());
    fusion.getResult(0).replaceAllUsesWith(getOuterValue(factor));
    fusion.erase();
  });
  if (merged)
    merged->write(body);
}

} // namespace mlir::prof
