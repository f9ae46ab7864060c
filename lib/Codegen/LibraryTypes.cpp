#include "prof/Codegen/LibraryCalls.h"
#include "prof/Support/FieldText.h"

#include "mlir/AsmParser/AsmParser.h"

namespace mlir::prof::codegen {

std::string getTypeName(Type type) {
  std::string name;
  llvm::raw_string_ostream(name) << type;
  return name;
}

std::string LibraryTypes::getName(Type operand) const {
  return tf32 ? "tf32" : getTypeName(operand);
}

static LibraryTypes convertBoth(const LibraryTypes &asked, Type operands,
                                Type result) {
  bool isAsAsked = asked.lhs == operands && asked.rhs == operands;
  return {operands, operands, result, false, isAsAsked ? Type() : operands};
}

static LibraryTypes chooseForCpu(const LibraryTypes &asked,
                                 const Target &target, int64_t depth) {
  Builder b(asked.result.getContext());
  // Sums of products of bytes are exact in f32 up to 2^24.
  if (asked.result.isF64() || asked.lhs.isF64() || asked.rhs.isF64() ||
      (asked.result.isInteger() && depth > 1024))
    return convertBoth(asked, b.getF64Type(), b.getF64Type());
  bool isBf16 = target.nativeBf16 && asked.lhs.isBF16() && asked.rhs.isBF16();
  return convertBoth(asked, isBf16 ? b.getBF16Type() : b.getF32Type(),
                     b.getF32Type());
}

/// Applies StableHLO's precision or algorithm, as XLA does on a GPU.
static LibraryTypes applyPrecision(LibraryTypes asked, StringRef precision) {
  Builder b(asked.result.getContext());
  std::string_view lhs = getField(precision, "lhs_precision_type");
  if (lhs.empty()) {
    asked.tf32 = precision == "default" || precision == "high";
    return asked;
  }
  // Algorithms of three, six or nine products emulate f32.
  if (getField(precision, "num_primitive_operations") != "1")
    return {b.getF32Type(), b.getF32Type(), asked.result, false,
            b.getF32Type()};
  auto read = [&](std::string_view name, Type otherwise) -> Type {
    return llvm::StringSwitch<Type>(name)
        .Case("f64", b.getF64Type())
        .Cases({"f32", "tf32"}, b.getF32Type())
        .Case("f16", b.getF16Type())
        .Case("bf16", b.getBF16Type())
        .Case("f8E4M3FN", b.getType<Float8E4M3FNType>())
        .Case("f8E5M2", b.getType<Float8E5M2Type>())
        .Default(otherwise);
  };
  Type first = read(lhs, asked.lhs);
  return {first, read(getField(precision, "rhs_precision_type"), asked.rhs),
          asked.result, lhs == "tf32", first == asked.lhs ? Type() : first};
}

static LibraryTypes chooseForGpu(const LibraryTypes &asked,
                                 const Target &target, bool isMatmul,
                                 bool isAligned) {
  Builder b(asked.result.getContext());
  Type f32 = b.getF32Type(), result = asked.result;
  if (result.isInteger())
    return convertBoth(asked, b.getI8Type(), b.getI32Type());
  if (result.isF64() || asked.lhs.isF64() || asked.rhs.isF64())
    return convertBoth(asked, b.getF64Type(), b.getF64Type());

  auto hasCores = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  if (isMatmul && isAligned && target.computeCapability >= 89 &&
      hasCores(asked.lhs) && hasCores(asked.rhs) &&
      !(isa<Float8E5M2Type>(asked.lhs) && asked.lhs == asked.rhs))
    return {asked.lhs, asked.rhs,
            result.isF16() || result.isBF16() ? result : f32, false,
            asked.substitute};

  // Every 8-bit float is exact in bf16.
  bool isAmpere = target.computeCapability >= 80;
  auto widen = [&](Type type) -> Type {
    if (type.getIntOrFloatBitWidth() > 8 && !type.isBF16())
      return type;
    return isAmpere ? b.getBF16Type() : f32;
  };
  Type operands = widen(asked.lhs) == widen(asked.rhs) ? widen(asked.lhs) : f32;
  // cuDNN writes the type that it reads.
  if (!isMatmul && result.isF32())
    operands = f32;
  LibraryTypes chosen = convertBoth(
      asked, operands, !isMatmul || result == operands ? operands : f32);
  chosen.tf32 = asked.tf32 && operands.isF32() && isAmpere;
  if (!chosen.substitute)
    chosen.substitute = asked.substitute;
  if (chosen.tf32)
    chosen.substitute = b.getTF32Type();
  return chosen;
}

std::optional<LibraryTypes> chooseLibraryTypes(Operation *op,
                                               const Target &target,
                                               int64_t depth, int64_t columns) {
  LibraryTypes asked{getElementType(op->getOperand(0)),
                     getElementType(op->getOperand(1)),
                     getElementType(op->getResult(0))};
  bool isMatmul = isa<ContractOp>(op);
  if (asked.result.isInteger() &&
      (!asked.lhs.isInteger(8) || !asked.rhs.isInteger(8) ||
       asked.result.getIntOrFloatBitWidth() < 32 ||
       (target.isGpu() && (!isMatmul || !asked.result.isInteger(32)))))
    return std::nullopt;
  if (!target.isGpu())
    return chooseForCpu(asked, target, depth);
  if (auto precision = op->getAttrOfType<StringAttr>("precision");
      precision && !asked.result.isInteger())
    asked = applyPrecision(asked, precision);
  return chooseForGpu(asked, target, isMatmul,
                      depth % 16 == 0 && columns % 16 == 0);
}

} // namespace mlir::prof::codegen
