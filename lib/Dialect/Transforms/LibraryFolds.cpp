// Folds transposes, reversals and padding into matmuls and convolutions,
// whose libraries do that work for nothing.

#include "Simplifier.h"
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

void Simplifier::foldOperands(ContractOp op) {
  for (unsigned side : {0, 1}) {
    auto view = getAbsorbable<ViewOp>(op->getOperand(side), op);
    std::optional<Permutation> match =
        view ? matchPermutation(view) : std::nullopt;
    if (!match || !match->reversed.empty())
      continue;
    ArrayRef<int64_t> labels = side ? op.getRhsLabels() : op.getLhsLabels();
    ArrayRef<int64_t> others = side ? op.getLhsLabels() : op.getRhsLabels();
    // Broadcasting over a batch dimension makes it a plain row or column.
    Shape dropped = pick(labels, getOtherDims(match->dims, std::ssize(labels)));
    if (!llvm::all_of(dropped, [&](int64_t label) {
          return llvm::is_contained(others, label) &&
                 llvm::is_contained(op.getResultLabels(), label);
        }))
      continue;
    Shape folded = pick(labels, match->dims);
    side ? op.setRhsLabels(folded) : op.setLhsLabels(folded);
    op->setOperand(side, view.getInput());
    recordMerge(view, op);
  }
}

/// Where each of `roles` lies in the input of a permuting view.
static Shape undoPermutation(ArrayRef<int64_t> roles, ArrayRef<int64_t> dims) {
  Shape positions;
  for (int64_t dim : roles)
    positions.push_back(llvm::find(dims, dim) - dims.begin());
  return positions;
}

void Simplifier::foldOperands(ConvOp op) {
  int64_t rank = getRank(op.getInput());
  if (auto view = getAbsorbable<ViewOp>(op.getFilter(), op)) {
    std::optional<Permutation> match = matchPermutation(view);
    ArrayRef<int64_t> spatial = op.getFilterDims().drop_front(2);
    auto flipsWindow = [&] {
      return llvm::all_of(llvm::seq(rank), [&](int64_t dim) {
        return getShape(view)[dim] == 1 ||
               llvm::is_contained(match->reversed, dim) ==
                   llvm::is_contained(spatial, dim);
      });
    };
    if (match && std::ssize(match->dims) == rank &&
        (match->reversed.empty() || flipsWindow())) {
      op.setReverse(op.getReverse() != !match->reversed.empty());
      op.setFilterDims(undoPermutation(op.getFilterDims(), match->dims));
      op.getFilterMutable().assign(view.getInput());
      recordMerge(view, op);
    }
  }

  if (auto view = getAbsorbable<ViewOp>(op.getInput(), op)) {
    std::optional<Permutation> match = matchPermutation(view);
    if (!match || std::ssize(match->dims) != rank || !match->reversed.empty())
      return;
    op.setInputDims(undoPermutation(op.getInputDims(), match->dims));
    op.getInputMutable().assign(view.getInput());
    recordMerge(view, op);
  }

  auto pad = getAbsorbable<PadOp>(op.getInput(), op);
  if (!pad || !isZeroSplat(pad.getPadding()) ||
      llvm::count(pad.getInterior(), 0) != rank ||
      llvm::count(op.getInputDilations(), 1) != rank - 2)
    return;
  Shape low(op.getLow());
  for (auto [role, dim] : llvm::enumerate(op.getInputDims())) {
    int64_t before = pad.getLow()[dim];
    int64_t after = getShape(pad)[dim] - getShape(pad.getInput())[dim] - before;
    if (role < 2 ? before != 0 || after != 0 : before < 0 || after < 0)
      return;
    if (role >= 2)
      low[role - 2] += before;
  }
  op.setLow(low);
  op.getInputMutable().assign(pad.getInput());
  recordMerge(pad, op);
}

Value Simplifier::foldIntoProducer(ViewOp view) {
  Value input = view.getInput();
  Operation *producer = input.getDefiningOp();
  if (!isa_and_present<ContractOp, ConvOp>(producer) || !input.hasOneUse() ||
      !mayMerge(mode, producer, view) || getRank(input) != getRank(view))
    return {};
  std::optional<Permutation> match = matchPermutation(view);
  if (!match || !match->reversed.empty())
    return {};
  // The producer is in the table of seen ops, so it is cloned, not changed.
  Operation *folded = OpBuilder(producer).clone(*producer);
  if (auto contract = dyn_cast<ContractOp>(folded)) {
    Shape labels(match->dims.size());
    for (auto [dim, label] : llvm::zip(match->dims, contract.getResultLabels()))
      labels[dim] = label;
    contract.setResultLabels(labels);
  } else {
    auto conv = cast<ConvOp>(folded);
    conv.setResultDims(pick(match->dims, conv.getResultDims()));
  }
  folded->getResult(0).setType(view.getType());
  return folded->getResult(0);
}

} // namespace mlir::prof
