// Types, constants and the forms that a value is read in.

#include "Expressions.h"
#include "prof/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"

namespace mlir::prof::codegen {

using Kind = CType::Kind;

template <typename T>
[[noreturn]] static void refusePrinted(const T &thing) {
  std::string text;
  llvm::raw_string_ostream(text) << thing;
  throw Error("OpenCL C has no form of `" + llvm::StringRef(text).trim().str() +
              "`");
}

void refuse(const llvm::Value &value) { refusePrinted(value); }

std::string CType::getName() const {
  constexpr std::array integers{"char", "short", "int", "long"};
  std::string scalar = kind == Kind::Float
                           ? (bits == 64 ? "double" : "float")
                           : integers.at(llvm::Log2_32(bits / 8));
  return (kind == Kind::Unsigned ? "u" : "") + scalar +
         (lanes > 1 ? std::to_string(lanes) : "");
}

std::string CType::convert(const std::string &expression) const {
  return fill(lanes > 1 ? "CONVERT({1}, {0})" : "({0})({1})", getName(),
              expression);
}

std::string CType::reinterpret(const std::string &expression) const {
  return fill("as_{0}({1})", getName(), expression);
}

std::string CType::splat(uint64_t value) const {
  return fill(value > UINT32_MAX ? "({0})({1}ul)" : "({0})({1}u)", getName(),
              value);
}

std::string
CType::join(llvm::function_ref<std::string(unsigned)> getLane) const {
  return fill("({0})({1})", getName(),
              llvm::join(llvm::map_range(llvm::seq(lanes), getLane), ", "));
}

CType Expressions::getHeldType(llvm::Type *type) const {
  llvm::Type *element = type->getScalarType();
  unsigned bits = element->getScalarSizeInBits(), lanes = countLanes(type);
  if (bits == 0 || bits > 64 || (type->isVectorTy() && !isVectorWidth(lanes)))
    refusePrinted(*type);
  if (element->isFloatTy() || element->isDoubleTy())
    return {Kind::Float, hasDoubles ? bits : 32, lanes};
  return {Kind::Unsigned, std::max(llvm::bit_ceil(bits), 8u), lanes};
}

CType Expressions::getStoredType(llvm::Type *type) const {
  if (!hasDoubles && type->getScalarType()->isDoubleTy())
    return {Kind::Unsigned, 64, countLanes(type)};
  return getHeldType(type);
}

std::string Expressions::toStored(const std::string &held, llvm::Type *type) {
  if (hasDoubles || !type->getScalarType()->isDoubleTy())
    return held;
  return fill("{0}({1})", require("to_f64_#", countLanes(type)), held);
}

std::string Expressions::fromStored(const std::string &stored,
                                    llvm::Type *type) {
  if (type->isIntOrIntVectorTy())
    return holdInteger(stored, type);
  if (hasDoubles || !type->getScalarType()->isDoubleTy())
    return stored;
  return fill("{0}({1})", require("from_f64_#", countLanes(type)), stored);
}

std::string Expressions::getConstant(const llvm::Constant *constant) {
  if (const auto *address = llvm::dyn_cast<llvm::GEPOperator>(constant))
    return "(" + computeAddress(*address) + ")";
  if (constant->getType()->isPointerTy())
    return llvm::isa<llvm::GlobalValue>(constant) ? constant->getName().str()
                                                  : "0";
  CType type = getHeldType(constant->getType());
  if (type.lanes > 1) {
    if (const llvm::Constant *splat = constant->getSplatValue())
      return fill("({0})({1})", type.getName(), getConstant(splat));
    return type.join([&](unsigned lane) { return getLane(constant, lane); });
  }
  if (llvm::isa<llvm::UndefValue>(constant))
    return type.splat(0);
  if (const auto *integer = llvm::dyn_cast<llvm::ConstantInt>(constant))
    return type.splat(integer->getZExtValue());
  const auto *real = llvm::dyn_cast<llvm::ConstantFP>(constant);
  if (!real)
    refuse(*constant);
  llvm::APFloat value = real->getValue();
  if (bool isRounded = false; type.kind == Kind::Float && type.bits == 32)
    value.convert(llvm::APFloat::IEEEsingle(),
                  llvm::APFloat::rmNearestTiesToEven, &isRounded);
  return type.reinterpret(
      type.with(Kind::Unsigned).splat(value.bitcastToAPInt().getZExtValue()));
}

std::string Expressions::get(const llvm::Value *value) {
  if (const auto *constant = llvm::dyn_cast<llvm::Constant>(value))
    return getConstant(constant);
  return "v" + std::to_string(
                   numbers.try_emplace(value, numbers.size()).first->second);
}

std::string Expressions::getLane(const llvm::Value *vector, unsigned lane) {
  const auto *constant = llvm::dyn_cast<llvm::Constant>(vector);
  if (!constant)
    return fill("{0}.s{1:x-}", get(vector), lane);
  const llvm::Constant *element = constant->getAggregateElement(lane);
  if (!element)
    refuse(*vector);
  return getConstant(element);
}

std::string Expressions::getSigned(const llvm::Value *value) {
  CType held = getHeldType(value->getType()), type = held.with(Kind::Signed);
  unsigned spare = held.bits - value->getType()->getScalarSizeInBits();
  if (spare == 0)
    return type.reinterpret(get(value));
  return fill("({0} >> {1})",
              type.convert(fill("{0} << {1}", get(value), spare)), spare);
}

std::string Expressions::getUnsigned(const llvm::Value *value) {
  CType held = getHeldType(value->getType());
  return held.lanes == 1 && held.bits < 32 ? "(uint)" + get(value) : get(value);
}

std::string Expressions::holdInteger(const std::string &computed,
                                     llvm::Type *type) const {
  CType held = getHeldType(type);
  unsigned bits = type->getScalarSizeInBits();
  if (bits == held.bits)
    return held.convert(computed);
  return fill("{0} & {1}", held.convert(computed),
              held.splat(llvm::maskTrailingOnes<uint64_t>(bits)));
}

CType Expressions::getFloatType(llvm::Type *type) const {
  CType held = getHeldType(type);
  return {Kind::Float, std::max(held.bits, 32u), held.lanes};
}

std::string Expressions::getFloat(const llvm::Value *value) {
  llvm::Type *element = value->getType()->getScalarType();
  if (!element->is16bitFPTy())
    return get(value);
  return fill("{0}({1})",
              require(element->isHalfTy() ? "from_f16_#" : "from_bf16_#",
                      countLanes(value->getType())),
              get(value));
}

std::string Expressions::holdFloat(const std::string &computed,
                                   llvm::Type *type) {
  llvm::Type *element = type->getScalarType();
  if (!element->is16bitFPTy())
    return computed;
  return fill(
      "{0}({1})",
      require(element->isHalfTy() ? "to_f16_#" : "to_bf16_#", countLanes(type)),
      computed);
}

} // namespace mlir::prof::codegen
