// LLVM's values as OpenCL C expressions.
//
// An integer is held, zero-extended, in the next unsigned type, so a truth
// value is 0 or 1 in every lane. f16 and bf16 are held as their bits, since few
// devices compute in them. On a device without doubles, an f64 is held as a
// float, and has its own form only in memory.

#ifndef PROF_LIB_TARGETS_OPENCL_CODEGEN_EXPRESSIONS_H
#define PROF_LIB_TARGETS_OPENCL_CODEGEN_EXPRESSIONS_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof::codegen {

/// Of those that OpenCL has, 3 is left out: it takes the room of 4.
inline bool isVectorWidth(int64_t lanes) {
  return lanes == 2 || lanes == 4 || lanes == 8 || lanes == 16;
}

inline unsigned countLanes(llvm::Type *type) {
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector ? vector->getNumElements() : 1;
}

template <typename... Ts>
std::string fill(const char *pattern, Ts &&...values) {
  return llvm::formatv(/*Validate=*/false, pattern, std::forward<Ts>(values)...)
      .str();
}

/// A scalar or vector type of OpenCL C.
struct CType {
  enum class Kind : uint8_t { Unsigned, Signed, Float };

  std::string getName() const;
  CType with(Kind other) const { return {other, bits, lanes}; }
  /// The value of `expression`, and its bits, as this type.
  std::string convert(const std::string &expression) const;
  std::string reinterpret(const std::string &expression) const;
  /// An integer in every lane.
  std::string splat(uint64_t value) const;
  std::string
  join(llvm::function_ref<std::string(unsigned lane)> getLane) const;

  Kind kind;
  unsigned bits, lanes;
};

/// Methods throw `Error` for what OpenCL C has no form of.
class Expressions {
public:
  Expressions(const llvm::DataLayout &layout, bool hasDoubles)
      : layout(layout), hasDoubles(hasDoubles) {}

  /// How a number is held in a variable, and in memory.
  CType getHeldType(llvm::Type *type) const;
  CType getStoredType(llvm::Type *type) const;
  std::string toStored(const std::string &held, llvm::Type *type);
  std::string fromStored(const std::string &stored, llvm::Type *type);

  /// A variable's name, or a constant.
  std::string get(const llvm::Value *value);
  std::string getLane(const llvm::Value *vector, unsigned lane);
  /// The value of an instruction that has no effects.
  std::string compute(const llvm::Instruction &instruction);

  /// Has the helper function of that name come before the kernels. A `#` in it
  /// stands for the count of lanes. Returns the name.
  std::string require(llvm::StringRef name, unsigned lanes = 1);
  std::string getHelpers() const;

  const llvm::DataLayout &layout;

private:
  std::string getConstant(const llvm::Constant *constant);
  std::string getSigned(const llvm::Value *value);
  /// Wide enough that C does not promote it to a signed type.
  std::string getUnsigned(const llvm::Value *value);
  /// A float in the type that it is computed in, and the way back.
  std::string getFloat(const llvm::Value *value);
  CType getFloatType(llvm::Type *type) const;
  std::string holdFloat(const std::string &computed, llvm::Type *type);
  std::string holdInteger(const std::string &computed, llvm::Type *type) const;
  std::string choose(const llvm::Value *condition, const llvm::Value *chosen,
                     const llvm::Value *otherwise);

  std::string computeAddress(const llvm::GEPOperator &address);
  std::string computeBinary(const llvm::BinaryOperator &op);
  std::string computeComparison(const llvm::CmpInst &op);
  std::string computeCast(const llvm::CastInst &op);
  std::string computeCall(const llvm::CallInst &call);

  bool hasDoubles;
  llvm::DenseMap<const llvm::Value *, unsigned> numbers;
  llvm::StringSet<> required;
  std::string helpers;
};

[[noreturn]] void refuse(const llvm::Value &value);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_OPENCL_CODEGEN_EXPRESSIONS_H
