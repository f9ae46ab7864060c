// `ragged_dot`, with which a mixture of experts multiplies each token by its
// expert.

#include "HloOp.h"
#include "prof/Dialect/IR/OpAttributes.h"

#include <cmath>

namespace mlir::prof::hlo {

/// Shares out all rows, the i-th group's going as `i^-skew`.
static Shape route(int64_t rows, int64_t groups, double skew) {
  SmallVector<double> ends;
  for (int64_t i = 1; i <= groups; ++i)
    ends.push_back((ends.empty() ? 0 : ends.back()) +
                   std::pow(static_cast<double>(i), -skew));
  Shape sizes;
  int64_t given = 0;
  for (double end : ends) {
    sizes.push_back(
        std::llround(static_cast<double>(rows) * end / ends.back()) - given);
    given += sizes.back();
  }
  return sizes;
}

/// Puts `dims` first, in that order, and joins the rest into one.
static Value arrange(TensorBuilder &b, Value tensor, const Shape &dims,
                     Shape &rest) {
  Shape order = dims, others = getOtherDims(dims, getRank(tensor)),
        shape = pick(getShape(tensor), dims);
  order.append(others);
  rest = pick(getShape(tensor), others);
  shape.push_back(llvm::product_of(rest));
  return b.reshape(b.transpose(tensor, order), shape);
}

static LogicalResult convertRaggedDot(HloOp &op) {
  std::string text = getAttributeText(op.op, "ragged_dot_dimension_numbers");
  Shape ragged = op.getField(text, "lhs_ragged_dimensions"),
        grouped = op.getField(text, "rhs_group_dimensions"),
        lhsSummed = op.getField(text, "lhs_contracting_dimensions"),
        rhsSummed = op.getField(text, "rhs_contracting_dimensions");
  Value lhs = op.operands[0], rhs = op.operands[1], sizes = op.operands[2];
  Type element = op.getResultElementType();
  bool sumsRows = ragged == lhsSummed;
  if (ragged.size() != 1 || lhsSummed.size() != 1 || rhsSummed.size() != 1 ||
      grouped.size() != !sumsRows ||
      !op.getField(text, "lhs_batching_dimensions").empty() ||
      getRank(sizes) != 1 || (!sumsRows && getRank(lhs) != 2))
    return op.c.unsupported("it has batch dimensions, or sums over several");
  if (!isa<FloatType>(getElementType(lhs)) ||
      !isa<FloatType>(getElementType(rhs)) || !isa<FloatType>(element))
    return op.c.unsupported("it multiplies integers");
  constexpr int64_t kMaxGroups = 1 << 16;
  int64_t groups = getNumElements(sizes);
  if (std::min({getNumElements(lhs), getNumElements(rhs), groups}) == 0 ||
      groups > kMaxGroups)
    return op.c.unsupported("it is empty, or has more than 65536 groups");
  grouped.append(rhsSummed);
  if (!op.checkDims(ragged, lhs) || !op.checkDims(lhsSummed, lhs) ||
      !op.checkDims(grouped, rhs))
    return failure();

  // A library reads the matrices either way round.
  Shape depth, columns, shape;
  bool transposed = !sumsRows && getRank(rhs) == 3 && grouped == Shape{0, 2};
  lhs = arrange(op.b, lhs, ragged, depth);
  if (transposed)
    columns = {getShape(rhs)[1]};
  else
    rhs = arrange(op.b, rhs, grouped, columns);
  int64_t rows = getShape(lhs)[0], n = llvm::product_of(columns);

  std::optional<Shape> given = op.findIntegers(kGroupSizesAttr, sizes);
  if (given &&
      !op.check(std::ssize(*given) == groups &&
                    llvm::all_of(*given,
                                 [&](int64_t size) {
                                   return size >= 0 && size <= rows;
                                 }) &&
                    llvm::sum_of(*given) <= rows,
                "it needs " + Twine(groups) +
                    " group sizes that add up to at most " + Twine(rows)))
    return failure();
  auto matmul = GroupedMatmulOp::create(
      op.b,
      RankedTensorType::get(sumsRows ? Shape{groups, getShape(lhs)[1], n}
                                     : Shape{rows, n},
                            element),
      lhs, rhs, op.b.convert(sizes, op.b.getI32Type()),
      given ? *given : route(rows, groups, op.c.options.routingSkew),
      transposed, sumsRows, getPrecision(op));
  if (!given)
    matmul->setAttr(kAssumedAttr, op.b.getUnitAttr());
  shape = {sumsRows ? groups : rows};
  if (sumsRows)
    shape.append(depth);
  shape.append(columns);
  return op.define(op.b.reshape(matmul, shape));
}

void addGroupedMatmulHandlers(HandlerTable &table) {
  table["ragged_dot"] = {convertRaggedDot, 3};
}

} // namespace mlir::prof::hlo
