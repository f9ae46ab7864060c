// Ops with a scalar body: reductions, windows, sorts and maps.

#include "HloOp.h"
#include "Scalar.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof::hlo {

static bool checkRegions(HloOp &op, unsigned count) {
  return op.check(op.op->getNumRegions() == count,
                  "it needs " + Twine(count) + " regions");
}

/// Reduces in the results' types, which may be wider than the inputs'.
static LogicalResult defineReduction(HloOp &op, SmallVector<Value> inputs,
                                     ArrayRef<int64_t> dims) {
  SmallVector<Value> inits(ArrayRef(op.operands).take_back(inputs.size()));
  for (auto [i, input, init] : llvm::enumerate(inputs, inits)) {
    input = op.b.convert(input, op.getResultElementType(i));
    init = op.b.convert(init, op.getResultElementType(i));
  }
  bool failedBody = false;
  ReduceOp reduce = op.b.reduce(
      inputs, inits, dims, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        return emitRegion(op.c, b, op.op->getRegion(0), x,
                          getElementTypes(inits), failedBody);
      });
  return failedBody ? failure() : op.define(reduce.getResults());
}

static SmallVector<Value> getInputs(HloOp &op) {
  return SmallVector<Value>(
      ArrayRef(op.operands).take_front(op.operands.size() / 2));
}

static LogicalResult convertReduce(HloOp &op) {
  Shape dims = op.getList("dimensions");
  llvm::sort(dims);
  if (!checkRegions(op, 1) || !op.checkDims(dims, op.operands[0]))
    return failure();
  return defineReduction(op, getInputs(op), dims);
}

namespace {
struct Window {
  Window(HloOp &op, int64_t rank)
      : sizes(op.getList("window_dimensions", rank, 1)),
        strides(op.getList("window_strides", rank, 1, 1)),
        gaps(op.getList("base_dilations", rank, 1, 1)),
        dilations(op.getList("window_dilations", rank, 1, 1)) {
    std::tie(low, high) = op.getPadding(rank);
    for (int64_t &gap : gaps)
      --gap;
  }

  /// Pads `input`, and views it as each window position's dimensions followed
  /// by those that a window spans.
  Value slide(TensorBuilder &b, Value input, Value padding) const {
    Value padded = b.pad(input, padding, low, high, gaps);
    Shape shape;
    SmallVector<AffineExpr> index;
    for (auto [dim, size] : llvm::enumerate(getShape(padded))) {
      int64_t spare = size - (sizes[dim] - 1) * dilations[dim] - 1;
      shape.push_back(spare < 0 ? 0 : spare / strides[dim] + 1);
      index.push_back(b.getAffineDimExpr(dim) * strides[dim]);
    }
    for (int64_t dim : getSpannedDims()) {
      index[dim] =
          index[dim] + b.getAffineDimExpr(shape.size()) * dilations[dim];
      shape.push_back(sizes[dim]);
    }
    return b.view(padded, shape, index);
  }

  Shape getSpannedDims() const {
    return llvm::filter_to_vector<6>(
        llvm::seq(std::ssize(sizes)),
        [&](int64_t dim) { return sizes[dim] > 1; });
  }
  /// Where `slide` puts them.
  Shape getReducedDims() const {
    int64_t rank = std::ssize(sizes);
    return llvm::to_vector<6>(
        llvm::seq(rank, rank + std::ssize(getSpannedDims())));
  }

  Shape sizes, strides, gaps, dilations, low, high;
};
} // namespace

/// JAX writes a cumulative sum as a window as long as its input, which XLA
/// turns back into a scan.
static bool isScan(const Window &window, Value input) {
  Shape spanned = window.getSpannedDims();
  int64_t rank = getRank(input);
  if (spanned.size() != 1 || llvm::count(window.strides, 1) != rank ||
      llvm::count(window.dilations, 1) != rank ||
      llvm::count(window.gaps, 0) != rank)
    return false;
  int64_t dim = spanned[0], size = getShape(input)[dim];
  return window.sizes[dim] == size &&
         std::max(window.low[dim], window.high[dim]) == size - 1 &&
         llvm::count(window.low, 0) + llvm::count(window.high, 0) ==
             2 * rank - 1;
}

/// Of the op's first operand. Its region has `count` results, all alike.
static FailureOr<Value> buildScan(HloOp &op, Value init, int64_t dim,
                                  bool reverse, size_t count = 1) {
  Value input = op.operands[0];
  auto scan = ScanOp::create(op.b, input.getType(), input, init, dim, reverse);
  bool failedBody = false;
  op.b.fillBody(scan.getBody(), getElementTypes({input, input}),
                [&](ImplicitLocOpBuilder &b, ValueRange x) {
                  return SmallVector<Value>{emitRegion(
                      op.c, b, op.op->getRegion(0), x,
                      SmallVector<Type>(count, x[0].getType()), failedBody)[0]};
                });
  if (failedBody)
    return failure();
  return scan.getResult();
}

/// A cumulative sum or the like, whose body works on whole slices and gives its
/// value twice: as the result, and to carry on.
static LogicalResult convertScan(HloOp &op) {
  int64_t dim = op.getInteger("dimension");
  if (!checkRegions(op, 1) || !op.checkDims(dim, op.operands[0]))
    return failure();
  Region &body = op.op->getRegion(0);
  Attribute init = ConstantEvaluator().getElement(op.operands[1]);
  if (op.operands.size() != 2 || op.op->getNumResults() != 2 || !init ||
      !body.hasOneBlock() || body.front().empty() ||
      !llvm::all_equal(body.front().back().getOperands()) ||
      getAttributeText(op.op, "is_associative") != "true")
    return op.c.unsupported("it is no cumulative sum or the like");
  bool reverse = getAttributeText(op.op, "is_reverse") == "true";
  FailureOr<Value> scan = buildScan(op, op.b.splat({}, cast<TypedAttr>(init)),
                                    dim, reverse, /*count=*/2);
  if (failed(scan))
    return failure();
  Shape starts(getRank(*scan)), sizes(getShape(*scan));
  starts[dim] = reverse ? 0 : sizes[dim] - 1;
  sizes[dim] = 1;
  return op.define({*scan, op.b.reshape(op.b.slice(*scan, starts, sizes),
                                        getShape(op.operands[1]))});
}

static LogicalResult convertReduceWindow(HloOp &op) {
  Value first = op.operands[0];
  Window window(op, getRank(first));
  SmallVector<Value> inputs = getInputs(op);
  if (!checkRegions(op, 1) || !op.check(llvm::all_of(inputs,
                                                     [&](Value input) {
                                                       return getShape(input) ==
                                                              getShape(first);
                                                     }),
                                        "its inputs need one shape"))
    return failure();
  if (inputs.size() == 1 && isScan(window, first) &&
      getElementType(first) == op.getResultElementType()) {
    int64_t dim = window.getSpannedDims()[0];
    FailureOr<Value> scan =
        buildScan(op, op.operands[1], dim, /*reverse=*/window.high[dim] > 0);
    return failed(scan) ? failure() : op.define(*scan);
  }
  for (auto [i, input] : llvm::enumerate(inputs))
    input = window.slide(op.b, input, op.operands[inputs.size() + i]);
  return defineReduction(op, inputs, window.getReducedDims());
}

/// Finds each window's chosen element, then scatters the source there.
static LogicalResult convertSelectAndScatter(HloOp &op) {
  TensorBuilder &b = op.b;
  Value input = op.operands[0], source = op.operands[1], init = op.operands[2];
  Window window(op, getRank(input));
  if (!checkRegions(op, 2) || !op.check(getRank(source) == getRank(input),
                                        "its source has the wrong rank"))
    return failure();
  Type i32 = b.getI32Type();
  Value values = window.slide(b, input, init);
  Value inside = window.slide(b, b.splat(getShape(input), b.getI1Type(), 1),
                              b.splat({}, b.getI1Type(), 0));
  Shape spanned = window.getSpannedDims(), extent = pick(window.sizes, spanned);
  Value ordinals = b.broadcast(
      b.reshape(b.convert(b.iota(llvm::product_of(extent), 0), i32), extent),
      getShape(values));

  bool failedBody = false;
  ReduceOp chosen = b.reduce(
      {values, ordinals, inside}, {init, b.splat({}, i32, -1)},
      window.getReducedDims(), [&](ImplicitLocOpBuilder &inner, ValueRange x) {
        Scalar ordinal(inner, x[1]), isInside(inner, x[4]);
        Scalar keeps(inner,
                     emitRegion(op.c, inner, op.op->getRegion(0), {x[0], x[2]},
                                inner.getI1Type(), failedBody)[0]);
        Scalar takes = isInside & (ordinal.equals(ordinal.like(-1)) |
                                   (keeps ^ keeps.like(1)));
        return SmallVector<Value>{takes.select(x[2], x[0]),
                                  takes.select(x[3], x[1])};
      });
  chosen.setOrdered(true);

  SmallVector<AffineExpr> index;
  SmallVector<Value> starts;
  Shape startDims, ordinalStrides = getStrides(extent);
  for (int64_t dim = 0; dim < getRank(input); ++dim) {
    size_t position = llvm::find(spanned, dim) - spanned.begin();
    bool moves = position < spanned.size() || window.low[dim] != 0 ||
                 window.high[dim] != 0;
    index.push_back(moves ? b.getAffineConstantExpr(0)
                          : b.getAffineDimExpr(dim) * window.strides[dim]);
    if (!moves)
      continue;
    startDims.push_back(dim);
    starts.push_back(b.map(
        {chosen.getResult(1), b.iota(getShape(chosen.getResult(1)), dim)},
        [&](ImplicitLocOpBuilder &inner, ValueRange x) -> Value {
          Scalar ordinal(inner, x[0]);
          Scalar start =
              Scalar(inner, x[1]) * static_cast<double>(window.strides[dim]) -
              static_cast<double>(window.low[dim]);
          if (position < spanned.size())
            start = start +
                    (ordinal / static_cast<double>(ordinalStrides[position]))
                        .apply<arith::RemUIOp>(
                            ordinal.like(static_cast<double>(extent[position])))
                        .to(start.getType());
          return ordinal.equals(ordinal.like(-1)).select(start.like(-1), start);
        }));
  }
  Value result = b.scatter(
      b.broadcast(init, getShape(input)), source, index, starts, startDims,
      /*clamp=*/false, [&](ImplicitLocOpBuilder &inner, ValueRange x) {
        return emitRegion(op.c, inner, op.op->getRegion(1), x, x[0].getType(),
                          failedBody)[0];
      });
  return failedBody ? failure() : op.define(result);
}

static SortOp buildSort(TensorBuilder &b, ValueRange inputs, int64_t dim,
                        int64_t kept, ScalarFn goesBefore) {
  Shape shape(getShape(inputs[0]));
  shape[dim] = kept;
  SmallVector<Type> results, arguments;
  for (Type element : getElementTypes(inputs)) {
    results.push_back(RankedTensorType::get(shape, element));
    arguments.append(2, element);
  }
  auto sort = SortOp::create(b, results, inputs, dim);
  b.fillBody(sort.getBody(), arguments,
             [&](ImplicitLocOpBuilder &inner, ValueRange x) {
               return SmallVector<Value>{goesBefore(inner, x)};
             });
  return sort;
}

static LogicalResult convertSort(HloOp &op) {
  int64_t dim = op.getInteger("dimension", -1);
  if (dim < 0)
    dim += getRank(op.operands[0]);
  if (!checkRegions(op, 1) || !op.checkDims(dim, op.operands[0]))
    return failure();
  bool failedBody = false;
  SortOp sort = buildSort(op.b, op.operands, dim, getShape(op.operands[0])[dim],
                          [&](ImplicitLocOpBuilder &b, ValueRange x) {
                            return emitRegion(op.c, b, op.op->getRegion(0), x,
                                              b.getI1Type(), failedBody)[0];
                          });
  return failedBody ? failure() : op.define(sort.getResults());
}

static LogicalResult convertTopK(HloOp &op) {
  Value input = op.operands[0];
  int64_t dim = getRank(input) - 1;
  // The custom call states k only in its results' shape.
  SmallVector<Type> types = lowerResultTypes(op.op);
  if (!op.check(types.size() == 2, "it needs two results"))
    return failure();
  auto declared = dyn_cast<RankedTensorType>(types[0]);
  int64_t k = op.getInteger("k", declared && declared.getRank() > 0
                                     ? declared.getShape().back()
                                     : -1);
  if (op.operands.size() > 1) {
    std::optional<Shape> given = op.c.getIntegers(op.op->getOperand(1));
    if (!given || given->size() != 1)
      return op.c.unsupported("its k is known only at run time");
    k = given->front();
  }
  Type indexType = getElementTypeOrSelf(types[1]);
  if (!op.checkDims(dim, input) || !op.check(k >= 0, "it needs k"))
    return failure();
  bool isUnsigned = hasUnsignedElements(op.op->getOperand(0).getType());
  Value indices = op.b.convert(op.b.iota(getShape(input), dim), indexType);
  return op.define(
      buildSort(op.b, {input, indices}, dim, k,
                [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                  Scalar first(b, x[0]), second(b, x[1]);
                  if (isa<FloatType>(first.getType())) {
                    first = getTotalOrderKey(first);
                    second = getTotalOrderKey(second);
                  }
                  return first.compare(isUnsigned ? arith::CmpIPredicate::ugt
                                                  : arith::CmpIPredicate::sgt,
                                       second);
                })
          .getResults());
}

/// With symbolic shapes, JAX passes the window as five operands of a custom
/// call, and the body as a function.
static LogicalResult convertDynamicReduceWindow(HloOp &op) {
  auto called = dyn_cast_if_present<ArrayAttr>(
      getOpAttribute(op.op, "called_computations"));
  auto name = called && called.size() == 1 ? dyn_cast<SymbolRefAttr>(called[0])
                                           : SymbolRefAttr();
  Operation *body =
      name ? SymbolTable::lookupNearestSymbolFrom(op.op, name) : nullptr;
  if (!op.check(body && body->getNumRegions() == 1,
                "it needs a function to reduce with"))
    return failure();
  OperationState state(op.op->getLoc(), op.op->getName());
  state.addOperands(op.op->getOperands().drop_back(5));
  state.addTypes(op.op->getResultTypes());
  static constexpr std::array kAttributes{"window_dimensions", "window_strides",
                                          "base_dilations", "window_dilations",
                                          "padding"};
  for (auto [attribute, operand] :
       llvm::zip(kAttributes, op.op->getOperands().take_back(5))) {
    std::optional<Shape> values = op.c.getIntegers(operand);
    if (!values)
      return op.c.unsupported("its window is known only at run time");
    state.addAttribute(attribute, op.b.getDenseI64ArrayAttr(*values));
  }
  IRMapping mapping;
  body->getRegion(0).cloneInto(state.addRegion(), mapping);
  OwningOpRef<Operation *> plain = Operation::create(state);
  HloOp converted(op.c, *plain);
  if (failed(convertReduceWindow(converted)))
    return failure();
  return op.define(op.c.get(plain.get()->getResults()));
}

static LogicalResult convertMap(HloOp &op) {
  Type element = op.getResultElementType();
  if (!checkRegions(op, 1))
    return failure();
  bool failedBody = false;
  Value result = op.b.map(op.operands, [&](ImplicitLocOpBuilder &b,
                                           ValueRange x) {
    return emitRegion(op.c, b, op.op->getRegion(0), x, element, failedBody)[0];
  });
  return failedBody ? failure() : op.define(result);
}

void addReductionHandlers(HandlerTable &table) {
  table["reduce"] = {convertReduce, 2};
  table["reduce_window"] = {convertReduceWindow, 2};
  table["select_and_scatter"] = {convertSelectAndScatter, 3};
  table["scan"] = {convertScan, 2};
  table["sort"] = {convertSort, 1};
  table["top_k"] = table["topk"] = table["@mhlo.topk"] =
      table["@TopK"] = {convertTopK, 1};
  table["@stablehlo.dynamic_reduce_window"] = {convertDynamicReduceWindow, 7};
  table["@stablehlo.dynamic_top_k"] = {convertTopK, 2};
  table["map"] = {convertMap, 1};
}

} // namespace mlir::prof::hlo
