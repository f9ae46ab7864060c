// Gathers, scatters and dynamic slices.

#include "HloOp.h"

namespace mlir::prof::hlo {

static FailureOr<Addressing> readAddressing(HloOp &op) {
  std::optional<Addressing> own = Addressing::read(op.op);
  if (!own)
    return op.c.invalid("its dimension numbers must be lists of integers");
  return *own;
}

static bool checkAddressing(HloOp &op, const Addressing &a, Value operand,
                            Value indices) {
  int64_t rank = getRank(indices);
  return op.checkDims(a.batchDims, operand) &&
         op.checkDims(a.indexBatchDims, indices) &&
         op.check(
             a.vectorDim >= 0 && a.vectorDim <= rank &&
                 !llvm::is_contained(a.indexBatchDims, a.vectorDim) &&
                 a.batchDims.size() == a.indexBatchDims.size() &&
                 a.windowDims.size() == a.getSpannedDims(operand).size() &&
                 areDistinctDims(a.windowDims,
                                 std::ssize(a.windowDims) +
                                     std::ssize(a.getListDims(indices))) &&
                 std::ssize(a.startDims) ==
                     (a.vectorDim < rank ? getShape(indices)[a.vectorDim] : 1),
             "its dimension numbers do not fit its operands");
}

/// The operand's index for each point of `domain`, and the starts to add.
static std::pair<SmallVector<AffineExpr>, SmallVector<Value>>
buildAddresses(TensorBuilder &b, const Addressing &a, Value operand,
               Value indices, ArrayRef<int64_t> domain) {
  SmallVector<AffineExpr> listIndex(getRank(indices));
  for (auto [indexDim, domainDim] :
       llvm::zip(a.getListDims(indices),
                 getOtherDims(a.windowDims, std::ssize(domain))))
    listIndex[indexDim] = b.getAffineDimExpr(domainDim);
  SmallVector<Value> starts;
  for (int64_t component : llvm::seq(std::ssize(a.startDims))) {
    if (a.vectorDim < getRank(indices))
      listIndex[a.vectorDim] = b.getAffineConstantExpr(component);
    starts.push_back(b.view(indices, domain, listIndex));
  }
  SmallVector<AffineExpr> index(getRank(operand), b.getAffineConstantExpr(0));
  for (auto [dim, windowDim] :
       llvm::zip(a.getSpannedDims(operand), a.windowDims))
    index[dim] = b.getAffineDimExpr(windowDim);
  for (auto [dim, indexDim] : llvm::zip(a.batchDims, a.indexBatchDims))
    index[dim] = listIndex[indexDim];
  return {index, starts};
}

static LogicalResult convertGather(HloOp &op) {
  Value operand = op.operands[0];
  FailureOr<Addressing> a = readAddressing(op);
  std::optional<Shape> sizes = op.operands.size() > 2
                                   ? op.c.getIntegers(op.op->getOperand(2))
                                   : op.getList("slice_sizes");
  if (!sizes)
    return op.c.unsupported("a size is known only at run time");
  if (failed(a) || !checkAddressing(op, *a, operand, op.operands[1]) ||
      !op.check(std::ssize(*sizes) == getRank(operand),
                "it needs a slice size per dimension"))
    return failure();
  Value indices = op.getIndices(1);
  Shape listSizes = pick(getShape(indices), a->getListDims(indices));
  Shape shape(listSizes.size() + a->windowDims.size());
  for (auto [dim, size] :
       llvm::zip(a->windowDims, pick(*sizes, a->getSpannedDims(operand))))
    shape[dim] = size;
  for (auto [dim, size] :
       llvm::zip(getOtherDims(a->windowDims, std::ssize(shape)), listSizes))
    shape[dim] = size;
  auto [index, starts] = buildAddresses(op.b, *a, operand, indices, shape);
  return op.define(op.b.gather(operand, shape, index, starts, a->startDims));
}

static LogicalResult convertScatter(HloOp &op) {
  if (op.operands.size() != 3 || op.op->getNumRegions() != 1)
    return op.c.unsupported("it scatters into several tensors at once");
  Value operand = op.operands[0], updates = op.operands[2];
  FailureOr<Addressing> a = readAddressing(op);
  if (failed(a) || !checkAddressing(op, *a, operand, op.operands[1]) ||
      !op.check(getShape(updates).size() ==
                    a->windowDims.size() +
                        a->getListDims(op.operands[1]).size(),
                "its updates have the wrong rank"))
    return failure();
  auto [index, starts] =
      buildAddresses(op.b, *a, operand, op.getIndices(1), getShape(updates));
  bool failedBody = false;
  Value result =
      op.b.scatter(operand, updates, index, starts, a->startDims,
                   /*clamp=*/false, [&](ImplicitLocOpBuilder &b, ValueRange x) {
                     return emitRegion(op.c, b, op.op->getRegion(0), x,
                                       x[0].getType(), failedBody)[0];
                   });
  return failedBody ? failure() : op.define(result);
}

static LogicalResult convertDynamicSlice(HloOp &op) {
  bool updates = op.op->getName().stripDialect() == "dynamic_update_slice";
  Value operand = op.operands[0];
  int64_t rank = getRank(operand), first = updates ? 2 : 1;
  Shape sizes = updates ? Shape(getShape(op.operands[1]))
                        : op.getList("slice_sizes", rank, 0);
  if (!op.check(std::ssize(op.operands) == first + rank &&
                    std::ssize(sizes) == rank,
                "it needs a start and a size per dimension"))
    return failure();
  // A dimension that is taken whole can only start at 0.
  SmallVector<Value> starts;
  Shape startDims;
  for (int64_t dim = 0; dim < rank; ++dim)
    if (sizes[dim] != getShape(operand)[dim]) {
      starts.push_back(op.b.broadcast(op.getIndices(first + dim), sizes));
      startDims.push_back(dim);
    }
  ArrayRef<AffineExpr> index = op.b.getMultiDimIdentityMap(rank).getResults();
  return op.define(updates
                       ? op.b.scatter(operand, op.operands[1], index, starts,
                                      startDims, /*clamp=*/true)
                       : op.b.gather(operand, sizes, index, starts, startDims));
}

void addIndexingHandlers(HandlerTable &table) {
  table["gather"] = table["dynamic_gather"] = {convertGather, 2};
  table["scatter"] = {convertScatter, 3};
  table["dynamic_slice"] = {convertDynamicSlice, 1};
  table["dynamic_update_slice"] = {convertDynamicSlice, 2};
}

} // namespace mlir::prof::hlo
