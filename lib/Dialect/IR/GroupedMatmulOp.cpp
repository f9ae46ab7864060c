#include "prof/Dialect/IR/Precision.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof {

LogicalResult GroupedMatmulOp::verify() {
  int64_t groups = std::ssize(getAssumedSizes());
  if (getRank(getLhs()) != 2 || getRank(getRhs()) != (getSumsRows() ? 2 : 3) ||
      getShape(getSizes()) != ArrayRef(groups) ||
      !getElementType(getSizes()).isInteger(32))
    return emitOpError("needs a matrix, its rows' matrices, and an i32 and an "
                       "assumed size for each group");
  if (!isa<FloatType>(getElementType(getLhs())) ||
      !isa<FloatType>(getElementType(getRhs())) ||
      !isa<FloatType>(getElementType(getResult())))
    return emitOpError("takes only floats");
  GroupedShape shape = getGroupedShape();
  Shape rhs{groups, shape.k, shape.n}, result{shape.rows, shape.n};
  if (getSumsRows())
    std::swap(rhs, result);
  else if (getTransposed())
    std::swap(rhs[1], rhs[2]);
  if (getShape(getRhs()) != ArrayRef(rhs) ||
      getShape(getResult()) != ArrayRef(result) ||
      std::min({groups, shape.rows, shape.n, shape.k}) == 0 ||
      (getSumsRows() && getTransposed()))
    return emitOpError("has tensors that are empty or do not fit together");
  if (llvm::any_of(
          getAssumedSizes(),
          [&](int64_t size) { return size < 0 || size > shape.rows; }) ||
      llvm::sum_of(getAssumedSizes()) > shape.rows)
    return emitOpError("has groups of more rows than there are");
  return success();
}

GroupedShape GroupedMatmulOp::getGroupedShape() {
  ArrayRef<int64_t> lhs = getShape(getLhs()), rhs = getShape(getRhs()),
                    sizes = getAssumedSizes();
  GroupedShape shape =
      GroupedShape::of(lhs[0], getTransposed() ? rhs[1] : rhs.back(), lhs[1],
                       {sizes.data(), sizes.size()});
  shape.sumsRows = getSumsRows();
  return shape;
}

int64_t GroupedMatmulOp::getFlops() {
  GroupedShape shape = getGroupedShape();
  return multiplySaturating(2 * shape.usedRows * shape.k, shape.n);
}

std::optional<int64_t> GroupedMatmulOp::findBytes() {
  GroupedShape shape = getGroupedShape();
  int64_t ofRhs =
      shape.n * (getSumsRows() ? shape.usedRows : shape.usedGroups * shape.k);
  return shape.usedRows * shape.k * getElementBytes(getElementType(getLhs())) +
         ofRhs * getElementBytes(getElementType(getRhs())) +
         getByteSize(getType());
}

void GroupedMatmulOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::GroupedMatmul;
  key.allowsTf32 =
      getElementType(getLhs()).isF32() && Precision::of(*this).allowsTf32();
  key.shape.groups = getGroupedShape();
}

} // namespace mlir::prof
