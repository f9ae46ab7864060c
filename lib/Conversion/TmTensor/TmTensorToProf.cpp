// torch-mlir's scatters, scans and sorts. The dialect is not registered, so
// nothing about an op can be taken for granted.

#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/Shapes.h"

namespace mlir::prof {

/// Whether the op's region is scalar arithmetic from these types to that one.
static bool hasPlainBody(Operation *op, TypeRange arguments, Type result) {
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return false;
  Block &block = op->getRegion(0).front();
  auto isScalar = [](Type type) {
    return !isa<ShapedType>(type) && isSupportedElementType(type);
  };
  auto isAtHand = [&](Value value) {
    return value.getParentBlock() == &block ||
           (value.getDefiningOp<arith::ConstantOp>() &&
            isScalar(value.getType()));
  };
  return !block.empty() && llvm::equal(block.getArgumentTypes(), arguments) &&
         llvm::equal(block.back().getOperandTypes(), ArrayRef(result)) &&
         llvm::all_of(block, [&](Operation &inner) {
           return llvm::all_of(inner.getOperands(), isAtHand) &&
                  (&inner == &block.back() ||
                   (llvm::is_contained({"arith", "math"},
                                       inner.getName().getDialectNamespace()) &&
                    llvm::all_of(inner.getResultTypes(), isScalar)));
         });
}

static Value emitBody(ImplicitLocOpBuilder &b, Operation *op,
                      ValueRange arguments) {
  Block &block = op->getRegion(0).front();
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &inner : block) {
    for (Value operand : inner.getOperands())
      if (!mapping.contains(operand))
        b.clone(*operand.getDefiningOp(), mapping)->setLoc(b.getLoc());
    if (&inner != &block.back())
      b.clone(inner, mapping)->setLoc(b.getLoc());
  }
  return mapping.lookup(block.back().getOperand(0));
}

static std::optional<int64_t> getDimension(Operation *op, Value tensor) {
  auto dim = dyn_cast_if_present<IntegerAttr>(getOpAttribute(op, "dimension"));
  if (!dim || dim.getValue().uge(getRank(tensor)))
    return std::nullopt;
  return dim.getValue().getZExtValue();
}

/// Row n of `updates` goes to where row n of `indices` says.
static LogicalResult convertScatter(Converter &c, Operation *op, Value updates,
                                    Value indices, Value input) {
  auto map = dyn_cast_if_present<DenseI64ArrayAttr>(
      getOpAttribute(op, "dimension_map"));
  int64_t rank = getRank(input), windowRank = getRank(updates) - 1;
  if (!map || windowRank < 0 || windowRank > rank ||
      !areDistinctDims(map.asArrayRef(), rank) ||
      !isa<IntegerType>(getElementType(indices)) ||
      getShape(indices) !=
          ArrayRef<int64_t>({getShape(updates)[0], map.size()}))
    return c.invalid(
        "its updates, indices and dimension_map do not fit together");
  Type element = getElementType(input);
  if (getElementType(updates) != element ||
      !hasPlainBody(op, {element, element}, element))
    return c.unsupported("its body is not a plain scalar computation");
  TensorBuilder &b = c.b;
  SmallVector<AffineExpr> index(rank - windowRank, b.getAffineConstantExpr(0));
  for (int64_t dim = 1; dim <= windowRank; ++dim)
    index.push_back(b.getAffineDimExpr(dim));
  SmallVector<Value> starts;
  for (int64_t column = 0; column < map.size(); ++column)
    starts.push_back(
        b.view(b.convert(indices, b.getI64Type()), getShape(updates),
               {b.getAffineDimExpr(0), b.getAffineConstantExpr(column)}));
  return c.define(op, b.scatter(input, updates, index, starts, map.asArrayRef(),
                                /*clamp=*/false,
                                [&](ImplicitLocOpBuilder &inner, ValueRange x) {
                                  return emitBody(inner, op, {x[1], x[0]});
                                }));
}

/// The second result is the last step of the first.
static LogicalResult convertScan(Converter &c, Operation *op, Value input) {
  std::optional<int64_t> dim = getDimension(op, input);
  if (!dim || getShape(input)[*dim] == 0)
    return c.invalid("it needs a dimension of its input that is not empty");
  Type element = getElementType(input);
  TypedAttr identity = hasPlainBody(op, {element, element}, element)
                           ? getCombinerIdentity(op->getRegion(0))
                           : TypedAttr();
  TensorBuilder &b = c.b;
  if (!identity || getOpAttribute(op, "inclusive") != b.getBoolAttr(true))
    return c.unsupported("it is not an inclusive sum, product or extreme");
  auto scan = ScanOp::create(b, input.getType(), input, b.splat({}, identity),
                             *dim, /*reverse=*/false);
  b.fillBody(scan.getBody(), {element, element},
             [&](ImplicitLocOpBuilder &inner, ValueRange x) {
               return SmallVector<Value>{emitBody(inner, op, x)};
             });
  Shape starts(getRank(input), 0), sizes(getShape(input));
  starts[*dim] = std::exchange(sizes[*dim], 1) - 1;
  Value last = b.reshape(b.slice(scan, starts, sizes),
                         pick(sizes, getOtherDims(*dim, getRank(input))));
  return c.define(op, {scan, last});
}

static LogicalResult convertSort(Converter &c, Operation *op,
                                 ValueRange inputs) {
  std::optional<int64_t> dim = getDimension(op, inputs[0]);
  if (!dim)
    return c.invalid("it needs a dimension of its operands");
  SmallVector<Type> pairs;
  for (Type element : getElementTypes(inputs))
    pairs.append(2, element);
  if (!hasPlainBody(op, pairs, c.b.getI1Type()))
    return c.unsupported("its body is not a plain scalar computation");
  auto sort = SortOp::create(c.b, inputs.getTypes(), inputs, *dim);
  // torch-mlir's comparison also holds for equal elements, and ours must not.
  c.b.fillBody(
      sort.getBody(), pairs, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        SmallVector<Value> swapped(x);
        for (size_t i = 0; i < swapped.size(); i += 2)
          std::swap(swapped[i], swapped[i + 1]);
        Value forth = emitBody(b, op, x), back = emitBody(b, op, swapped);
        return SmallVector<Value>{
            arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, forth, back)};
      });
  return c.define(op, sort.getResults());
}

LogicalResult convertTmTensorOp(Converter &c, Operation *op) {
  SmallVector<Value> operands = c.get(op->getOperands());
  StringRef name = op->getName().stripDialect();
  if (op->getNumResults() > 0 &&
      llvm::all_of(ValueRange(operands).getTypes(), isSupportedTensor)) {
    if (name == "scatter" && operands.size() == 3)
      return convertScatter(c, op, operands[0], operands[1], operands[2]);
    if (name == "scan" && operands.size() == 3)
      return convertScan(c, op, operands[0]);
    if (name == "sort" && !operands.empty())
      return convertSort(c, op, operands);
  }
  return c.unsupported("no lowering for this op");
}

} // namespace mlir::prof
