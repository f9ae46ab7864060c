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

void ContractOp::describeKernel(KernelKey &key) {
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
  key.allowsTf32 = allowsTf32(*this);
}

} // namespace mlir::prof
