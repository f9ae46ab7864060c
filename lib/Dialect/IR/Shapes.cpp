#include "prof/Dialect/IR/Shapes.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "llvm/ADT/APFloat.h"

namespace mlir::prof {

bool isSupportedElementType(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isa<Float64Type, Float32Type, Float16Type, BFloat16Type,
             Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType,
             Float8E5M2FNUZType, Float8E4M3B11FNUZType, Float8E4M3Type,
             Float8E3M4Type>(type);
}

bool isSupportedShape(ArrayRef<int64_t> shape) {
  double elements = 1;
  for (int64_t size : shape) {
    if (size < 0)
      return false;
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  return elements <= static_cast<double>(kMaxElements);
}

bool isSupportedTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         isSupportedShape(tensor.getShape()) &&
         isSupportedElementType(tensor.getElementType());
}

int64_t getElementBytes(Type elementType) {
  return (elementType.getIntOrFloatBitWidth() + 7) / 8;
}

/// Zero if it is not known.
static int64_t getStoredBits(Type element) {
  if (auto quantized = dyn_cast<quant::QuantizedType>(element))
    return getStoredBits(quantized.getStorageType());
  if (auto complex = dyn_cast<ComplexType>(element))
    return 2 * getStoredBits(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(element))
    return vector.isScalable() || vector.getNumElements() > 256
               ? 0
               : vector.getNumElements() *
                     getStoredBits(vector.getElementType());
  if (element.isIndex())
    return 64;
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 128)
    return 0;
  return element.isInteger(1)
             ? 8
             : llvm::PowerOf2Ceil(element.getIntOrFloatBitWidth());
}

std::optional<int64_t> findByteSize(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || !isSupportedShape(tensor.getShape()))
    return std::nullopt;
  int64_t bits = getStoredBits(tensor.getElementType());
  if (bits == 0)
    return std::nullopt;
  return bits < 8 ? llvm::divideCeilSigned(tensor.getNumElements() * bits, 8)
                  : tensor.getNumElements() * (bits / 8);
}

std::string getTypeName(Type type) {
  std::string name;
  llvm::raw_string_ostream(name) << type;
  return name;
}

Shape getStrides(ArrayRef<int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;)
    strides[i - 1] = strides[i] * shape[i];
  return strides;
}

bool areDistinctDims(ArrayRef<int64_t> dims, int64_t rank) {
  return llvm::all_of(dims, [&](int64_t dim) {
    return dim >= 0 && dim < rank && llvm::count(dims, dim) == 1;
  });
}

Shape getOtherDims(ArrayRef<int64_t> dims, int64_t rank) {
  Shape others;
  for (int64_t dim = 0; dim < rank; ++dim)
    if (!llvm::is_contained(dims, dim))
      others.push_back(dim);
  return others;
}

Shape pick(ArrayRef<int64_t> values, ArrayRef<int64_t> positions) {
  Shape picked;
  for (int64_t position : positions)
    picked.push_back(values[position]);
  return picked;
}

std::optional<Interval> getBounds(AffineExpr expr, ArrayRef<int64_t> domain) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return Interval{constant.getValue(), constant.getValue()};
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return Interval{0, std::max<int64_t>(domain[dim.getPosition()] - 1, 0)};
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return std::nullopt;
  std::optional<Interval> lhs = getBounds(binary.getLHS(), domain);
  std::optional<Interval> rhs = getBounds(binary.getRHS(), domain);
  if (!lhs || !rhs)
    return std::nullopt;
  Interval result;
  if (expr.getKind() == AffineExprKind::Add) {
    if (llvm::AddOverflow(lhs->low, rhs->low, result.low) ||
        llvm::AddOverflow(lhs->high, rhs->high, result.high))
      return std::nullopt;
    return result;
  }
  if (!isa<AffineConstantExpr>(binary.getRHS()))
    return std::nullopt;
  int64_t factor = rhs->low;
  if (expr.getKind() == AffineExprKind::Mul) {
    if (llvm::MulOverflow(lhs->low, factor, result.low) ||
        llvm::MulOverflow(lhs->high, factor, result.high))
      return std::nullopt;
    return factor < 0 ? Interval{result.high, result.low} : result;
  }
  if (factor <= 0 || expr.getKind() == AffineExprKind::CeilDiv)
    return std::nullopt;
  result = {llvm::divideFloorSigned(lhs->low, factor),
            llvm::divideFloorSigned(lhs->high, factor)};
  if (expr.getKind() == AffineExprKind::FloorDiv)
    return result;
  if (result.low != result.high)
    return Interval{0, factor - 1};
  return Interval{llvm::mod(lhs->low, factor), llvm::mod(lhs->high, factor)};
}

static bool addScaled(AffineExpr expr, int64_t factor, LinearForm &form) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    form.constant += factor * constant.getValue();
    return true;
  }
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    form.coefficients[dim.getPosition()] += factor;
    return true;
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (expr.getKind() == AffineExprKind::Add)
    return addScaled(binary.getLHS(), factor, form) &&
           addScaled(binary.getRHS(), factor, form);
  if (expr.getKind() != AffineExprKind::Mul)
    return false;
  auto scale = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return scale && addScaled(binary.getLHS(), factor * scale.getValue(), form);
}

std::optional<LinearForm> getLinearForm(AffineExpr expr, unsigned dimCount) {
  LinearForm form{Shape(dimCount, 0)};
  if (!addScaled(expr, 1, form))
    return std::nullopt;
  return form;
}

std::optional<LinearForm> getFlatForm(AffineMap map, ArrayRef<int64_t> input) {
  LinearForm form{Shape(map.getNumDims(), 0)};
  for (auto [expr, stride] : llvm::zip(map.getResults(), getStrides(input)))
    if (!addScaled(expr, stride, form))
      return std::nullopt;
  return form;
}

int64_t getRunLength(ArrayRef<int64_t> shape, ArrayRef<int64_t> steps) {
  int64_t run = 1;
  for (auto [size, step] : llvm::reverse(llvm::zip(shape, steps))) {
    if (size != 1 && step != run)
      break;
    run *= size;
  }
  return run;
}

} // namespace mlir::prof
