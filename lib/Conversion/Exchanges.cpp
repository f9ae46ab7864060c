// For one rank of several, a collective is an exchange of flat buffers, between
// the transposes that put each peer's block in one piece.

#include "StableHLO/HloOp.h"
#include "prof/Sharding/Sharding.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

static Value exchange(TensorBuilder &b, Value input, ArrayRef<int64_t> shape,
                      ExchangeKind kind, ArrayRef<int64_t> group,
                      Reduction reduction = Reduction::None,
                      StringRef element = "") {
  return ExchangeOp::create(b, getTensorType(input).clone(shape), input, kind,
                            group, reduction, element);
}

/// Splits a dimension in `parts`, which become a new first dimension.
static Value splitOff(TensorBuilder &b, Value input, int64_t dim,
                      int64_t parts) {
  Shape shape(getShape(input));
  shape[dim] /= parts;
  shape.insert(shape.begin() + dim, parts);
  Shape order = getOtherDims(dim, std::ssize(shape));
  order.insert(order.begin(), dim);
  return b.transpose(b.reshape(input, shape), order);
}

/// Joins the first dimension into the one that is `dim` without it.
static Value joinInto(TensorBuilder &b, Value input, int64_t dim) {
  Shape shape(getShape(input).drop_front()),
      order = getOtherDims(int64_t{0}, getRank(input));
  shape[dim] *= getShape(input)[0];
  order.insert(order.begin() + dim, 0);
  return b.reshape(b.transpose(input, order), shape);
}

static Value gatherAlong(TensorBuilder &b, Value input, int64_t dim,
                         ArrayRef<int64_t> group) {
  Shape shape(getShape(input));
  shape.insert(shape.begin(), std::ssize(group));
  return joinInto(b, exchange(b, input, shape, ExchangeKind::AllGather, group),
                  dim);
}

/// `None` unless it is one that MPI and NCCL have.
static Reduction getReduction(Operation *op) {
  std::string name =
      op->getNumRegions() == 0 ? getAttributeText(op, "reduction") : "";
  if (op->getNumRegions() == 0)
    name = name.empty() ? "sum"
                        : StringRef(name)
                              .rtrim('>')
                              .substr(name.find_last_of("< ") + 1)
                              .str();
  else if (Region &body = op->getRegion(0);
           body.hasOneBlock() && llvm::hasNItems(body.front(), 2))
    name = body.front().front().getName().stripDialect();
  bool isBoolean = getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return llvm::StringSwitch<Reduction>(name)
      .Cases({"add", "sum"}, isBoolean ? Reduction::Max : Reduction::Sum)
      .Cases({"multiply", "product"}, Reduction::Product)
      .Cases({"maximum", "max"}, Reduction::Max)
      .Cases({"minimum", "min"}, Reduction::Min)
      .Case("or", isBoolean ? Reduction::Max : Reduction::None)
      .Case("and", isBoolean ? Reduction::Min : Reduction::None)
      .Default(Reduction::None);
}

static FailureOr<Value> convertOne(Converter &c, Operation *op, Value source,
                                   Type resultType, ArrayRef<int64_t> group) {
  TensorBuilder &b = c.b;
  CollectiveKind kind = *getCollectiveKind(op);
  Reduction reduction = Reduction::None;
  Value input = c.get(source);
  if (!isSupportedTensor(input.getType()))
    return c.unsupported("its operand's type is not supported");
  // A sum may be taken in a wider type than its operand's.
  if (Type wide = getElementTypeOrSelf(lowerType(resultType));
      wide != getElementType(input) && isSupportedElementType(wide))
    input = b.map(input, [&](ImplicitLocOpBuilder &inner, ValueRange x) {
      return convertScalar(inner, x[0], wide,
                           hasUnsignedElements(source.getType()));
    });
  std::string element =
      llvm::formatv("{0}{1}", hasUnsignedElements(source.getType()) ? "u" : "",
                    getElementType(input));
  if (kind == CollectiveKind::AllReduce ||
      kind == CollectiveKind::ReduceScatter)
    if (reduction = getReduction(op);
        reduction == Reduction::None || StringRef(element).starts_with("f8"))
      return c.unsupported("only a sum, product, minimum or maximum of at "
                           "least 16-bit floats or of integers is run");
  int64_t parts = std::ssize(group), split = -1, joined = -1;
  for (auto [dim, names] :
       {std::pair(&split, std::array{"scatter_dimension", "scatter_axis",
                                     "split_dimension", "split_axis"}),
        {&joined, std::array{"all_gather_dim", "gather_axis",
                             "concat_dimension", "concat_axis"}}})
    for (const char *name : names)
      if (auto value =
              dyn_cast_if_present<IntegerAttr>(getOpAttribute(op, name)))
        *dim =
            static_cast<int64_t>(value.getValue().getLimitedValue(INT32_MAX));
  bool splits = kind == CollectiveKind::ReduceScatter ||
                kind == CollectiveKind::AllToAll,
       joins = kind == CollectiveKind::AllGather ||
               kind == CollectiveKind::AllToAll;
  if ((splits && (!areDistinctDims(split, getRank(input)) ||
                  getShape(input)[split] % parts != 0)) ||
      (joins && !areDistinctDims(joined, getRank(input))))
    return c.invalid("its dimensions do not fit its operand and its group");
  if (splits)
    input = splitOff(b, input, split, parts);
  ArrayRef<int64_t> shape = getShape(input);
  if (kind == CollectiveKind::AllGather)
    return gatherAlong(b, input, joined, group);
  if (kind == CollectiveKind::AllToAll)
    return joinInto(b, exchange(b, input, shape, ExchangeKind::AllToAll, group),
                    joined);
  if (kind == CollectiveKind::CollectiveBroadcast)
    return exchange(b, input, shape, ExchangeKind::Broadcast, group);
  if (kind == CollectiveKind::CollectivePermute ||
      kind == CollectiveKind::Shift)
    return exchange(b, input, shape, ExchangeKind::SendRecv, group);
  if (reduction == Reduction::None)
    return c.unsupported("this collective is not run");
  return exchange(b, input, shape.drop_front(splits),
                  splits ? ExchangeKind::ReduceScatter
                         : ExchangeKind::AllReduce,
                  group, reduction, element);
}

LogicalResult convertToExchanges(Converter &c, Operation *op,
                                 DenseIntElementsAttr devices) {
  const Rank &rank = *c.options.rank;
  CollectiveKind kind = *getCollectiveKind(op);
  if (!devices || op->getNumOperands() != op->getNumResults())
    return c.unsupported("the devices that it joins are not known");
  Shape all(devices.getValues<int64_t>());
  if (int64_t last = *llvm::max_element(all); last >= rank.count)
    return c.invalid(llvm::formatv(
        "it uses device {0}, and {1} ranks were started", last, rank.count));
  bool arePairs = kind == CollectiveKind::CollectivePermute ||
                  kind == CollectiveKind::Shift;
  Shape group(arePairs ? 2 : 0, -1);
  for (ArrayRef<int64_t> rest = all; !rest.empty();) {
    ArrayRef<int64_t> row =
        rest.take_front(devices.getType().getShape().back());
    rest = rest.drop_front(row.size());
    if (arePairs && row.back() == rank.number)
      group[0] = row.front();
    if (arePairs && row.front() == rank.number)
      group[1] = row.back();
    if (!arePairs && llvm::is_contained(row, rank.number))
      group = llvm::filter_to_vector<6>(
          row, [](int64_t device) { return device >= 0; });
  }
  if (group.empty() && kind != CollectiveKind::CollectiveBroadcast)
    return c.invalid(llvm::formatv(
        "{0} ranks were started, and it has no group for rank {1}", rank.count,
        rank.number));
  SmallVector<Value> results;
  for (Value operand : op->getOperands()) {
    FailureOr<Value> result = convertOne(
        c, op, operand, op->getResult(results.size()).getType(), group);
    if (failed(result))
      return failure();
    results.push_back(*result);
  }
  return c.define(op, results);
}

FailureOr<SmallVector<Value>> crossManualBoundary(Converter &c, Operation *op,
                                                  ValueRange values,
                                                  bool enters) {
  const Rank &rank = *c.options.rank;
  std::string manual = getAttributeText(op, "manual_axes");
  SmallVector<Value> crossed(values);
  for (auto [position, value] : llvm::enumerate(crossed)) {
    llvm::Expected<Sharding> sharding = Sharding::fromSdy(
        getOpAttribute(op, enters ? "in_shardings" : "out_shardings"), op,
        position);
    if (!sharding)
      return c.invalid(llvm::toString(sharding.takeError()));
    const Mesh &mesh = sharding->mesh;
    if (mesh.getSize() != rank.count)
      return c.invalid(llvm::formatv(
          "its mesh ({0}) has {1} devices, and {2} ranks were started",
          mesh.describe(), mesh.getSize(), rank.count));
    for (auto [dim, axes] : llvm::enumerate(sharding->dims)) {
      llvm::erase_if(axes, [&](int axis) {
        return !StringRef(manual).contains('"' + mesh.axes[axis].name + '"');
      });
      if (axes.empty())
        continue;
      if (!mesh.findProblem(axes).empty() ||
          !isSupportedTensor(value.getType()) ||
          std::ssize(sharding->dims) > getRank(value))
        return c.invalid("a sharding does not fit its tensor");
      SmallVector<Shape, 0> groups = mesh.getGroups(axes);
      const Shape &group = *llvm::find_if(groups, [&](const Shape &each) {
        return llvm::is_contained(each, rank.number);
      });
      if (!enters) {
        value = gatherAlong(c.b, value, static_cast<int64_t>(dim), group);
        continue;
      }
      Shape sizes(getShape(value)), starts(sizes.size());
      sizes[dim] /= std::ssize(group);
      starts[dim] =
          sizes[dim] * (llvm::find(group, rank.number) - group.begin());
      // Hidden, so that every rank merges the same ops.
      value = c.b.slice(value, starts, sizes);
      value = BarrierOp::create(c.b, value.getType(), value);
    }
  }
  return crossed;
}

} // namespace mlir::prof
