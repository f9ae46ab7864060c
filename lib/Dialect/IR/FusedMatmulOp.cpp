#include "Compounds.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

namespace mlir::prof {

/// More would slow the matmul's main loop, or keep a compiler from fusing.
static constexpr int64_t kMaxPrologueOps = 12, kMaxEpilogueOps = 40;

static bool hasFewOperations(FusionOp fusion, int64_t most) {
  LoopShape loops;
  countOperations(fusion, loops);
  return loops.operations + loops.slowOperations <=
         most * getNumElements(fusion.getResult(0)) + 64;
}

/// Whether all of its elements are the same.
static bool isUniform(Value tensor) {
  // The fusion's size bounds the search, but not the number of its paths.
  SetVector<Value> open;
  open.insert(tensor);
  for (size_t i = 0; i < open.size(); ++i) {
    if (getNumElements(open[i]) == 1 || getSplatValue(open[i]))
      continue;
    Operation *op = open[i].getDefiningOp();
    if (!isa_and_present<ViewOp, ReshapeOp, MapOp>(op))
      return false;
    open.insert_range(op->getOperands());
  }
  return true;
}

static std::optional<Prologue> matchSlice(FusionOp fusion) {
  Value value = fusion.getBody().front().back().getOperand(0);
  int64_t alignment = 1 << 8;
  while (Operation *op = (value = skipReshapes(value)).getDefiningOp()) {
    auto gather = dyn_cast<GatherOp>(op);
    if (!isa<ViewOp>(op) &&
        !(gather && llvm::all_of(gather.getStarts(), isUniform)))
      return std::nullopt;
    ArrayRef<int64_t> input = getShape(op->getOperand(0));
    AffineMap map = gather ? gather.getMap() : cast<ViewOp>(op).getMap();
    std::optional<LinearForm> form = getFlatForm(map, input);
    if (!form || getRunLength(getShape(value), form->coefficients) !=
                     getNumElements(value))
      return std::nullopt;
    alignment = std::gcd(alignment, form->constant);
    if (gather)
      for (auto [dim, limit] :
           llvm::zip(gather.getStartDims(),
                     getStartLimits(input, map, getShape(value),
                                    gather.getStartDims())))
        if (limit > 0)
          alignment = std::gcd(alignment, getStrides(input)[dim]);
    value = op->getOperand(0);
  }
  auto source = cast<BlockArgument>(value);
  if (!source.hasOneUse())
    return std::nullopt;
  return Prologue{fusion, Prologue::Kind::Slice, source, alignment};
}

/// Tells a scaled fp8 operand from another conversion: all of the source goes,
/// in order, through casts and products.
static Prologue::Kind classifyConversion(FusionOp fusion,
                                         BlockArgument source) {
  using Kind = Prologue::Kind;
  if (!getElementType(source).isFloat(8) ||
      getNumElements(source) != getNumElements(fusion.getResult(0)))
    return Kind::Conversion;
  Kind kind = Kind::Scaled;
  for (Value value = source; value.hasOneUse();) {
    OpOperand &use = *value.use_begin();
    Operation *user = use.getOwner();
    if (isa<YieldOp>(user))
      return kind;
    if (auto map = dyn_cast<MapOp>(user)) {
      Block &body = map.getBody().front();
      Operation &first = body.front();
      bool scales =
          body.getOperations().size() == 2 && map.getNumOperands() == 2 &&
          (isa<arith::MulFOp>(first) ||
           (isa<arith::DivFOp>(first) &&
            first.getOperand(0) == body.getArgument(use.getOperandNumber())));
      if (!scales && llvm::any_of(body, isArithmetic))
        break;
      if (scales && !isUniform(map.getOperand(1 - use.getOperandNumber())))
        kind = Kind::BlockScaled;
    } else if (!isa<ReshapeOp>(user)) {
      break;
    }
    value = user->getResult(0);
  }
  return Kind::Conversion;
}

std::optional<Prologue> Prologue::match(FusionOp fusion) {
  Block &body = fusion.getBody().front();
  if (fusion.getNumResults() != 1 || body.getNumArguments() == 0)
    return std::nullopt;
  for (Operation &op : body.without_terminator()) {
    auto gather = dyn_cast<GatherOp>(op);
    if (isa<ReduceOp, ScanOp, ScatterOp, SortOp, ConcatOp, PadOp>(op) ||
        (gather && !llvm::all_of(gather.getStarts(), isUniform)) ||
        (isa<MapOp>(op) && getNumElements(op.getResult(0)) > 1 &&
         llvm::any_of(op.getRegion(0).front(), [](Operation &inner) {
           return isSlow(inner) && !isa<arith::DivFOp>(inner);
         })))
      return std::nullopt;
  }
  if (std::optional<Prologue> slice = matchSlice(fusion))
    return slice;

  // One operand holds the data, two elements to a byte at most. The others are
  // scales or the like.
  Value result = fusion.getResult(0);
  BlockArgument source;
  for (auto [operand, argument] :
       llvm::zip(fusion.getInputs(), body.getArguments())) {
    int64_t read = getReadBytes(fusion, operand) /
                   getElementBytes(getElementType(operand));
    if (8 * read <= getNumElements(result))
      continue;
    if (source || 2 * read < getNumElements(result))
      return std::nullopt;
    source = argument;
  }
  if (!source || getElementType(source) == getElementType(result) ||
      getElementType(source).isInteger(1) || transposes(fusion) ||
      !hasFewOperations(fusion, kMaxPrologueOps))
    return std::nullopt;
  return Prologue{fusion, classifyConversion(fusion, source), source};
}

bool isEpilogue(FusionOp fusion, Value product) {
  int64_t elements = getNumElements(product);
  // A second result is what an activation's gradient needs.
  if (fusion.getNumResults() > 2 ||
      llvm::any_of(fusion.getResults(), [&](Value result) {
        return getNumElements(result) != elements;
      }))
    return false;
  Block &body = fusion.getBody().front();
  llvm::SmallPtrSet<Value, 16> derived;
  int large = 0;
  for (auto [operand, argument] :
       llvm::zip(fusion.getInputs(), body.getArguments()))
    if (skipReshapes(operand) == product)
      derived.insert(argument);
    else
      large += 2 * getNumElements(operand) > elements;
  for (Operation &op : body.without_terminator()) {
    bool isDerived = llvm::any_of(op.getOperands(), [&](Value operand) {
      return derived.contains(operand);
    });
    if (!isa<MapOp, ReshapeOp>(op) &&
        (isDerived || !isa<ViewOp, GatherOp, IotaOp, ConstantOp>(op)))
      return false;
    if (isDerived)
      derived.insert(op.getResult(0));
  }
  // One more tensor can be added, as a residual is.
  return large <= 1 && !transposes(fusion) &&
         hasFewOperations(fusion, kMaxEpilogueOps);
}

MatmulParts::MatmulParts(FusedMatmulOp op)
    : matmul(*op.getBody().getOps<ContractOp>().begin()) {
  for (auto [prologue, operand] : llvm::zip(prologues, matmul->getOperands()))
    if (auto fusion = skipReshapes(operand).getDefiningOp<FusionOp>())
      prologue = Prologue::match(fusion);
  epilogue =
      op.getBody().front().back().getOperand(0).getDefiningOp<FusionOp>();
}

LogicalResult FusedMatmulOp::verifyRegions() {
  if (failed(verifyCompound(*this)))
    return failure();
  if (!llvm::hasSingleElement(getBody().getOps<ContractOp>()))
    return emitOpError("needs one contract");
  MatmulParts parts(*this);
  Operation *last =
      parts.epilogue ? parts.epilogue : parts.matmul.getOperation();
  auto isPrologue = [&](Operation *op) {
    return llvm::any_of(parts.prologues, [&](auto &prologue) {
      return prologue && prologue->fusion == op;
    });
  };
  for (FusionOp part : getBody().getOps<FusionOp>()) {
    bool readsParts = llvm::any_of(part.getInputs(), [&](Value operand) {
      Operation *producer = skipReshapes(operand).getDefiningOp();
      return producer && (part != last || producer != parts.matmul);
    });
    if (readsParts ||
        (part == last ? isPrologue(part) || !isEpilogue(part, parts.matmul)
                      : !isPrologue(part)))
      return emitOpError("has a fusion that no matmul can do the work of");
  }
  if (!llvm::equal(getBody().front().back().getOperands(), last->getResults()))
    return emitOpError("must yield the results of its last kernel");
  return success();
}

int64_t FusedMatmulOp::getFlops() {
  return (*getBody().getOps<ContractOp>().begin()).getFlops();
}

void FusedMatmulOp::describeKernel(KernelKey &key) {
  MatmulParts parts(*this);
  parts.matmul.describeKernel(key);
  key.operandType = getTypeName(getElementType(parts.matmul.getLhs()));
  key.fusedOps = getFusedOps(*this);
  if (parts.epilogue) {
    countOperations(parts.epilogue, key.shape.loops);
    key.shape.loops.rows = getNumElements(parts.matmul);
    key.shape.loops.length = 1;
  }

  Conversions &conversions = key.shape.conversions;
  int scaled = 0;
  for (std::optional<Prologue> &prologue : parts.prologues) {
    if (!prologue || prologue->kind == Prologue::Kind::Slice)
      continue;
    conversions.storedBytes +=
        getReadBytes(prologue->fusion, getOuterValue(prologue->source));
    conversions.convertedBytes +=
        getByteSize(prologue->fusion.getResult(0).getType());
    conversions.isBlockScaled |= prologue->kind == Prologue::Kind::BlockScaled;
    if (prologue->kind != Prologue::Kind::Conversion && ++scaled == 2)
      conversions.computeType = "f8E4M3FN";
  }
  conversions.isBlockScaled &= scaled == 2;
}

} // namespace mlir::prof
