#include "prof/Dialect/IR/ProfOps.h"

#include <cmath>

namespace mlir::prof {

static bool isReal(Value tensor) {
  return isa<FloatType>(getElementType(tensor));
}

/// The tensor whose last dimensions are the `lengths`.
static Value getSignal(FftOp op) {
  return op.getInverse() ? Value(op.getResult()) : op.getInput();
}
static Value getSpectrum(FftOp op) {
  return op.getInverse() ? op.getInput() : Value(op.getResult());
}

LogicalResult FftOp::verify() {
  Value signal = getSignal(*this), spectrum = getSpectrum(*this);
  ArrayRef<int64_t> lengths = getLengths();
  Shape shape(getShape(signal));
  if (lengths.empty() || !isSupportedShape(shape) ||
      ArrayRef(shape).take_back(lengths.size()) != lengths)
    return emitOpError("needs the signal's last sizes as its lengths");
  if (isReal(signal) && shape.back() > 0)
    shape.back() = shape.back() / 2 + 1;
  if (isReal(spectrum) || getShape(spectrum) != ArrayRef(shape))
    return emitOpError("needs a complex spectrum that fits its signal");
  return success();
}

/// By convention, 5·N·log2(N) for N complex points, and half that for real
/// ones.
int64_t FftOp::getFlops() {
  Value signal = getSignal(*this);
  double points = std::max(llvm::product_of(getLengths(), 1.0), 1.0);
  return std::llround((isReal(signal) ? 2.5 : 5) *
                      static_cast<double>(getNumElements(signal)) *
                      std::log2(points));
}

void FftOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Fft;
  key.operandType = getTypeName(
      cast<ComplexType>(getElementType(getSpectrum(*this))).getElementType());
}

} // namespace mlir::prof
