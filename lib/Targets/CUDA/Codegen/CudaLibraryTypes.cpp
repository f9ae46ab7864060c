#include "CudaCodegen.h"

#include "prof/Dialect/IR/Precision.h"

#include "llvm/ADT/StringSwitch.h"

namespace mlir::prof::codegen {

/// Applies StableHLO's precision or algorithm, as XLA does on a GPU.
static LibraryTypes applyPrecision(LibraryTypes asked,
                                   const Precision &precision) {
  Builder b(asked.result.getContext());
  const std::optional<Precision::Algorithm> &algorithm = precision.algorithm;
  if (!algorithm) {
    asked.tf32 = precision.allowsTf32();
    return asked;
  }
  if (algorithm->passes > 1)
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
  Type first = read(algorithm->lhsType, asked.lhs);
  return {first, read(algorithm->rhsType, asked.rhs), asked.result,
          precision.allowsTf32(), first == asked.lhs ? Type() : first};
}

static LibraryTypes chooseForGpu(const LibraryTypes &asked,
                                 const Target &target, bool isMatmul,
                                 bool isAligned) {
  Builder b(asked.result.getContext());
  Type f32 = b.getF32Type(), result = asked.result;
  if (result.isInteger())
    return asked.convertTo(b.getI8Type(), b.getI32Type());
  if (result.isF64() || asked.lhs.isF64() || asked.rhs.isF64())
    return asked.convertTo(b.getF64Type(), b.getF64Type());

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
  LibraryTypes chosen = asked.convertTo(
      operands, !isMatmul || result == operands ? operands : f32);
  chosen.tf32 = asked.tf32 && operands.isF32() && isAmpere;
  if (!chosen.substitute)
    chosen.substitute = asked.substitute;
  if (chosen.tf32)
    chosen.substitute = b.getTF32Type();
  return chosen;
}

std::optional<LibraryTypes>
chooseCudaLibraryTypes(Operation *op, const Target &target, bool isAligned) {
  std::optional<LibraryTypes> asked = LibraryTypes::of(op);
  bool isMatmul = !isa<ConvOp>(op);
  if (!asked || (asked->result.isInteger() &&
                 (!isMatmul || !asked->result.isInteger(32))))
    return std::nullopt;
  if (!asked->result.isInteger())
    asked = applyPrecision(*asked, Precision::of(op));
  return chooseForGpu(*asked, target, isMatmul, isAligned);
}

} // namespace mlir::prof::codegen
