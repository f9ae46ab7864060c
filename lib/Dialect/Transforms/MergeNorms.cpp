// Fusion stores the result of every reduction, so it makes four kernels of a
// softmax. Here those that work on the same rows become one.
//
// From each sum along rows, a scan goes forward. A fusion joins if it needs
// only its own row of what the norm has so far. Any other op that needs the
// norm's results must come after it, and so can give nothing to a later part.

#include "Merging.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/Interfaces/CastInterfaces.h"

#include "llvm/ADT/SetVector.h"

namespace mlir::prof {

namespace {

/// These bound the time that a scan takes, and a kernel's registers.
constexpr unsigned kReach = 64, kMaxParts = 16;

class NormScan {
public:
  NormScan(FusionOp seed, int64_t rows, int64_t length, const MergeRules &rules)
      : seed(seed), rows(rows), length(length), rules(rules) {}

  /// `first` is the seed, or a fusion that it reads. Returns whether a norm was
  /// found.
  bool scanFrom(FusionOp first);
  /// Takes in the sums of other rows that the parts read, as the gradient of
  /// log-softmax has one.
  NormScan withOtherSums() const;
  /// Adds to `conversions` the kernels whose work the norm now does itself.
  void merge(SetVector<Operation *> &conversions);

  SmallVector<Operation *> parts;

private:
  bool isLarge(Value value) const {
    return getNumElements(value) == rows * length;
  }
  bool tryToJoin(FusionOp fusion);

  FusionOp seed;
  int64_t rows, length;
  const MergeRules &rules;
  /// What the parts compute row by row, and of that, what comes from a sum.
  llvm::SmallPtrSet<Value, 16> own, fromSums;
  /// Fusions that may join though they read nothing of the norm's.
  llvm::SmallPtrSet<Operation *, 2> invited;
  /// The large tensors that the parts read.
  llvm::SmallPtrSet<Value, 8> inputs;
  /// What exists only once the whole norm has run.
  llvm::SmallPtrSet<Value, 16> late;
  /// The ops that must follow the norm, and how many are before its last part.
  SmallVector<Operation *> followers;
  size_t passedFollowers = 0;
  bool spreadsSums = false;
};

} // namespace

static bool usesAny(Operation *op, const SmallPtrSetImpl<Value> &values) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return values.contains(skipReshapes(operand));
  });
}

bool NormScan::tryToJoin(FusionOp fusion) {
  bool isLinked =
      parts.empty() || invited.contains(fusion) || usesAny(fusion, own);
  if (parts.size() == kMaxParts || usesAny(fusion, late) ||
      (!isLinked && !usesAny(fusion, inputs)) || !rules.allow(seed, fusion))
    return false;
  RowRole role = getRowRole(fusion, rows, length, [&](Value operand) {
    return own.contains(skipReshapes(operand));
  });
  if (role == RowRole::None || (role == RowRole::Map && !isLinked))
    return false;

  bool hasSums = usesAny(fusion, fromSums);
  spreadsSums |=
      hasSums && (role == RowRole::RowSum ||
                  (role == RowRole::Map && isLarge(fusion.getResult(0))));
  (role == RowRole::ColumnSum ? late : own).insert_range(fusion.getResults());
  if (hasSums || role == RowRole::RowSum)
    fromSums.insert_range(fusion.getResults());
  for (Value operand : fusion.getInputs())
    if (isLarge(operand))
      inputs.insert(skipReshapes(operand));
  parts.push_back(fusion);
  passedFollowers = followers.size();
  return true;
}

bool NormScan::scanFrom(FusionOp first) {
  if (!tryToJoin(first))
    return false;
  Operation *op = first->getNextNode();
  for (unsigned count = 0;
       count < kReach && !op->hasTrait<OpTrait::IsTerminator>() &&
       !mayUpdateInPlace(op) && !isa<CollectiveOp, ExchangeOp, OpaqueOp>(op);
       op = op->getNextNode()) {
    count += isKernel(op);
    auto fusion = dyn_cast<FusionOp>(op);
    if ((fusion && tryToJoin(fusion)) ||
        (!usesAny(op, own) && !usesAny(op, late)))
      continue;
    // Going on would hold up the work that waits for this norm.
    if (isKernel(op) && !fusion)
      break;
    followers.push_back(op);
    if (!isa<ReshapeOp>(op))
      late.insert_range(op->getResults());
  }
  return spreadsSums && llvm::is_contained(parts, seed);
}

NormScan NormScan::withOtherSums() const {
  NormScan again(seed, rows, length, rules);
  for (Operation *part : parts)
    for (Value operand : part->getOperands())
      if (auto sum = skipReshapes(operand).getDefiningOp<FusionOp>();
          sum && !own.contains(skipReshapes(operand)) &&
          matchRowSum(sum) == std::pair(rows, length))
        again.invited.insert(sum);
  return !again.invited.empty() &&
                 again.scanFrom(cast<FusionOp>(parts.front())) &&
                 again.parts.size() > parts.size()
             ? again
             : *this;
}

/// The fusion's one map, if all that it does is to convert its one input.
static MapOp matchConversion(FusionOp fusion) {
  Block &body = fusion->getRegion(0).front();
  auto map = dyn_cast<MapOp>(body.front());
  return map && map->getNumOperands() == 1 &&
                 llvm::hasSingleElement(body.without_terminator()) &&
                 llvm::all_of(map->getRegion(0).front().without_terminator(),
                              llvm::IsaPred<CastOpInterface>)
             ? map
             : MapOp();
}

/// Has the operand's fusion read `source`, and apply `conversion` to it.
static void convertInside(OpOperand &operand, Value source, MapOp conversion) {
  Block &body = operand.getOwner()->getRegion(0).front();
  BlockArgument argument = body.getArgument(operand.getOperandNumber());
  auto builder = OpBuilder::atBlockBegin(&body);
  Operation *map = builder.clone(*conversion);
  Value converted = map->getResult(0);
  if (converted.getType() != argument.getType())
    converted = ReshapeOp::create(builder, operand.get().getLoc(),
                                  argument.getType(), converted);
  argument.replaceAllUsesWith(converted);
  argument.setType(source.getType());
  map->setOperand(0, argument);
  operand.set(source);
}

static void eraseIfUnused(Operation *op) {
  for (Operation *user : llvm::make_early_inc_range(op->getUsers()))
    if (isa<ReshapeOp>(user))
      eraseIfUnused(user);
  if (op->use_empty())
    op->erase();
}

void NormScan::merge(SetVector<Operation *> &conversions) {
  // Weights of another type would take a launch of their own.
  for (Operation *part : parts)
    for (OpOperand &operand : part->getOpOperands()) {
      Value weights = skipReshapes(operand.get());
      auto producer = weights.getDefiningOp<FusionOp>();
      if (!producer || getNumElements(weights) != length ||
          own.contains(weights) || producer->getBlock() != seed->getBlock() ||
          !rules.allow(seed, producer))
        continue;
      if (MapOp map = matchConversion(producer)) {
        unsigned input = cast<BlockArgument>(map->getOperand(0)).getArgNumber();
        convertInside(operand, producer->getOperand(input), map);
        conversions.insert(producer);
      }
    }

  // Its time goes to the op of its heaviest part.
  Operation *main =
      *llvm::max_element(llvm::reverse(parts), [](Operation *a, Operation *b) {
        return getKernelWork(a).bytes < getKernelWork(b).bytes;
      });
  OpBuilder builder(seed.getContext());
  builder.setInsertionPointAfter(parts.back());
  for (Operation *follower :
       llvm::reverse(ArrayRef(followers).take_front(passedFollowers))) {
    follower->remove();
    builder.setInsertionPoint(builder.insert(follower));
  }
  OperationState state(main->getLoc(), NormOp::getOperationName());
  state.addAttribute("rows", builder.getI64IntegerAttr(rows));
  state.addAttribute("length", builder.getI64IntegerAttr(length));
  outlineCompound(builder, std::move(state), parts);
}

/// A row stays with one block or thread, so a few long ones would leave most of
/// the device idle.
static bool suitsOneKernel(int64_t rows, int64_t length) {
  constexpr int64_t kAnyRows = 1 << 14, kManyRows = 1 << 18, kMany = 64;
  return length >= 2 && length <= (rows >= kMany ? kManyRows : kAnyRows);
}

/// The fusion shortly before it that computes its rows, as a residual's sum or
/// a mask does.
static FusionOp findProducer(FusionOp seed, int64_t elements) {
  Operation *op = seed->getPrevNode();
  for (unsigned count = 0; op && count < kReach;
       op = op->getPrevNode(), ++count)
    if (auto fusion = dyn_cast<FusionOp>(op);
        fusion && llvm::any_of(seed.getInputs(), [&](Value operand) {
          return getNumElements(operand) == elements &&
                 skipReshapes(operand).getDefiningOp() == op;
        }))
      return fusion;
  return {};
}

void mergeNorms(Block &block, const MergeRules &rules) {
  DenseSet<Operation *> merged;
  SetVector<Operation *> conversions;
  for (FusionOp seed : llvm::to_vector(block.getOps<FusionOp>())) {
    std::optional<std::pair<int64_t, int64_t>> sums =
        merged.contains(seed) ? std::nullopt : matchRowSum(seed);
    if (!sums || !suitsOneKernel(sums->first, sums->second))
      continue;
    for (FusionOp first :
         {findProducer(seed, sums->first * sums->second), seed})
      if (NormScan scan(seed, sums->first, sums->second, rules);
          first && scan.scanFrom(first)) {
        NormScan whole = scan.withOtherSums();
        merged.insert_range(whole.parts);
        whole.merge(conversions);
        break;
      }
  }
  for (Operation *conversion : conversions)
    if (!merged.contains(conversion))
      eraseIfUnused(conversion);
}

} // namespace mlir::prof
