// The ops that libraries run: matmuls, convolutions and FFTs.

#include "HloOp.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::hlo {

StringAttr getPrecision(HloOp &op) {
  std::string text = getAttributeText(op.op, "algorithm");
  if (!text.empty())
    return op.b.getStringAttr(StringRef(text).split('<').second.rtrim('>'));
  text = getAttributeText(op.op, "precision_config");
  for (StringRef level : {"HIGHEST", "HIGH"})
    if (StringRef(text).contains(level))
      return op.b.getStringAttr(level.lower());
  return op.b.getStringAttr("default");
}

/// Matmuls sign-extend integers, and do not mix them with floats.
static void widenOperands(HloOp &op) {
  Type result = op.getResultElementType();
  for (unsigned side : {0, 1}) {
    Value &operand = op.operands[side];
    bool isUnsigned = hasUnsignedElements(op.op->getOperand(side).getType());
    if (getElementType(operand) != result &&
        (isUnsigned ||
         isa<FloatType>(getElementType(operand)) != isa<FloatType>(result)))
      operand = op.b.map(operand, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        return convertScalar(b, x[0], result, isUnsigned);
      });
  }
}

static LogicalResult convertDot(HloOp &op) {
  std::string text = getAttributeText(op.op, "dot_dimension_numbers");
  std::array<Shape, 2> shared;
  size_t batchCount = 0;
  for (auto [side, name] : {std::pair{0, "lhs"}, {1, "rhs"}}) {
    shared[side] =
        op.getField(text, std::string(name) + "_batching_dimensions");
    op.check(side == 0 || shared[1].size() == batchCount,
             "its operands need equally many batching dimensions");
    batchCount = shared[side].size();
    shared[side].append(
        op.getField(text, std::string(name) + "_contracting_dimensions"));
  }
  if (op.op->getName().stripDialect() == "dot")
    shared = {Shape{getRank(op.operands[0]) - 1}, Shape{0}};
  if (!op.checkDims(shared[0], op.operands[0]) ||
      !op.checkDims(shared[1], op.operands[1]) ||
      !op.check(shared[0].size() == shared[1].size(),
                "its operands need equally many contracting dimensions"))
    return failure();

  std::array<Shape, 2> labels;
  Shape result = getOtherDims({}, static_cast<int64_t>(batchCount));
  int64_t next = std::ssize(shared[0]);
  for (unsigned side : {0, 1})
    for (int64_t dim = 0; dim < getRank(op.operands[side]); ++dim) {
      const int64_t *found = llvm::find(shared[side], dim);
      if (found == shared[side].end())
        result.push_back(next++);
      labels[side].push_back(found == shared[side].end()
                                 ? result.back()
                                 : found - shared[side].begin());
    }
  widenOperands(op);
  return op.define(op.b.contract(op.operands[0], op.operands[1], labels[0],
                                 labels[1], result, op.getResultElementType(),
                                 getPrecision(op)));
}

static LogicalResult convertEinsum(HloOp &op) {
  auto config =
      dyn_cast_if_present<StringAttr>(getOpAttribute(op.op, "einsum_config"));
  auto [inputs, result] = (config ? config.getValue() : "").split("->");
  auto [lhs, rhs] = inputs.split(',');
  for (char label : inputs)
    if (label != ',' &&
        (!llvm::isAlpha(label) || lhs.count(label) > 1 ||
         rhs.count(label) > 1 || inputs.count(label) + result.count(label) < 2))
      return op.c.unsupported("its formula is not a plain product");
  widenOperands(op);
  return op.define(op.b.contract(
      op.operands[0], op.operands[1], Shape(lhs.begin(), lhs.end()),
      Shape(rhs.begin(), rhs.end()), Shape(result.begin(), result.end()),
      op.getResultElementType(), getPrecision(op)));
}

static LogicalResult convertConvolution(HloOp &op) {
  ConvolutionDims layouts =
      ConvolutionDims::read(op.op).value_or(ConvolutionDims());
  const Shape &inputDims = layouts.input, &filterDims = layouts.filter,
              &resultDims = layouts.result;
  int64_t rank = getRank(op.operands[0]), spatial = rank - 2;
  for (const Shape &dims : {inputDims, filterDims, resultDims})
    if (!op.check(spatial >= 0 && getRank(op.operands[1]) == rank &&
                      std::ssize(dims) == rank && areDistinctDims(dims, rank),
                  "its dimension numbers do not fit its operands"))
      return failure();
  Shape strides = op.getList("window_strides", spatial, 1, 1);
  Shape inputDilations = op.getList("lhs_dilation", spatial, 1, 1);
  Shape filterDilations = op.getList("rhs_dilation", spatial, 1, 1);
  Shape reversals = op.getList("window_reversal", spatial, -1, 0);
  int64_t featureGroups = op.getInteger("feature_group_count", 1);
  int64_t batchGroups = op.getInteger("batch_group_count", 1);
  auto [low, high] = op.getPadding(spatial);
  if (op.operands.size() > 2) {
    std::optional<Shape> pairs = op.c.getIntegers(op.op->getOperand(2));
    if (!pairs || std::ssize(*pairs) != 2 * spatial)
      return op.c.unsupported("its padding is known only at run time");
    for (int64_t i = 0; i < spatial; ++i)
      std::tie(low[i], high[i]) =
          std::pair((*pairs)[2 * i], (*pairs)[2 * i + 1]);
  }
  if (!op.check(batchGroups > 0, "its group counts must be positive"))
    return failure();

  widenOperands(op);
  Shape input = pick(getShape(op.operands[0]), inputDims);
  Shape filter = pick(getShape(op.operands[1]), filterDims);
  Shape shape(rank), reversed;
  shape[resultDims[0]] = input[0] / batchGroups;
  shape[resultDims[1]] = filter[0];
  for (int64_t i = 0; i < spatial; ++i) {
    auto dilate = [](int64_t size, int64_t by) {
      return size == 0 ? 0 : (size - 1) * by + 1;
    };
    int64_t spare = dilate(input[i + 2], inputDilations[i]) + low[i] + high[i] -
                    dilate(filter[i + 2], filterDilations[i]);
    shape[resultDims[i + 2]] = spare < 0 ? 0 : spare / strides[i] + 1;
    if (reversals[i])
      reversed.push_back(filterDims[i + 2]);
  }
  return op.define(
      ConvOp::create(
          op.b, RankedTensorType::get(shape, op.getResultElementType()),
          op.operands[0], op.b.reverse(op.operands[1], reversed), inputDims,
          filterDims, resultDims, strides, low, inputDilations, filterDilations,
          featureGroups, batchGroups, /*reverse=*/false, getPrecision(op))
          .getResult());
}

static LogicalResult convertFft(HloOp &op) {
  auto input = dyn_cast<RankedTensorType>(op.operands[0].getType());
  auto result =
      dyn_cast<RankedTensorType>(lowerType(op.op->getResult(0).getType()));
  if (!input || !result || !input.hasStaticShape() || input.getEncoding() ||
      !isSupportedShape(input.getShape()))
    return op.c.unsupported(
        "its operand is not a dense tensor of a known shape");
  std::string type = getEnum(op.op, "fft_type");
  Shape lengths = op.getList("fft_length"), shape(input.getShape());
  if (!op.check(llvm::is_contained({"FFT", "IFFT", "RFFT", "IRFFT"}, type),
                "its fft_type is not known") ||
      !op.check(!lengths.empty() && lengths.size() <= shape.size() &&
                    isSupportedShape(lengths),
                "its fft_length does not fit its operand"))
    return failure();
  if (type == "RFFT" && shape.back() > 0)
    shape.back() = shape.back() / 2 + 1;
  if (type == "IRFFT")
    shape.back() = lengths.back();
  return op.define(FftOp::create(op.b, result.clone(shape), op.operands[0],
                                 lengths, /*inverse=*/type.front() == 'I')
                       .getResult());
}

void addMatmulHandlers(HandlerTable &table) {
  table["fft"] = {convertFft, 1, /*checksTypes=*/true};
  table["dot"] = table["dot_general"] = {convertDot, 2};
  table["einsum"] = {convertEinsum, 2};
  table["convolution"] = table["dynamic_conv"] = {convertConvolution, 2};
}

} // namespace mlir::prof::hlo
