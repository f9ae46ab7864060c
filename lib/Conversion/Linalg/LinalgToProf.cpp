// Any structured op, through its indexing maps and body. Each scalar op becomes
// a map over the loops' space; fusion then joins them again.

#include "LinalgMatmuls.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::prof {
namespace {

class StructuredOpConverter {
public:
  StructuredOpConverter(Converter &c, linalg::LinalgOp op, Shape loops)
      : c(c), op(op), loops(std::move(loops)) {}

  LogicalResult convert();

private:
  /// The value of a scalar of the body at every point of the loops.
  Value getLifted(Value scalar);
  LogicalResult lift(Operation *scalarOp);
  /// An op on memrefs leaves its results in them.
  LogicalResult define(ValueRange results);
  FailureOr<SmallVector<Value>> reduce(ArrayRef<Operation *> combiner);
  FailureOr<Value> toResultLayout(Value value, ArrayRef<int64_t> parallel,
                                  OpOperand &init);

  Converter &c;
  linalg::LinalgOp op;
  Shape loops;
  DenseMap<Value, Value> lifted;
};

} // namespace

LogicalResult StructuredOpConverter::define(ValueRange results) {
  if (op->getNumResults() > 0)
    return c.define(op, results);
  for (auto [memref, contents] : llvm::zip(op.getDpsInits(), results))
    if (failed(c.store(memref, contents)))
      return failure();
  return success();
}

Value StructuredOpConverter::getLifted(Value scalar) {
  if (Value known = lifted.lookup(scalar))
    return known;
  if (scalar.getParentBlock() != op.getBlock())
    return lifted[scalar] = c.b.broadcast(c.get(scalar), loops);
  OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(scalar));
  return lifted[scalar] =
             c.b.view(c.get(operand->get()), loops,
                      op.getMatchingIndexingMap(operand).getResults());
}

LogicalResult StructuredOpConverter::lift(Operation *scalarOp) {
  if (scalarOp->getName().getStringRef() == "cf.assert")
    return success();
  if (auto index = dyn_cast<linalg::IndexOp>(scalarOp)) {
    lifted[index] = c.b.iota(loops, static_cast<int64_t>(index.getDim()));
    return success();
  }
  bool readsTensor = isa<tensor::ExtractOp, tensor::DimOp>(scalarOp);
  SmallVector<Value> operands;
  for (Value operand : scalarOp->getOperands()) {
    bool isOutside = operand.getParentBlock() != op.getBlock();
    if ((isOutside && !isSupportedTensor(c.get(operand).getType())) ||
        (isa<ShapedType>(operand.getType()) && !(readsTensor && isOutside)))
      return c.unsupported("its body uses a type that is not supported");
    if (!isa<ShapedType>(operand.getType()))
      operands.push_back(getLifted(operand));
  }
  if (auto extract = dyn_cast<tensor::ExtractOp>(scalarOp)) {
    lifted[extract] = c.b.gather(
        c.get(extract.getTensor()), loops,
        SmallVector<AffineExpr>(operands.size(), c.b.getAffineConstantExpr(0)),
        operands, getOtherDims({}, std::ssize(operands)));
    return success();
  }
  if (auto dim = dyn_cast<tensor::DimOp>(scalarOp);
      dim && dim.getConstantIndex()) {
    int64_t size = getShape(c.get(dim.getSource()))[*dim.getConstantIndex()];
    lifted[dim] = c.b.splat(loops, c.b.getI64IntegerAttr(size));
    return success();
  }
  auto results = liftScalarOp(c, scalarOp, operands, loops);
  if (failed(results))
    return failure();
  for (auto [scalar, tensor] : llvm::zip(scalarOp->getResults(), *results))
    lifted[scalar] = tensor;
  return success();
}

/// `combiner` holds the ops that depend on the accumulators.
FailureOr<SmallVector<Value>>
StructuredOpConverter::reduce(ArrayRef<Operation *> combiner) {
  ArrayRef<BlockArgument> accumulators = op.getRegionOutputArgs();
  SetVector<Value> fed;
  for (Operation *inner : combiner) {
    if (!isa<linalg::YieldOp>(inner) && !isScalarComputation(inner))
      return c.unsupported("it reduces with " +
                           inner->getName().getStringRef());
    for (Value operand : inner->getOperands())
      if (!llvm::is_contained(accumulators, operand) &&
          !llvm::is_contained(combiner, operand.getDefiningOp()))
        fed.insert(operand);
  }
  SmallVector<Value> inputs, inits;
  for (Value scalar : fed)
    inputs.push_back(getLifted(scalar));
  if (inputs.empty())
    inputs.push_back(c.b.splat(loops, c.b.getI1Type(), 0));

  SmallVector<unsigned> reducedLoops;
  op.getReductionDims(reducedLoops);
  Shape reduced(reducedLoops.begin(), reducedLoops.end());
  Shape parallel = getOtherDims(reduced, std::ssize(loops));
  SmallVector<AffineExpr> compressed(loops.size(),
                                     c.b.getAffineConstantExpr(0));
  for (auto [position, loop] : llvm::enumerate(parallel))
    compressed[loop] = c.b.getAffineDimExpr(position);
  for (OpOperand &init : op.getDpsInitsMutable())
    inits.push_back(
        c.b.view(c.get(init.get()), pick(loops, parallel),
                 op.getMatchingIndexingMap(&init)
                     .compose(c.b.getMap(parallel.size(), compressed))
                     .getResults()));

  ReduceOp reduction = c.b.reduce(
      inputs, inits, reduced, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        IRMapping mapping;
        mapping.map(accumulators, x);
        mapping.map(fed, x.drop_front(accumulators.size()));
        auto getOperands = [&](Operation *inner) {
          return llvm::map_to_vector(inner->getOperands(), [&](Value operand) {
            return mapping.lookup(operand);
          });
        };
        for (Operation *inner : combiner.drop_back())
          mapping.map(inner->getResults(),
                      cloneAsScalarOp(b, inner, getOperands(inner)));
        return SmallVector<Value>(getOperands(combiner.back()));
      });
  reduction.setOrdered(!getCombinerIdentity(reduction.getBody()));
  return SmallVector<Value>(reduction.getResults());
}

FailureOr<Value>
StructuredOpConverter::toResultLayout(Value value, ArrayRef<int64_t> parallel,
                                      OpOperand &init) {
  ArrayRef<int64_t> shape = getShape(c.get(init.get()));
  SmallVector<AffineExpr> index(parallel.size(), c.b.getAffineConstantExpr(0));
  AffineMap map = op.getMatchingIndexingMap(&init);
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(expr);
        loop && llvm::is_contained(parallel, loop.getPosition()))
      index[llvm::find(parallel, loop.getPosition()) - parallel.begin()] =
          c.b.getAffineDimExpr(dim);
    else if (shape[dim] != 1)
      return c.unsupported("its result is not indexed by its parallel loops");
  if (llvm::product_of(shape) != getNumElements(value))
    return c.unsupported("it writes a result element more than once");
  return c.b.view(value, shape, index);
}

LogicalResult StructuredOpConverter::convert() {
  if (Value matmul = convertLinalgMatmul(c, op, loops))
    return define(matmul);

  bool reduces = op.getNumReductionLoops() > 0;
  SmallVector<Operation *> combiner;
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (reduces && llvm::any_of(inner.getOperands(), [&](Value operand) {
          return llvm::is_contained(op.getRegionOutputArgs(), operand) ||
                 llvm::is_contained(combiner, operand.getDefiningOp());
        }))
      combiner.push_back(&inner);
    else if (failed(lift(&inner)))
      return failure();
  }
  combiner.push_back(op.getBlock()->getTerminator());

  FailureOr<SmallVector<Value>> results = SmallVector<Value>();
  if (reduces)
    results = reduce(combiner);
  else
    for (Value yielded : combiner.back()->getOperands())
      results->push_back(getLifted(yielded));
  if (failed(results))
    return failure();
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  for (auto [result, init] : llvm::zip(*results, op.getDpsInitsMutable())) {
    FailureOr<Value> placed =
        toResultLayout(result, Shape(parallel.begin(), parallel.end()), init);
    if (failed(placed))
      return failure();
    result = *placed;
  }
  return define(*results);
}

static LogicalResult convertSoftmax(Converter &c, linalg::SoftmaxOp op) {
  TensorBuilder &b = c.b;
  Value input = c.get(op.getInput());
  auto dim = static_cast<int64_t>(op.getDimension());
  auto spread = [&](Value row) {
    return b.broadcast(row, getShape(input), getOtherDims(dim, getRank(input)));
  };
  ReduceOp largest = b.reduce(
      input, b.splat({}, getElementType(input), -INFINITY), dim,
      [](ImplicitLocOpBuilder &b, ValueRange x) {
        return SmallVector<Value>{arith::MaximumFOp::create(b, x[0], x[1])};
      });
  Value powers = b.map({input, spread(largest.getResult(0))},
                       [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                         return math::ExpOp::create(
                             b, arith::SubFOp::create(b, x[0], x[1]));
                       });
  return c.define(op, b.map({powers, spread(b.sum(powers, dim))},
                            [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                              return arith::DivFOp::create(b, x[0], x[1]);
                            }));
}

LogicalResult convertLinalgOp(Converter &c, Operation *op) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return convertSoftmax(c, softmax);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  SmallVector<Value> operands = c.get(op->getOperands());
  if (!structured ||
      !llvm::all_of(ValueRange(operands).getTypes(), isSupportedTensor))
    return c.unsupported("no lowering for this op");
  Shape loops(structured.getNumLoops(), -1);
  for (auto [map, operand] :
       llvm::zip(structured.getIndexingMapsArray(), operands))
    for (auto [expr, size] : llvm::zip(map.getResults(), getShape(operand)))
      if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
        int64_t &loop = loops[dim.getPosition()];
        if (loop >= 0 && loop != size)
          return c.invalid("its operands disagree on a size: " + Twine(loop) +
                           " and " + Twine(size));
        loop = size;
      }
  if (!isSupportedShape(loops))
    return c.unsupported("its loops' sizes are unknown or too large");
  return StructuredOpConverter(c, structured, loops).convert();
}

} // namespace mlir::prof
