#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof {

/// Sizes that are attributes, or values that constants decide.
static FailureOr<Shape> resolve(Converter &c, ArrayRef<OpFoldResult> sizes) {
  Shape resolved;
  for (OpFoldResult size : sizes) {
    std::optional<Shape> value =
        isa<Attribute>(size)
            ? Shape{cast<IntegerAttr>(cast<Attribute>(size)).getInt()}
            : c.getIntegers(cast<Value>(size));
    if (!value)
      return c.unsupported("a size is known only at run time");
    resolved.push_back(value->front());
  }
  return resolved;
}

namespace {
/// A slice as `gather` and `scatter` want it, at its full rank.
struct Slice {
  Shape sizes, startDims;
  SmallVector<AffineExpr> index;
  SmallVector<Value> starts;
};
} // namespace

static FailureOr<Slice> getSlice(Converter &c,
                                 OffsetSizeAndStrideOpInterface op) {
  FailureOr<Shape> sizes = resolve(c, op.getMixedSizes());
  FailureOr<Shape> strides = resolve(c, op.getMixedStrides());
  if (failed(sizes) || failed(strides))
    return failure();
  Slice slice{*sizes};
  for (auto [dim, offset] : llvm::enumerate(op.getMixedOffsets())) {
    slice.index.push_back(c.b.getAffineDimExpr(dim) * (*strides)[dim]);
    if (auto fixed = dyn_cast<Attribute>(offset)) {
      slice.index[dim] = slice.index[dim] + cast<IntegerAttr>(fixed).getInt();
      continue;
    }
    slice.starts.push_back(c.b.broadcast(c.get(cast<Value>(offset)), *sizes));
    slice.startDims.push_back(static_cast<int64_t>(dim));
  }
  return slice;
}

static FailureOr<Value> extractSlice(Converter &c, tensor::ExtractSliceOp op) {
  FailureOr<Slice> slice = getSlice(c, op);
  if (failed(slice))
    return failure();
  Shape reduced;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, size] : llvm::enumerate(slice->sizes))
    if (!dropped.test(dim))
      reduced.push_back(size);
  return c.b.reshape(c.b.gather(c.get(op.getSource()), slice->sizes,
                                slice->index, slice->starts, slice->startDims),
                     reduced);
}

static FailureOr<Value> insertSlice(Converter &c, tensor::InsertSliceOp op) {
  FailureOr<Slice> slice = getSlice(c, op);
  if (failed(slice))
    return failure();
  return c.b.scatter(c.get(op.getDest()),
                     c.b.reshape(c.get(op.getSource()), slice->sizes),
                     slice->index, slice->starts, slice->startDims,
                     /*clamp=*/true);
}

static FailureOr<Value> pad(Converter &c, tensor::PadOp op) {
  FailureOr<Shape> low = resolve(c, op.getMixedLowPad());
  FailureOr<Shape> high = resolve(c, op.getMixedHighPad());
  Value scalar = op.getConstantPaddingValue();
  if (failed(low) || failed(high) || !scalar)
    return c.unsupported("its padding depends on the position");
  if (op.getRegion().isAncestor(scalar.getParentRegion()) &&
      failed(c.convertOp(scalar.getDefiningOp())))
    return failure();
  return c.b.pad(c.get(op.getSource()), c.get(scalar), *low, *high);
}

static FailureOr<Value> convertToValue(Converter &c, Operation *op) {
  TensorBuilder &b = c.b;
  auto withShape = [&](FailureOr<Shape> shape, auto build) -> FailureOr<Value> {
    if (failed(shape))
      return failure();
    return Value(build(*shape));
  };
  auto reshape = [&](const Shape &shape) {
    return b.reshape(c.get(op->getOperand(0)), shape);
  };
  auto atOrigin = [&](ValueRange indices) {
    return SmallVector<AffineExpr>(indices.size(), b.getAffineConstantExpr(0));
  };
  auto allDims = [](ValueRange indices) {
    return getOtherDims({}, std::ssize(indices));
  };
  return llvm::TypeSwitch<Operation *, FailureOr<Value>>(op)
      .Case([&](tensor::EmptyOp empty) {
        return withShape(resolve(c, empty.getMixedSizes()), [&](auto &shape) {
          return UndefinedOp::create(
              b,
              cast<RankedTensorType>(lowerType(empty.getType())).clone(shape));
        });
      })
      .Case([&](tensor::DimOp dim) -> FailureOr<Value> {
        ArrayRef<int64_t> shape = getShape(c.get(dim.getSource()));
        std::optional<Shape> index = c.getIntegers(dim.getIndex());
        if (!index || !areDistinctDims(*index, std::ssize(shape)))
          return c.unsupported("its dimension is not a valid constant");
        return b.splat({}, b.getI64IntegerAttr(shape[index->front()]));
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        Shape shape;
        for (ArrayRef<int64_t> group : collapse.getReassociationIndices())
          shape.push_back(llvm::product_of(
              pick(getShape(c.get(collapse.getSrc())), group)));
        return reshape(shape);
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return withShape(resolve(c, expand.getMixedOutputShape()), reshape);
      })
      .Case([&](tensor::ReshapeOp dynamic) {
        std::optional<Shape> shape = c.getIntegers(dynamic.getShape());
        return withShape(shape ? *shape : c.getDeclaredShape(dynamic), reshape);
      })
      .Case([&](tensor::SplatOp splat) {
        return withShape(c.getDeclaredShape(splat), [&](auto &shape) {
          return b.broadcast(c.get(splat.getInput()), shape);
        });
      })
      .Case([&](tensor::FromElementsOp list) {
        return withShape(c.getDeclaredShape(list), [&](auto &shape) {
          SmallVector<Value> pieces;
          for (Value element : list.getElements())
            pieces.push_back(b.reshape(c.get(element), {1}));
          return pieces.empty()
                     ? Value(UndefinedOp::create(b, lowerType(list.getType())))
                     : b.reshape(b.concat(pieces, 0), shape);
        });
      })
      .Case([&](tensor::ExtractOp extract) {
        ValueRange indices = extract.getIndices();
        return b.gather(c.get(extract.getTensor()), {}, atOrigin(indices),
                        c.get(indices), allDims(indices));
      })
      .Case([&](tensor::InsertOp insert) {
        ValueRange indices = insert.getIndices();
        return b.scatter(c.get(insert.getDest()), c.get(insert.getScalar()),
                         atOrigin(indices), c.get(indices), allDims(indices),
                         /*clamp=*/true);
      })
      .Case([&](tensor::ConcatOp concat) {
        return b.concat(c.get(concat.getInputs()),
                        static_cast<int64_t>(concat.getDim()));
      })
      .Case(
          [&](tensor::ExtractSliceOp slice) { return extractSlice(c, slice); })
      .Case([&](tensor::InsertSliceOp slice) { return insertSlice(c, slice); })
      .Case([&](tensor::PadOp padding) { return pad(c, padding); })
      .Default([&](Operation *) -> FailureOr<Value> {
        return c.unsupported("no lowering for this op");
      });
}

LogicalResult convertTensorOp(Converter &c, Operation *op) {
  FailureOr<Value> result = convertToValue(c, op);
  return failed(result) ? failure() : c.define(op, *result);
}

} // namespace mlir::prof
