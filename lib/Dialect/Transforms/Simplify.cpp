#include "Simplifier.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/TensorBuilder.h"

namespace mlir::prof {

using Replacement = SmallVector<Value, 1>;

static bool isEmpty(Value tensor) { return getNumElements(tensor) == 0; }

/// Kernels never see a tensor with no elements.
static Replacement removeEmptyTensors(Operation *op, TensorBuilder &b) {
  if (llvm::all_of(op->getResults(), isEmpty))
    return llvm::map_to_vector<1>(
        op->getResultTypes(),
        [&](Type type) -> Value { return UndefinedOp::create(b, type); });
  if (llvm::none_of(op->getOperands(), isEmpty))
    return {};
  Value result = op->getResult(0);
  if (isa<ContractOp, ConvOp>(op))
    return {b.splat(getShape(result), getElementType(result), 0)};
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getInits();
  if (auto pad = dyn_cast<PadOp>(op))
    return {b.broadcast(pad.getPadding(), getShape(result))};
  if (auto concat = dyn_cast<ConcatOp>(op))
    return {b.concat(
        llvm::filter_to_vector(concat.getInputs(), std::not_fn(isEmpty)),
        static_cast<int64_t>(concat.getDimension()))};
  return {cast<ScatterOp>(op).getInput()};
}

/// Whether the view leaves every element where it is in memory.
static bool isReshape(ViewOp view) {
  if (getNumElements(view) != getNumElements(view.getInput()))
    return false;
  ArrayRef<int64_t> shape = getShape(view);
  Shape steps(shape.size(), 0);
  for (auto [expr, stride] : llvm::zip(view.getMap().getResults(),
                                       getStrides(getShape(view.getInput())))) {
    std::optional<LinearForm> form = getLinearForm(expr, shape.size());
    if (!form)
      return false;
    for (auto [step, coefficient] : llvm::zip(steps, form->coefficients))
      step += coefficient * stride;
  }
  for (auto [size, step, stride] : llvm::zip(shape, steps, getStrides(shape)))
    if (size != 1 && step != stride)
      return false;
  return true;
}

static Replacement simplifyView(ViewOp view, Simplifier &simplifier,
                                TensorBuilder &b) {
  if (auto inner = simplifier.getAbsorbable<ViewOp>(view.getInput(), view)) {
    // Division is not composed, as it could blur the bounds that verify it.
    auto isLinear = [](AffineMap map) {
      return llvm::all_of(map.getResults(), [&](AffineExpr expr) {
        return getLinearForm(expr, map.getNumDims()).has_value();
      });
    };
    if (isLinear(inner.getMap()) && isLinear(view.getMap())) {
      view.setMap(simplifyAffineMap(inner.getMap().compose(view.getMap())));
      view.getInputMutable().assign(inner.getInput());
      simplifier.recordMerge(inner, view);
    }
  }
  if (Value folded = simplifier.foldIntoProducer(view))
    return {folded};
  if (isReshape(view))
    return {b.reshape(view.getInput(), getShape(view))};
  return {};
}

/// Values to use in place of the op's results; none if it stays.
static Replacement simplifyOp(Operation *op, Simplifier &simplifier) {
  TensorBuilder b(op->getLoc(), op);
  if (isLoopOp(op) || isa<ContractOp, ConvOp>(op))
    if (Replacement values = removeEmptyTensors(op, b); !values.empty())
      return values;

  if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    if (auto inner = reshape.getInput().getDefiningOp<ReshapeOp>())
      reshape.getInputMutable().assign(inner.getInput());
    if (reshape.getInput().getType() == reshape.getType())
      return {reshape.getInput()};
  } else if (auto view = dyn_cast<ViewOp>(op)) {
    return simplifyView(view, simplifier, b);
  } else if (auto contract = dyn_cast<ContractOp>(op)) {
    simplifier.foldOperands(contract);
  } else if (auto conv = dyn_cast<ConvOp>(op)) {
    simplifier.foldOperands(conv);
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    // Autodiff leaves many sums over dimensions of size 1.
    Value input = reduce.getInputs().front(), result = reduce.getResult(0);
    if (simplifier.mode == FusionMode::Default &&
        getNumElements(input) == getNumElements(result))
      if (Attribute identity = getCombinerIdentity(reduce.getBody());
          identity && identity == getSplatValue(reduce.getInits().front()))
        return {b.reshape(input, getShape(result))};
  }
  return {};
}

/// Makes the loop read values that it never changes from outside.
static void bypassUnchangedValues(WhileOp loop) {
  Block &body = loop.getBody().front();
  for (auto [position, init] : llvm::enumerate(loop.getInits())) {
    Value next = body.back().getOperand(position);
    if (getStorage(next) != body.getArgument(position))
      continue;
    loop.getResult(position).replaceAllUsesWith(init);
    for (Region *region : loop.getRegions())
      region->getArgument(position).replaceAllUsesWith(init);
  }
}

namespace {
struct EqualOps : DenseMapInfo<Operation *> {
  static unsigned getHashValue(const Operation *op) {
    return OperationEquivalence::computeHash(
        const_cast<Operation *>(op), OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(const Operation *lhs, const Operation *rhs) {
    for (const Operation *special : {getEmptyKey(), getTombstoneKey()})
      if (lhs == special || rhs == special)
        return lhs == rhs;
    return OperationEquivalence::isEquivalentTo(
        const_cast<Operation *>(lhs), const_cast<Operation *>(rhs),
        OperationEquivalence::IgnoreLocations);
  }
};
} // namespace

static bool mayMergeWithEqual(Operation *op) {
  // Elided weights look alike but are not.
  if (auto constant = dyn_cast<ConstantOp>(op))
    return isa<DenseElementsAttr>(constant.getValue());
  return isLoopOp(op) || isa<ReshapeOp, ContractOp, ConvOp>(op);
}

static void simplifyBlock(Block &block, Simplifier &simplifier) {
  DenseSet<Operation *, EqualOps> seen;
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    if (auto loop = dyn_cast<WhileOp>(op))
      bypassUnchangedValues(loop);
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        simplifyBlock(region.front(), simplifier);

    Replacement values = simplifyOp(&op, simplifier);
    if (values.empty() && simplifier.mode == FusionMode::Default &&
        mayMergeWithEqual(&op))
      if (auto [first, isNew] = seen.insert(&op); !isNew)
        values = (*first)->getResults();
    if (values.empty())
      continue;
    if (Operation *kept = values[0].getDefiningOp();
        kept && !isa<ReshapeOp, ConstantOp>(op) &&
        (kept->getName() == op.getName() || isa<ContractOp, ConvOp>(kept)))
      simplifier.recordMerge(&op, kept);
    op.replaceAllUsesWith(values);
    op.erase();
  }
}

void simplify(Block &body, FusionMode mode, MergedSites &merged) {
  Simplifier simplifier{mode, merged};
  simplifyBlock(body, simplifier);
}

} // namespace mlir::prof
