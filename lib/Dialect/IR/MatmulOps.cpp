// Matmuls and convolutions as kernels.

#include "prof/Dialect/IR/Precision.h"

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof {

int64_t ContractOp::getFlops() {
  int64_t flops = 2 * getNumElements(getResult());
  for (auto [label, size] : llvm::zip(getLhsLabels(), getShape(getLhs())))
    if (!llvm::is_contained(getResultLabels(), label))
      flops = multiplySaturating(flops, size);
  return flops;
}

int64_t ConvOp::getFlops() {
  Shape filter = pick(getShape(getFilter()), getFilterDims());
  Shape input = pick(getShape(getInput()), getInputDims());
  Shape result = pick(getShape(getResult()), getResultDims());
  int64_t flops = multiplySaturating(2 * result[0] * result[1], filter[1]);
  // Zeros that are inserted to make a gradient or an upsampling a convolution
  // are never multiplied, so a gradient has the work of its forward pass.
  for (auto [dim, dilation] : llvm::enumerate(getInputDilations())) {
    int64_t inputs = input[dim + 2], taps = filter[dim + 2],
            outputs = result[dim + 2];
    // In an upsampling's weight gradient, the filter is the large one.
    if (dilation > 1 && inputs > 1 && outputs < taps)
      std::swap(outputs, taps);
    flops = multiplySaturating(
        flops, multiplySaturating(std::min(inputs, outputs), taps));
  }
  return flops;
}

static bool allowsTf32(Operation *op) {
  return getElementType(op->getOperand(0)).isF32() &&
         Precision::of(op).allowsTf32();
}

/// An algorithm's operands are rounded to its type by kernels of their own.
/// TF32 is rounded in the cores, unless it is split in several parts.
static void describeAlgorithm(ContractOp op, Conversions &conversions) {
  std::optional<Precision::Algorithm> algorithm = Precision::of(op).algorithm;
  int64_t bytes = algorithm ? MatmulShape::getTypeBytes(algorithm->lhsType) : 0;
  if (bytes == 0 ||
      (algorithm->passes == 1 &&
       llvm::is_contained({StringRef("tf32"),
                           StringRef(getTypeName(getElementType(op.getLhs())))},
                          algorithm->lhsType)))
    return;
  conversions = {algorithm->lhsType, algorithm->passes};
  int64_t parts = algorithm->passes == 1 ? 1 : algorithm->passes <= 4 ? 2 : 3;
  for (Value operand : op->getOperands()) {
    conversions.storedBytes += getByteSize(operand.getType());
    conversions.convertedBytes += getNumElements(operand) * bytes * parts;
  }
}

void ContractOp::describeKernel(KernelKey &key) {
  describeAlgorithm(*this, key.shape.conversions);
  key.shape.conversions.isRhsTransposed =
      !getRhsLabels().empty() &&
      !llvm::is_contained(getResultLabels(), getRhsLabels().back());
  key.kind = KernelKind::Matmul;
  key.allowsTf32 = allowsTf32(*this);
  auto getName = [](Value tensor) {
    return getTypeName(getElementType(tensor));
  };
  MatmulShape shape{MatmulShape::nameType(getName(getLhs()), getName(getRhs()),
                                          getName(getResult()))};
  for (auto [label, size] : llvm::zip(getLhsLabels(), getShape(getLhs()))) {
    if (!llvm::is_contained(getResultLabels(), label))
      shape.k *= size;
    else if (llvm::is_contained(getRhsLabels(), label))
      shape.batch *= size;
    else
      shape.m *= size;
  }
  for (auto [label, size] : llvm::zip(getRhsLabels(), getShape(getRhs())))
    if (!llvm::is_contained(getLhsLabels(), label))
      shape.n *= size;
  if (shape.isValid())
    key.matmul = shape;
}

void ConvOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Conv;
  Shape filter = pick(getShape(getFilter()), getFilterDims());
  auto groups = static_cast<int64_t>(getFeatureGroups() * getBatchGroups());
  int64_t positions =
      getNumElements(getResult()) / std::max<int64_t>(filter[0], 1);
  // The taps that meet an inserted zero are skipped.
  int64_t perTap =
      multiplySaturating(2 * getNumElements(getResult()), filter[1]);
  if (perTap > 0)
    key.shape.conv = {
        groups,
        positions,
        filter[0] / groups,
        filter[1],
        llvm::divideCeilSigned(key.flops, perTap),
        llvm::any_of(getInputDilations(), [](int64_t by) { return by > 1; })};
  key.allowsTf32 = allowsTf32(*this);
}

} // namespace mlir::prof
