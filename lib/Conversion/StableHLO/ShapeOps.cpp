// Ops that make, rearrange or reinterpret tensors.

#include "../RunCounts.h"
#include "HloOp.h"
#include "Scalar.h"

namespace mlir::prof::hlo {

static LogicalResult convertConstantOp(HloOp &op) {
  FailureOr<Value> value =
      convertConstant(op.c, getOpAttribute(op.op, "value"));
  if (failed(value))
    return failure();
  // chlo.constant_like takes its operand's shape.
  return op.define(op.operands.empty()
                       ? *value
                       : op.b.broadcast(*value, getShape(op.operands[0])));
}

static LogicalResult convertIota(HloOp &op) {
  FailureOr<Shape> shape = op.getResultShape(0);
  int64_t dim = op.getInteger("iota_dimension");
  Type element = op.getResultElementType();
  if (failed(shape) || !op.isValid())
    return failure();
  return op.define(op.b.convert(op.b.iota(*shape, dim), element));
}

static LogicalResult convertReshape(HloOp &op) {
  FailureOr<Shape> shape = op.getResultShape(1);
  return failed(shape) ? failure()
                       : op.define(op.b.reshape(op.operands[0], *shape));
}

static LogicalResult convertBroadcastInDim(HloOp &op) {
  FailureOr<Shape> shape = op.getResultShape(1);
  Value input = op.operands[0];
  Shape dims = op.getList("broadcast_dimensions", getRank(input), 0);
  if (failed(shape) || !op.check(areDistinctDims(dims, std::ssize(*shape)),
                                 "a dimension is repeated or out of range"))
    return failure();
  for (auto [dim, size] : llvm::zip(dims, getShape(input)))
    if (!op.check(size == 1 || size == (*shape)[dim],
                  "it cannot broadcast size " + Twine(size) + " to " +
                      Twine((*shape)[dim])))
      return failure();
  return op.define(op.b.broadcast(input, *shape, dims));
}

static LogicalResult convertBroadcast(HloOp &op) {
  Shape shape = op.getList("broadcast_sizes");
  llvm::append_range(shape, getShape(op.operands[0]));
  return op.define(op.b.broadcast(op.operands[0], shape));
}

static LogicalResult convertTranspose(HloOp &op) {
  Shape order = op.getList("permutation", getRank(op.operands[0]), 0);
  return op.checkDims(order, op.operands[0])
             ? op.define(op.b.transpose(op.operands[0], order))
             : failure();
}

static LogicalResult convertReverse(HloOp &op) {
  Shape dims = op.getList("dimensions");
  return op.checkDims(dims, op.operands[0])
             ? op.define(op.b.reverse(op.operands[0], dims))
             : failure();
}

/// Three lists of one value per dimension: the op's attributes, or in its
/// dynamic form, its last three operands.
static FailureOr<std::array<Shape, 3>>
getThreeLists(HloOp &op, bool isDynamic, std::array<StringRef, 3> names) {
  int64_t rank = getRank(op.operands[0]);
  std::array<Shape, 3> lists;
  for (unsigned i : {0, 1, 2}) {
    std::optional<Shape> list =
        isDynamic ? op.c.getIntegers(op.op->getOperands().take_back(3)[i])
                  : op.getList(names[i], rank, INT32_MIN);
    if (!list)
      return op.c.unsupported("a size is known only at run time");
    if (!op.check(std::ssize(*list) == rank, "it needs a value per dimension"))
      return failure();
    lists[i] = *list;
  }
  return lists;
}

static LogicalResult convertSlice(HloOp &op) {
  auto lists = getThreeLists(op, op.operands.size() == 4,
                             {"start_indices", "limit_indices", "strides"});
  if (failed(lists))
    return failure();
  auto &[starts, sizes, strides] = *lists;
  for (auto [start, size, stride] : llvm::zip(starts, sizes, strides)) {
    if (!op.check(stride > 0 && size >= start, "a range runs backwards"))
      return failure();
    size = llvm::divideCeilSigned(size - start, stride);
  }
  return op.define(op.b.slice(op.operands[0], starts, sizes, strides));
}

static LogicalResult convertPad(HloOp &op) {
  auto lists = getThreeLists(
      op, op.operands.size() == 5,
      {"edge_padding_low", "edge_padding_high", "interior_padding"});
  if (failed(lists))
    return failure();
  auto &[low, high, interior] = *lists;
  return op.define(
      op.b.pad(op.operands[0], op.operands[1], low, high, interior));
}

static LogicalResult convertConcatenate(HloOp &op) {
  int64_t dim = op.getInteger("dimension");
  return op.checkDims(dim, op.operands[0])
             ? op.define(op.b.concat(op.operands, dim))
             : failure();
}

static LogicalResult convertDimensionSize(HloOp &op) {
  int64_t dim = op.getInteger("dimension");
  Type element = op.getResultElementType();
  if (!op.checkDims(dim, op.operands[0]))
    return failure();
  return op.define(op.b.splat(
      {}, element, static_cast<double>(getShape(op.operands[0])[dim])));
}

/// TensorFlow sets sizes that are static already.
static LogicalResult convertSetDimensionSize(HloOp &op) {
  int64_t dim = op.getInteger("dimension");
  if (!op.checkDims(dim, op.operands[0]))
    return failure();
  if (op.c.getIntegers(op.op->getOperand(1)) !=
      Shape{getShape(op.operands[0])[dim]})
    return op.c.unsupported("it makes a size dynamic");
  return op.define(op.operands[0]);
}

static LogicalResult convertCopy(HloOp &op) {
  return op.define(op.operands[0]);
}

/// Between widths, the narrow side has one more, last, dimension.
static LogicalResult convertBitcast(HloOp &op) {
  TensorBuilder &b = op.b;
  Value input = op.operands[0];
  Type to = op.getResultElementType();
  unsigned toWidth = to.getIntOrFloatBitWidth();
  unsigned fromWidth = getElementType(input).getIntOrFloatBitWidth();
  Shape shape(getShape(input));
  if (toWidth < fromWidth) {
    shape.push_back(fromWidth / toWidth);
    int64_t last = getRank(input);
    return op.define(b.map(
        {b.broadcast(input, shape, getOtherDims({}, last)),
         b.iota(shape, last)},
        [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Value {
          Scalar bits = Scalar(inner, x[0]).asInteger();
          Scalar shift = (Scalar(inner, x[1]) * toWidth).to(bits.getType());
          Scalar part = bits.apply<arith::ShRUIOp>(shift);
          return Scalar(inner, arith::TruncIOp::create(
                                   inner, inner.getIntegerType(toWidth), part))
              .bitcast(to);
        }));
  }
  SmallVector<Value> parts{input};
  if (toWidth > fromWidth) {
    if (!op.check(!shape.empty() && shape.back() * fromWidth == toWidth,
                  "its last dimension must fill the wider type"))
      return failure();
    parts.clear();
    SmallVector<AffineExpr> index(
        b.getMultiDimIdentityMap(shape.size()).getResults());
    for (int64_t part : llvm::seq(shape.back())) {
      index.back() = b.getAffineConstantExpr(part);
      parts.push_back(b.view(input, ArrayRef(shape).drop_back(), index));
    }
  }
  return op.define(
      b.map(parts, [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Value {
        auto widen = [&](Value part) {
          return Scalar(inner, part)
              .asInteger()
              .to(inner.getIntegerType(toWidth));
        };
        Scalar bits = widen(x[0]);
        for (unsigned part = 1; part < x.size(); ++part)
          bits = bits | (widen(x[part]) << (part * fromWidth));
        return bits.bitcast(to);
      }));
}

static LogicalResult convertBarrier(HloOp &op) {
  for (Value &operand : op.operands)
    operand = BarrierOp::create(op.b, operand.getType(), operand);
  return op.define(op.operands);
}

/// Every device runs the same kernels, so for timing this is device 0.
static LogicalResult convertDeviceNumber(HloOp &op) {
  const std::optional<Rank> &rank = op.c.options.rank;
  if (!rank) {
    Value number = op.b.splat({}, op.getResultElementType(), 0);
    if (auto constant = getStorage(number).getDefiningOp<ConstantOp>();
        constant && getElementType(number).isInteger(32))
      constant->setAttr(kDeviceNumberAttr,
                        op.b.getStringAttr(op.op->getName().stripDialect()));
    return op.define(number);
  }
  auto given = op.op->getParentOfType<ModuleOp>()->getAttrOfType<IntegerAttr>(
      "mhlo.num_partitions");
  int partitions =
      given ? std::max(
                  static_cast<int>(given.getValue().getLimitedValue(INT32_MAX)),
                  1)
            : 1;
  int number = op.op->getName().stripDialect() == "replica_id"
                   ? rank->number / partitions
                   : rank->number % partitions;
  // Hidden, so that every rank merges the same ops.
  Value value = op.b.splat({}, op.getResultElementType(), number);
  return op.define(BarrierOp::create(op.b, value.getType(), value).getResult());
}

static LogicalResult convertShardBoundary(HloOp &op) {
  FailureOr<Shape> shape = op.getResultShape();
  if (failed(shape))
    return failure();
  Value value = op.operands[0];
  if (getShape(value) != ArrayRef(*shape))
    value = ShardOp::create(op.b, getTensorType(value).clone(*shape), value);
  return op.define(value);
}

void addShapeHandlers(HandlerTable &table) {
  table["constant"] = table["constant_like"] = {convertConstantOp, 0};
  table["iota"] = table["dynamic_iota"] = {convertIota, 0};
  table["reshape"] = table["dynamic_reshape"] = {convertReshape, 1};
  table["broadcast_in_dim"] =
      table["dynamic_broadcast_in_dim"] = {convertBroadcastInDim, 1};
  table["broadcast"] = {convertBroadcast, 1};
  table["transpose"] = {convertTranspose, 1};
  table["reverse"] = {convertReverse, 1};
  table["slice"] = table["real_dynamic_slice"] = {convertSlice, 1};
  table["pad"] = table["dynamic_pad"] = {convertPad, 2};
  table["concatenate"] = {convertConcatenate, 1};
  table["get_dimension_size"] = {convertDimensionSize, 1};
  table["set_dimension_size"] = {convertSetDimensionSize, 2};
  table["copy"] = {convertCopy, 1};
  table["bitcast_convert"] = {convertBitcast, 1};
  table["optimization_barrier"] = {convertBarrier, 0};
  table["partition_id"] = table["replica_id"] = {convertDeviceNumber, 0};
  table["@SPMDFullToShardShape"] = table["@SPMDShardToFullShape"] =
      table["all_slice"] = {convertShardBoundary, 1};
}

} // namespace mlir::prof::hlo
