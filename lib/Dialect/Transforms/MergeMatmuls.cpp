// Folds the fusions before and after a matmul into it, as XLA and Inductor do.

#include "Merging.h"

namespace mlir::prof {

namespace {

class MatmulMerger {
public:
  MatmulMerger(Block &block, const MergeRules &rules)
      : block(block), rules(rules) {
    for (auto [position, op] : llvm::enumerate(block)) {
      positions[&op] = position;
      if (mayUpdateInPlace(&op))
        updates.push_back(position);
    }
  }

  void merge(ContractOp matmul);

private:
  /// -1 for a value that is there when the block starts.
  int64_t getPosition(Value value) const {
    return static_cast<int64_t>(
        positions.lookup_or(skipReshapes(value).getDefiningOp(), -1));
  }
  bool mayReadLater(Operation *op, Operation *later) const;
  FusionOp findEpilogue(ContractOp matmul, Operation *&place) const;
  FusionOp findPrologue(ContractOp matmul, Value operand,
                        Operation *place) const;

  Block &block;
  const MergeRules &rules;
  /// The block's own order would be worked out anew after each merge.
  DenseMap<Operation *, size_t> positions;
  /// The positions of the ops that may work in place.
  std::vector<size_t> updates;
};

} // namespace

/// Whether no operand of `op` may be overwritten before `later`.
bool MatmulMerger::mayReadLater(Operation *op, Operation *later) const {
  size_t from = positions.lookup(op), to = positions.lookup(later);
  if (auto next = llvm::upper_bound(updates, from);
      next == updates.end() || *next > to)
    return true;
  // Weights have many readers, so a long list is not searched.
  constexpr size_t kMaxUses = 64;
  for (Value operand : op->getOperands()) {
    Value storage = skipReshapes(operand);
    if (getNumElements(storage) == 1 || storage.getParentBlock() != &block)
      continue;
    if (storage.hasNUsesOrMore(kMaxUses))
      return false;
    for (Operation *reader : getReaders(storage))
      if (size_t at = positions.lookup(reader);
          at > from && at < to && mayUpdateInPlace(reader))
        return false;
  }
  return true;
}

/// The compound stays at the matmul if it can, since a later matmul would keep
/// its operands alive. Otherwise `place` becomes the epilogue.
FusionOp MatmulMerger::findEpilogue(ContractOp matmul,
                                    Operation *&place) const {
  SmallVector<Operation *> readers = getReaders(matmul);
  auto fusion =
      readers.size() == 1 ? dyn_cast<FusionOp>(readers[0]) : FusionOp();
  if (!fusion || fusion->getBlock() != &block || !rules.allow(matmul, fusion) ||
      !isEpilogue(fusion, matmul))
    return {};
  int64_t own = getPosition(matmul);
  if (llvm::all_of(fusion.getInputs(),
                   [&](Value operand) { return getPosition(operand) <= own; }))
    return fusion;
  constexpr int kReach = 16;
  Operation *op = matmul->getNextNode();
  for (int count = 0; op != fusion; op = op->getNextNode())
    if (++count > kReach || !isa<FusionOp, ReshapeOp, ConstantOp>(op) ||
        mayUpdateInPlace(op))
      return {};
  place = fusion;
  return fusion;
}

FusionOp MatmulMerger::findPrologue(ContractOp matmul, Value operand,
                                    Operation *place) const {
  auto fusion = skipReshapes(operand).getDefiningOp<FusionOp>();
  std::optional<Prologue> prologue =
      fusion && fusion->getBlock() == &block && rules.allow(matmul, fusion)
          ? Prologue::match(fusion)
          : std::nullopt;
  if (!prologue || !mayReadLater(fusion, place))
    return {};
  // It is worth doing again in each matmul only if that reads no more, and
  // nothing else needs it stored.
  constexpr size_t kMaxCopies = 8;
  Value result = fusion.getResult(0);
  if (result.hasNUsesOrMore(kMaxCopies + 1))
    return {};
  SmallVector<Operation *> readers = getReaders(result);
  bool narrows = getElementBytes(getElementType(prologue->source)) >
                 getElementBytes(getElementType(result));
  bool isWorthIt =
      prologue->kind == Prologue::Kind::Slice || readers.size() == 1 ||
      (!narrows && llvm::all_of(readers, llvm::IsaPred<ContractOp>));
  return isWorthIt ? fusion : FusionOp();
}

void MatmulMerger::merge(ContractOp matmul) {
  Operation *place = matmul;
  FusionOp epilogue = findEpilogue(matmul, place);
  SmallVector<Operation *> prologues;
  for (Value operand : matmul->getOperands())
    if (FusionOp fusion = findPrologue(matmul, operand, place);
        fusion && !llvm::is_contained(prologues, fusion))
      prologues.push_back(fusion);
  // An epilogue needs its other operands in memory.
  if (epilogue)
    llvm::erase_if(prologues, [&](Operation *prologue) {
      return llvm::any_of(epilogue.getInputs(), [&](Value operand) {
        return skipReshapes(operand).getDefiningOp() == prologue;
      });
    });
  if (!epilogue && prologues.empty())
    return;

  SmallVector<Operation *> parts(prologues);
  parts.push_back(matmul);
  if (epilogue)
    parts.push_back(epilogue);
  size_t position = positions.lookup(place);
  OpBuilder builder(place);
  positions[outlineCompound(
      builder, {matmul.getLoc(), FusedMatmulOp::getOperationName()}, parts,
      prologues)] = position;
}

void mergeMatmuls(Block &block, const MergeRules &rules) {
  MatmulMerger merger(block, rules);
  for (ContractOp matmul : llvm::to_vector(block.getOps<ContractOp>()))
    if (rules.mayJoin(matmul))
      merger.merge(matmul);
}

} // namespace mlir::prof
