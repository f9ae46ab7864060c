// Folds transposes, reversals and padding into matmuls and convolutions,
// whose libraries do that work for nothing.

#include "SimplifyPatterns.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"

namespace mlir::prof {
namespace {

/// A view that reads whole dimensions, each at most once.
struct Permutation {
  /// For each input dimension, the result dimension that reads it.
  Shape dims;
  /// The result dimensions that read backwards.
  Shape reversed;
};

} // namespace

static std::optional<Permutation> matchPermutation(ViewOp view) {
  ArrayRef<int64_t> shape = getShape(view);
  Permutation match;
  for (auto [expr, size] :
       llvm::zip(view.getMap().getResults(), getShape(view.getInput()))) {
    std::optional<LinearForm> form = getLinearForm(expr, shape.size());
    if (!form || llvm::count(form->coefficients, 0) + 1 != std::ssize(shape))
      return std::nullopt;
    auto *step = llvm::find_if(form->coefficients, [](int64_t c) { return c; });
    int64_t dim = step - form->coefficients.begin();
    if (shape[dim] != size || std::abs(*step) != 1 ||
        llvm::is_contained(match.dims, dim))
      return std::nullopt;
    match.dims.push_back(dim);
    if (*step < 0)
      match.reversed.push_back(dim);
  }
  return match;
}

/// Where each of `roles` lies in the input of a permuting view.
static Shape undoPermutation(ArrayRef<int64_t> roles, ArrayRef<int64_t> dims) {
  Shape positions;
  for (int64_t dim : roles)
    positions.push_back(llvm::find(dims, dim) - dims.begin());
  return positions;
}

namespace {

struct FoldViewsIntoMatmul : SimplifyPattern<ContractOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ContractOp op,
                                PatternRewriter &rewriter) const override {
    bool foldedLhs = foldOperand(op, 0, rewriter);
    bool foldedRhs = foldOperand(op, 1, rewriter);
    return success(foldedLhs || foldedRhs);
  }

  bool foldOperand(ContractOp op, unsigned side,
                   PatternRewriter &rewriter) const {
    auto view = state.getAbsorbable<ViewOp>(op->getOperand(side), op);
    std::optional<Permutation> match =
        view ? matchPermutation(view) : std::nullopt;
    if (!match || !match->reversed.empty())
      return false;
    ArrayRef<int64_t> labels = side ? op.getRhsLabels() : op.getLhsLabels();
    ArrayRef<int64_t> others = side ? op.getLhsLabels() : op.getRhsLabels();
    // Broadcasting over a batch dimension makes it a plain row or column.
    Shape dropped = pick(labels, getOtherDims(match->dims, std::ssize(labels)));
    if (!llvm::all_of(dropped, [&](int64_t label) {
          return llvm::is_contained(others, label) &&
                 llvm::is_contained(op.getResultLabels(), label);
        }))
      return false;
    Shape folded = pick(labels, match->dims);
    rewriter.modifyOpInPlace(op, [&] {
      if (side == 0)
        op.setLhsLabels(folded);
      else
        op.setRhsLabels(folded);
      op->setOperand(side, view.getInput());
    });
    state.merged.add(view, op);
    return true;
  }
};

struct FoldViewIntoConvFilter : SimplifyPattern<ConvOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ConvOp op,
                                PatternRewriter &rewriter) const override {
    int64_t rank = getRank(op.getInput());
    auto view = state.getAbsorbable<ViewOp>(op.getFilter(), op);
    std::optional<Permutation> match =
        view ? matchPermutation(view) : std::nullopt;
    if (!match || std::ssize(match->dims) != rank)
      return failure();
    ArrayRef<int64_t> spatial = op.getFilterDims().drop_front(2);
    bool reverses = !match->reversed.empty();
    bool flipsWindow = llvm::all_of(llvm::seq(rank), [&](int64_t dim) {
      return getShape(view)[dim] == 1 ||
             llvm::is_contained(match->reversed, dim) ==
                 llvm::is_contained(spatial, dim);
    });
    if (reverses && !flipsWindow)
      return failure();
    rewriter.modifyOpInPlace(op, [&] {
      op.setReverse(op.getReverse() != reverses);
      op.setFilterDims(undoPermutation(op.getFilterDims(), match->dims));
      op.getFilterMutable().assign(view.getInput());
    });
    state.merged.add(view, op);
    return success();
  }
};

struct FoldViewIntoConvInput : SimplifyPattern<ConvOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ConvOp op,
                                PatternRewriter &rewriter) const override {
    auto view = state.getAbsorbable<ViewOp>(op.getInput(), op);
    std::optional<Permutation> match =
        view ? matchPermutation(view) : std::nullopt;
    if (!match || std::ssize(match->dims) != getRank(view) ||
        !match->reversed.empty())
      return failure();
    rewriter.modifyOpInPlace(op, [&] {
      op.setInputDims(undoPermutation(op.getInputDims(), match->dims));
      op.getInputMutable().assign(view.getInput());
    });
    state.merged.add(view, op);
    return success();
  }
};

struct FoldPadIntoConv : SimplifyPattern<ConvOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ConvOp op,
                                PatternRewriter &rewriter) const override {
    int64_t rank = getRank(op.getInput());
    auto pad = state.getAbsorbable<PadOp>(op.getInput(), op);
    if (!pad || !isZeroSplat(pad.getPadding()) ||
        llvm::count(pad.getInterior(), 0) != rank ||
        llvm::count(op.getInputDilations(), 1) != rank - 2)
      return failure();
    Shape low(op.getLow());
    for (auto [role, dim] : llvm::enumerate(op.getInputDims())) {
      int64_t before = pad.getLow()[dim];
      int64_t after =
          getShape(pad)[dim] - getShape(pad.getInput())[dim] - before;
      bool isSpatial = role >= 2;
      if (before < 0 || after < 0 || (!isSpatial && before + after > 0))
        return failure();
      if (isSpatial)
        low[role - 2] += before;
    }
    rewriter.modifyOpInPlace(op, [&] {
      op.setLow(low);
      op.getInputMutable().assign(pad.getInput());
    });
    state.merged.add(pad, op);
    return success();
  }
};

/// Has a matmul or a convolution write its result as a view wants it.
struct FoldViewIntoProducer : SimplifyPattern<ViewOp> {
  using SimplifyPattern::SimplifyPattern;

  LogicalResult matchAndRewrite(ViewOp view,
                                PatternRewriter &rewriter) const override {
    Value input = view.getInput();
    Operation *producer = input.getDefiningOp();
    if (!isa_and_present<ContractOp, ConvOp>(producer) || !input.hasOneUse() ||
        !mayMerge(state.mode, producer, view) ||
        getRank(input) != getRank(view))
      return failure();
    std::optional<Permutation> match = matchPermutation(view);
    if (!match || !match->reversed.empty())
      return failure();

    // The producer is in the table of seen ops, so it is cloned, not changed.
    rewriter.setInsertionPoint(producer);
    Operation *folded = rewriter.clone(*producer);
    if (auto contract = dyn_cast<ContractOp>(folded)) {
      Shape labels(match->dims.size());
      for (auto [dim, label] :
           llvm::zip(match->dims, contract.getResultLabels()))
        labels[dim] = label;
      contract.setResultLabels(labels);
    } else {
      auto conv = cast<ConvOp>(folded);
      conv.setResultDims(pick(match->dims, conv.getResultDims()));
    }
    folded->getResult(0).setType(view.getType());
    rewriter.replaceOp(view, folded->getResults());
    return success();
  }
};

} // namespace

void populateLibraryFoldPatterns(RewritePatternSet &patterns,
                                 SimplifyState &state) {
  patterns.add<FoldViewsIntoMatmul, FoldViewIntoConvFilter,
               FoldViewIntoConvInput, FoldPadIntoConv, FoldViewIntoProducer>(
      patterns.getContext(), state);
}

} // namespace mlir::prof
