// Each op is visited once, in program order, and gets each pattern once. The
// greedy driver would go on to a fixed point in an order of its own, and the
// kernels that result are what stored times are keyed by.

#include "SimplifyPatterns.h"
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
  std::optional<LinearForm> form =
      getFlatForm(view.getMap(), getShape(view.getInput()));
  return form && getRunLength(getShape(view), form->coefficients) ==
                     getNumElements(view);
}

static bool isLinear(AffineMap map) {
  return llvm::all_of(map.getResults(), [&](AffineExpr expr) {
    return getLinearForm(expr, map.getNumDims()).has_value();
  });
}

namespace {

struct ComposeViews : SimplifyPattern<ViewOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ViewOp view,
                                PatternRewriter &rewriter) const override {
    auto inner = state.getAbsorbable<ViewOp>(view.getInput(), view);
    // Division is not composed, as it could blur the bounds that verify it.
    if (!inner || !isLinear(inner.getMap()) || !isLinear(view.getMap()))
      return failure();
    rewriter.modifyOpInPlace(view, [&] {
      view.setMap(simplifyAffineMap(inner.getMap().compose(view.getMap())));
      view.getInputMutable().assign(inner.getInput());
    });
    state.merged.add(inner, view);
    return success();
  }
};

struct ViewToReshape : SimplifyPattern<ViewOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ViewOp view,
                                PatternRewriter &rewriter) const override {
    if (!isReshape(view))
      return failure();
    TensorBuilder b(view.getLoc(), view);
    rewriter.replaceOp(view, b.reshape(view.getInput(), getShape(view)));
    return success();
  }
};

/// Autodiff leaves many sums over dimensions of size 1.
struct ReduceToReshape : SimplifyPattern<ReduceOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ReduceOp op,
                                PatternRewriter &rewriter) const override {
    Value input = op.getInputs().front(), result = op.getResult(0);
    if (state.mode != FusionMode::Default ||
        getNumElements(input) != getNumElements(result))
      return failure();
    Attribute identity = getCombinerIdentity(op.getBody());
    if (!identity || identity != getSplatValue(op.getInits().front()))
      return failure();
    TensorBuilder b(op.getLoc(), op);
    rewriter.replaceOp(op, b.reshape(input, getShape(result)));
    return success();
  }
};

} // namespace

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
/// An op with its hash, which is slow to compute and quick to compare.
using HashedOp = std::pair<Operation *, unsigned>;

struct EqualOps : DenseMapInfo<HashedOp> {
  static unsigned getHashValue(const HashedOp &op) { return op.second; }
  static bool isEqual(const HashedOp &lhs, const HashedOp &rhs) {
    for (const HashedOp &special : {getEmptyKey(), getTombstoneKey()})
      if (lhs == special || rhs == special)
        return lhs == rhs;
    return lhs.second == rhs.second &&
           OperationEquivalence::isEquivalentTo(
               lhs.first, rhs.first, OperationEquivalence::IgnoreLocations);
  }
};
} // namespace

static bool mayMergeWithEqual(Operation *op) {
  // Elided weights look alike but are not.
  if (auto constant = dyn_cast<ConstantOp>(op))
    return isa<DenseElementsAttr>(constant.getValue());
  return isLoopOp(op) || isa<ReshapeOp, ContractOp, ConvOp>(op);
}

namespace {

class Simplifier : RewriterBase::Listener {
public:
  Simplifier(MLIRContext *context, FusionMode mode)
      : state{mode}, patterns(context), rewriter(context) {
    patterns.add<ComposeViews>(context, state);
    populateLibraryFoldPatterns(patterns, state);
    patterns.add<ViewToReshape, ReduceToReshape>(context, state);
    rewriter.setListener(this);
  }

  void run(Block &block);

  SimplifyState state;

private:
  using Listener::notifyOperationReplaced;
  void notifyOperationReplaced(Operation *op, ValueRange values) override;
  void rewrite(Operation *op);

  RewritePatternSet patterns;
  PatternRewriter rewriter;
  /// Whether the op that is being visited is gone.
  bool isReplaced = false;
};

} // namespace

void Simplifier::notifyOperationReplaced(Operation *op, ValueRange values) {
  isReplaced = true;
  Operation *kept = values[0].getDefiningOp();
  if (kept && !isa<ReshapeOp, ConstantOp>(op) &&
      (kept->getName() == op->getName() || isa<ContractOp, ConvOp>(kept)))
    state.merged.add(op, kept);
}

void Simplifier::rewrite(Operation *op) {
  isReplaced = false;
  if (isLoopOp(op) || isa<ContractOp, ConvOp>(op)) {
    TensorBuilder b(op->getLoc(), op);
    if (Replacement values = removeEmptyTensors(op, b); !values.empty())
      return rewriter.replaceOp(op, values);
  }
  // A folder that leaves no results has changed the op in place.
  if (SmallVector<OpFoldResult, 1> folded;
      isa<ReshapeOp>(op) && succeeded(op->fold(folded)) && !folded.empty())
    return rewriter.replaceOp(op, cast<Value>(folded[0]));
  OperationName name = op->getName();
  for (const auto &pattern : patterns.getNativePatterns())
    if (!isReplaced && pattern->getRootKind() == name) {
      rewriter.setInsertionPoint(op);
      (void)pattern->matchAndRewrite(op, rewriter);
    }
}

void Simplifier::run(Block &block) {
  DenseSet<HashedOp, EqualOps> seen;
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    if (auto loop = dyn_cast<WhileOp>(op))
      bypassUnchangedValues(loop);
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        run(region.front());

    rewrite(&op);
    if (isReplaced || state.mode != FusionMode::Default ||
        !mayMergeWithEqual(&op))
      continue;
    unsigned hash = OperationEquivalence::computeHash(
        &op, OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
    if (auto [first, isNew] = seen.insert({&op, hash}); !isNew)
      rewriter.replaceOp(&op, first->first->getResults());
  }
}

void simplify(Block &body, FusionMode mode, function_ref<bool()> refine) {
  Simplifier simplifier(body.getParentOp()->getContext(), mode);
  simplifier.state.merged = MergedSites(body);
  simplifier.run(body);
  if (refine && refine())
    simplifier.run(body);
  eliminateDeadCode(body);
  simplifier.state.merged.write(body);
}

} // namespace mlir::prof
