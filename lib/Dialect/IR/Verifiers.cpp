// Generated kernels check no bounds, so these verifiers are what keeps every
// access inside its buffer.

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/TensorBuilder.h"

namespace mlir::prof {

static LogicalResult require(Operation *op, bool condition,
                             const Twine &message) {
  return condition ? success() : op->emitOpError(message);
}

static bool haveShape(ValueRange values, ArrayRef<int64_t> shape) {
  return llvm::all_of(values,
                      [&](Value value) { return getShape(value) == shape; });
}

static LogicalResult verifySignature(Operation *op, Region &region,
                                     TypeRange arguments, TypeRange yielded) {
  Block &block = region.front();
  if (!llvm::equal(block.getArgumentTypes(), arguments))
    return op->emitOpError("needs a region whose arguments are (")
           << arguments << ")";
  if (block.empty() || !isa<YieldOp>(block.back()) ||
      !llvm::equal(block.back().getOperandTypes(), yielded))
    return op->emitOpError("needs a region that yields (") << yielded << ")";
  return success();
}

static LogicalResult verifyScalarBody(Operation *op, TypeRange arguments,
                                      TypeRange yielded) {
  if (failed(verifySignature(op, op->getRegion(0), arguments, yielded)))
    return failure();
  for (Operation &inner : op->getRegion(0).front().without_terminator())
    if (!isScalarComputation(&inner))
      return op->emitOpError("may hold only scalar arith and math ops, not ")
             << inner.getName();
  return success();
}

/// Checks that `map` takes every index of `domain` to one of `input`.
static LogicalResult verifyMap(Operation *op, AffineMap map, Value input,
                               ArrayRef<int64_t> domain) {
  if (map.getNumDims() != domain.size() || map.getNumSymbols() != 0 ||
      map.getNumResults() != getRank(input))
    return op->emitOpError("has a map that does not fit the tensors' ranks");
  if (llvm::is_contained(domain, 0))
    return success();
  for (auto [expr, size] : llvm::zip(map.getResults(), getShape(input))) {
    std::optional<Interval> bounds = getBounds(expr, domain);
    if (!bounds || bounds->low < 0 || bounds->high >= size)
      return op->emitOpError("reaches outside ") << input.getType();
  }
  return success();
}

static LogicalResult verifyStarts(Operation *op, ValueRange starts,
                                  ArrayRef<int64_t> startDims, Value input,
                                  ArrayRef<int64_t> domain) {
  auto isIndex = [](Type type) { return type.isInteger(64); };
  return require(op,
                 starts.size() == startDims.size() &&
                     areDistinctDims(startDims, getRank(input)) &&
                     haveShape(starts, domain) &&
                     llvm::all_of(getElementTypes(starts), isIndex),
                 "needs one i64 start, of the iterated shape, for each of its "
                 "distinct start dimensions");
}

static LogicalResult verifySameElements(Operation *op, Value input) {
  return require(op, getElementType(input) == getElementType(op->getResult(0)),
                 "cannot change the element type");
}

LogicalResult ReshapeOp::verify() {
  if (getNumElements(getInput()) != getNumElements(getResult()))
    return emitOpError("cannot turn ")
           << getInput().getType() << " into " << getType();
  return verifySameElements(*this, getInput());
}

LogicalResult IotaOp::verify() {
  return require(*this,
                 getDimension() < getShape(getResult()).size() &&
                     getElementType(getResult()).isInteger(64),
                 "needs an i64 result that has its dimension");
}

LogicalResult ViewOp::verify() {
  return success(
      succeeded(verifySameElements(*this, getInput())) &&
      succeeded(verifyMap(*this, getMap(), getInput(), getShape(getResult()))));
}

LogicalResult GatherOp::verify() {
  ArrayRef<int64_t> domain = getShape(getResult());
  return success(succeeded(verifySameElements(*this, getInput())) &&
                 succeeded(verifyMap(*this, getMap(), getInput(), domain)) &&
                 succeeded(verifyStarts(*this, getStarts(), getStartDims(),
                                        getInput(), domain)));
}

static bool allWithin(ArrayRef<int64_t> values, int64_t least) {
  constexpr int64_t kLimit = int64_t{1} << 40;
  return llvm::all_of(
      values, [&](int64_t value) { return value >= least && value <= kLimit; });
}

LogicalResult PadOp::verify() {
  size_t rank = getRank(getInput());
  if (getLow().size() != rank || getInterior().size() != rank ||
      getShape(getResult()).size() != rank || !allWithin(getInterior(), 0) ||
      !allWithin(getLow(), -kMaxElements) || getRank(getPadding()) != 0)
    return emitOpError("needs a scalar, and valid padding for each dimension");
  return success(succeeded(verifySameElements(*this, getInput())) &&
                 succeeded(verifySameElements(*this, getPadding())));
}

LogicalResult ConcatOp::verify() {
  Shape expected(getShape(getResult()));
  uint64_t dim = getDimension();
  if (dim >= expected.size() || getInputs().empty())
    return emitOpError("needs inputs, and a dimension that they have");
  int64_t total = 0;
  for (Value input : getInputs()) {
    if (getShape(input).size() == expected.size())
      total += expected[dim] = getShape(input)[dim];
    if (input.getType() != getType().clone(expected))
      return emitOpError("cannot join ")
             << input.getType() << " into " << getType();
  }
  return require(*this, total == getShape(getResult())[dim],
                 "has a result whose size is not the sum of its inputs'");
}

LogicalResult MapOp::verifyRegions() {
  if (!haveShape(getInputs(), getShape(getResult())))
    return emitOpError("needs tensors of one shape, not ")
           << getInputs().getTypes();
  return verifyScalarBody(*this, getElementTypes(getInputs()),
                          getElementType(getResult()));
}

LogicalResult ReduceOp::verifyRegions() {
  if (getNumResults() == 0 || getNumOperands() <= getNumResults())
    return emitOpError("needs inputs, and an initial value for each result");
  ArrayRef<int64_t> shape = getShape(getInputs().front());
  if (!haveShape(getInputs(), shape) ||
      !areDistinctDims(getDimensions(), std::ssize(shape)))
    return emitOpError("needs inputs of one shape that has its dimensions");
  if (!haveShape(getResults(), pick(shape, getOtherDims(getDimensions(),
                                                        std::ssize(shape)))) ||
      !llvm::equal(getInits().getTypes(), getResultTypes()))
    return emitOpError("needs results and initial values of the reduced shape");
  SmallVector<Type> results = getElementTypes(getResults());
  SmallVector<Type> inputs = getElementTypes(getInputs());
  if (!getOrdered() && inputs != results)
    return emitOpError(
        "must be ordered unless inputs match the results' types");
  return verifyScalarBody(
      *this, llvm::to_vector(llvm::concat<Type>(results, inputs)), results);
}

LogicalResult ScanOp::verifyRegions() {
  Type element = getElementType(getInput());
  if (getInput().getType() != getType() ||
      getInit().getType() != RankedTensorType::get({}, element) ||
      getDimension() >= getShape(getInput()).size())
    return emitOpError("needs a scalar, a dimension, and an unchanged type");
  return verifyScalarBody(*this, {element, element}, element);
}

LogicalResult ScatterOp::verifyRegions() {
  ArrayRef<int64_t> domain = getShape(getUpdates());
  if (failed(require(*this, getInput().getType() == getType(),
                     "cannot change its input's type")) ||
      failed(verifyMap(*this, getMap(), getInput(), domain)) ||
      failed(
          verifyStarts(*this, getStarts(), getStartDims(), getInput(), domain)))
    return failure();
  for (AffineExpr expr : getMap().getResults()) {
    std::optional<LinearForm> form = getLinearForm(expr, domain.size());
    if (!form || !allWithin(form->coefficients, 0) ||
        llvm::count(form->coefficients, 0) + 1 < std::ssize(domain))
      return emitOpError("needs a map of single, increasing dimensions");
  }
  Type element = getElementType(getInput());
  return verifyScalarBody(*this, {element, getElementType(getUpdates())},
                          element);
}

LogicalResult SortOp::verifyRegions() {
  if (getInputs().empty() ||
      getDimension() >= getShape(getInputs().front()).size() ||
      getElementTypes(getInputs()) != getElementTypes(getResults()))
    return emitOpError("needs inputs that have its dimension, and their types");
  Shape shape(getShape(getInputs().front())), kept = shape;
  if (getShape(getResult(0)).size() == shape.size())
    kept[getDimension()] =
        std::min(shape[getDimension()], getShape(getResult(0))[getDimension()]);
  if (!haveShape(getInputs(), shape) || !haveShape(getResults(), kept))
    return emitOpError("needs inputs of one shape, and results no longer");
  SmallVector<Type> arguments;
  for (Type type : getElementTypes(getInputs()))
    arguments.append(2, type);
  return verifyScalarBody(*this, arguments, IntegerType::get(getContext(), 1));
}

static LogicalResult verifyMatmulTypes(Operation *op) {
  bool isFloat = isa<FloatType>(getElementType(op->getResult(0)));
  return require(
      op,
      llvm::all_of(getElementTypes(op->getOperands()),
                   [&](Type type) { return isa<FloatType>(type) == isFloat; }),
      "cannot mix floats and integers");
}

LogicalResult ContractOp::verify() {
  llvm::SmallDenseMap<int64_t, std::pair<int64_t, int>, 16> sizeAndUses;
  for (auto [tensor, labels] :
       {std::pair<Value, ArrayRef<int64_t>>{getLhs(), getLhsLabels()},
        {getRhs(), getRhsLabels()},
        {getResult(), getResultLabels()}}) {
    constexpr int64_t kMaxLabels = 256;
    if (labels.size() != getShape(tensor).size() ||
        !areDistinctDims(labels, kMaxLabels))
      return emitOpError("needs a distinct label for each dimension of ")
             << tensor.getType();
    for (auto [label, size] : llvm::zip(labels, getShape(tensor))) {
      auto &entry = sizeAndUses.try_emplace(label, size, 0).first->second;
      if (entry.first != size)
        return emitOpError("pairs dimensions of sizes ")
               << entry.first << " and " << size;
      ++entry.second;
    }
  }
  for (const auto &[label, entry] : sizeAndUses)
    if (entry.second < 2)
      return emitOpError("has label ") << label << " in only one tensor";
  return verifyMatmulTypes(*this);
}

LogicalResult ConvOp::verify() {
  int64_t rank = getRank(getInput());
  auto isLayout = [&](ArrayRef<int64_t> dims, Value tensor) {
    return getRank(tensor) == rank && std::ssize(dims) == rank &&
           areDistinctDims(dims, rank);
  };
  auto isWindow = [&](ArrayRef<int64_t> values, int64_t least) {
    return std::ssize(values) == rank - 2 && allWithin(values, least);
  };
  if (!isLayout(getInputDims(), getInput()) ||
      !isLayout(getFilterDims(), getFilter()) ||
      !isLayout(getResultDims(), getResult()) || !isWindow(getStrides(), 1) ||
      !isWindow(getLow(), -kMaxElements) || !isWindow(getInputDilations(), 1) ||
      !isWindow(getFilterDilations(), 1))
    return emitOpError("has dimensions or a window that do not fit its rank");
  Shape input = pick(getShape(getInput()), getInputDims());
  Shape filter = pick(getShape(getFilter()), getFilterDims());
  Shape result = pick(getShape(getResult()), getResultDims());
  auto features = static_cast<int64_t>(getFeatureGroups());
  auto batches = static_cast<int64_t>(getBatchGroups());
  if (!allWithin({features, batches}, 1) || std::min(features, batches) != 1 ||
      input[0] != result[0] * batches || input[1] != filter[1] * features ||
      filter[0] != result[1] || filter[0] % (features * batches) != 0)
    return emitOpError("has batch, feature and group sizes that disagree");
  return verifyMatmulTypes(*this);
}

LogicalResult FusionOp::verifyRegions() {
  if (failed(verifySignature(*this, getBody(), getInputs().getTypes(),
                             getResultTypes())))
    return failure();
  Block &body = getBody().front();
  for (Operation &op : body.without_terminator())
    if (!isLoopOp(&op) && !isa<ConstantOp, UndefinedOp, ReshapeOp>(op))
      return emitOpError("cannot hold ") << op.getName();
  for (auto constant : body.getOps<ConstantOp>())
    if (!isa<SplatElementsAttr>(constant.getValue()))
      return emitOpError("can hold only splat constants");
  OperandRange yielded = body.back().getOperands();
  if (yielded.empty() || llvm::any_of(yielded, [&](Value value) {
        return llvm::count(yielded, value) != 1 || !value.getDefiningOp() ||
               !isLoopOp(value.getDefiningOp());
      }))
    return emitOpError("must yield distinct results of loop ops");
  if (!getInPlace())
    return success();
  auto scatter = yielded.front().getDefiningOp<ScatterOp>();
  return require(*this,
                 scatter && body.getNumArguments() > 0 &&
                     scatter.getInput() == body.getArgument(0) &&
                     body.getArgument(0).hasOneUse(),
                 "is in place only as a scatter into its first operand");
}

LogicalResult LoopNestOp::verifyRegions() {
  SmallVector<Type> buffers;
  for (Value input : getInputs())
    buffers.push_back(MemRefType::get(getShape(input), getElementType(input)));
  if (failed(verifySignature(*this, getBody(), buffers, {})))
    return failure();
  if (getNumResults() > getNumOperands() ||
      !llvm::equal(getInputs().take_front(getNumResults()).getTypes(),
                   getResultTypes()))
    return emitOpError("needs results of its first operands' types");
  return failure(getBody()
                     .walk([&](Operation *op) -> WalkResult {
                       if (isAllowedInLoopNest(op))
                         return success();
                       return emitOpError("cannot hold ") << op->getName();
                     })
                     .wasInterrupted());
}

LogicalResult WhileOp::verifyRegions() {
  if (!llvm::equal(getInits().getTypes(), getResultTypes()))
    return emitOpError("needs results of its operands' types");
  if (static_cast<int64_t>(getTripCount().value_or(0)) < 0)
    return emitOpError("cannot have a negative trip count");
  Type predicate = RankedTensorType::get({}, IntegerType::get(getContext(), 1));
  return success(succeeded(verifySignature(*this, getCondition(),
                                           getResultTypes(), predicate)) &&
                 succeeded(verifySignature(*this, getBody(), getResultTypes(),
                                           getResultTypes())));
}

LogicalResult CaseOp::verifyRegions() {
  if (getBranches().empty() || getRank(getIndex()) != 0 ||
      !getElementType(getIndex()).isInteger(32))
    return emitOpError("needs a tensor<i32> and at least one branch");
  return success(llvm::all_of(getBranches(), [&](Region &branch) {
    return succeeded(verifySignature(*this, branch, {}, getResultTypes()));
  }));
}

} // namespace mlir::prof
