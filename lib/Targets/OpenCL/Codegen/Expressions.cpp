#include "Expressions.h"
#include "OpenCLCodegen.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IntrinsicInst.h"

namespace mlir::prof::codegen {

using Kind = CType::Kind;
using llvm::Instruction;
namespace Intrinsic = llvm::Intrinsic;

std::string Expressions::computeAddress(const llvm::GEPOperator &address) {
  llvm::SmallMapVector<llvm::Value *, APInt, 4> terms;
  APInt constant(64, 0);
  if (address.getType()->isVectorTy() ||
      !address.collectOffset(layout, 64, terms, constant))
    refuse(address);
  std::string sum = get(address.getPointerOperand());
  for (const auto &[index, stride] : terms)
    sum += fill(" + {0} * {1}l", getSigned(index), stride.getSExtValue());
  return constant.isZero() ? sum
                           : fill("{0} + {1}l", sum, constant.getSExtValue());
}

std::string Expressions::computeBinary(const llvm::BinaryOperator &op) {
  static const llvm::StringMap<const char *> symbols{
      {"add", "+"}, {"sub", "-"}, {"mul", "*"}, {"div", "/"},  {"rem", "%"},
      {"and", "&"}, {"or", "|"},  {"xor", "^"}, {"shl", "<<"}, {"shr", ">>"}};
  // The first of four letters tells the operands' kind, as in sdiv and ashr.
  StringRef name = op.getOpcodeName();
  const char *symbol = symbols.at(name.take_back(3));
  const llvm::Value *lhs = op.getOperand(0), *rhs = op.getOperand(1);
  if (op.getType()->isFPOrFPVectorTy())
    return holdFloat(fill(name == "frem" ? "fmod({0}, {2})" : "{0} {1} {2}",
                          getFloat(lhs), symbol, getFloat(rhs)),
                     op.getType());
  bool isSigned = name == "sdiv" || name == "srem" || name == "ashr";
  return holdInteger(
      isSigned
          ? fill("{0} {1} {2}", getSigned(lhs), symbol, getSigned(rhs))
          : fill("{0} {1} {2}", getUnsigned(lhs), symbol, getUnsigned(rhs)),
      op.getType());
}

std::string Expressions::computeComparison(const llvm::CmpInst &op) {
  static const llvm::StringMap<const char *> forms{
      {"eq", "{0} == {1}"},
      {"ne", "{0} != {1}"},
      {"lt", "{0} < {1}"},
      {"le", "{0} <= {1}"},
      {"gt", "{0} > {1}"},
      {"ge", "{0} >= {1}"},
      {"one", "({0} < {1}) | ({0} > {1})"},
      {"ord", "({0} == {0}) & ({1} == {1})"}};
  // In C, a comparison with NaN is false, so an unordered one is an opposite.
  bool isNegated =
      op.isFPPredicate() && llvm::CmpInst::isUnordered(op.getPredicate());
  StringRef name = llvm::CmpInst::getPredicateName(
      isNegated ? op.getInversePredicate() : op.getPredicate());
  const char *form =
      forms.lookup(forms.contains(name) ? name : name.drop_front());
  if (!form)
    refuse(op);
  auto read = [&](unsigned number) {
    const llvm::Value *operand = op.getOperand(number);
    return op.isFPPredicate() ? getFloat(operand)
           : op.isSigned()    ? getSigned(operand)
                              : get(operand);
  };
  std::string test = fill(form, read(0), read(1));
  return holdInteger(isNegated ? "!(" + test + ")" : test, op.getType());
}

std::string Expressions::computeCast(const llvm::CastInst &op) {
  const llvm::Value *source = op.getOperand(0);
  llvm::Type *from = source->getType(), *to = op.getType();
  switch (op.getOpcode()) {
  case Instruction::Trunc:
  case Instruction::ZExt:
  case Instruction::PtrToInt:
    return holdInteger(get(source), to);
  case Instruction::SExt:
    return holdInteger(getSigned(source), to);
  case Instruction::IntToPtr:
    return fill("(global char *){0}", get(source));
  case Instruction::FPToUI:
    return holdInteger(getFloat(source), to);
  case Instruction::FPToSI:
    return holdInteger(
        getHeldType(to).with(Kind::Signed).convert(getFloat(source)), to);
  case Instruction::UIToFP:
    return holdFloat(getFloatType(to).convert(get(source)), to);
  case Instruction::SIToFP:
    return holdFloat(getFloatType(to).convert(getSigned(source)), to);
  case Instruction::FPExt:
  case Instruction::FPTrunc:
    return holdFloat(getFloatType(to).convert(getFloat(source)), to);
  case Instruction::BitCast:
    break;
  default:
    refuse(op);
  }
  if (from->isIntOrIntVectorTy(1) && to->isIntegerTy())
    return llvm::join(llvm::map_range(llvm::seq(countLanes(from)),
                                      [&](unsigned lane) {
                                        return fill("{0} << {1}",
                                                    getLane(source, lane),
                                                    lane);
                                      }),
                      " | ");
  if (from->getScalarSizeInBits() % 8 != 0 ||
      to->getScalarSizeInBits() % 8 != 0)
    refuse(op);
  return fromStored(getStoredType(to).reinterpret(toStored(get(source), from)),
                    to);
}

/// Empty unless the function takes floats, and OpenCL has it.
static std::string getFloatForm(const llvm::CallInst &call) {
  static const llvm::StringSet<> sameNames{
      "acos",  "asin", "atan", "atan2", "ceil",  "copysign", "cos",
      "cosh",  "exp",  "exp2", "fabs",  "floor", "fma",      "log",
      "log10", "log2", "pow",  "rint",  "round", "sin",      "sinh",
      "sqrt",  "tan",  "tanh", "trunc"};
  static const llvm::StringMap<StringRef> others{
      {"fmuladd", "{0} * {1} + {2}"},
      {"maxnum", "fmax({0}, {1})"},
      {"minnum", "fmin({0}, {1})"},
      {"maximum", "({0} != {0}) | ({0} > {1}) ? {0} : {1}"},
      {"minimum", "({0} != {0}) | ({0} < {1}) ? {0} : {1}"},
      {"nearbyint", "rint({0})"},
      {"roundeven", "rint({0})"}};
  StringRef callee = call.getCalledFunction()->getName(),
            name = callee.split('.').second.split('.').first;
  if (!callee.starts_with(kBuiltinPrefix) && !sameNames.contains(name))
    return others.lookup(name).str();
  constexpr std::array arguments{"({0})", "({0}, {1})", "({0}, {1}, {2})"};
  return name.str() + arguments.at(call.arg_size() - 1);
}

std::string Expressions::computeCall(const llvm::CallInst &call) {
  StringRef callee = call.getCalledFunction()->getName();
  if (callee == kThreadId || callee == kBlockId)
    return callee == kThreadId ? "get_local_id(0)" : "get_group_id(0)";
  llvm::Type *type = call.getType();
  // On some CPUs, PoCL 3.1's pow of a vector of doubles is off by a factor
  // of 2.
  if (call.getIntrinsicID() == llvm::Intrinsic::pow &&
      call.getType()->isVectorTy() &&
      call.getType()->getScalarType()->isDoubleTy())
    return getFloatType(call.getType()).join([&](unsigned lane) {
      return fill("pow({0}, {1})", getLane(call.getArgOperand(0), lane),
                  getLane(call.getArgOperand(1), lane));
    });
  if (std::string form = getFloatForm(call); !form.empty()) {
    auto read = [&](unsigned number) {
      return number < call.arg_size() ? getFloat(call.getArgOperand(number))
                                      : "";
    };
    return holdFloat(fill(form.c_str(), read(0), read(1), read(2)), type);
  }
  if (call.arg_empty())
    refuse(call);
  const llvm::Value *x = call.getArgOperand(0),
                    *y = call.getArgOperand(call.arg_size() - 1);
  CType held = getHeldType(type);
  switch (call.getIntrinsicID()) {
  case Intrinsic::smax:
  case Intrinsic::smin:
    return holdInteger(fill("{0} {2} {1} ? {0} : {1}", getSigned(x),
                            getSigned(y), callee.contains("max") ? ">" : "<"),
                       type);
  case Intrinsic::umax:
  case Intrinsic::umin:
    return fill("{0} {2} {1} ? {0} : {1}", get(x), get(y),
                callee.contains("max") ? ">" : "<");
  case Intrinsic::abs:
    return holdInteger(fill("abs({0})", getSigned(x)), type);
  case Intrinsic::ctpop:
    return fill("popcount({0})", get(x));
  case Intrinsic::ctlz:
    return fill("clz({0}) - {1}", get(x),
                held.splat(held.bits - type->getScalarSizeInBits()));
  case Intrinsic::cttz:
    return fill("popcount({0})",
                held.convert(holdInteger(
                    fill("~{0} & ({0} - {1})", get(x), held.splat(1)), type)));
  case Intrinsic::powi:
    return holdFloat(fill("pown({0}, ({1})({2}))", getFloat(x),
                          CType{Kind::Signed, 32, held.lanes}.getName(),
                          getSigned(y)),
                     type);
  case Intrinsic::is_fpclass: {
    static const llvm::DenseMap<uint64_t, const char *> tests{
        {llvm::fcNan, "isnan"},
        {llvm::fcInf, "isinf"},
        {llvm::fcFinite, "isfinite"},
        {llvm::fcNormal, "isnormal"}};
    if (const char *test =
            tests.lookup(cast<llvm::ConstantInt>(y)->getZExtValue()))
      return holdInteger(fill("{0}({1})", test, getFloat(x)), type);
    refuse(call);
  }
  default:
    refuse(call);
  }
}

/// A vector's condition must be as wide as what it chooses.
std::string Expressions::choose(const llvm::Value *condition,
                                const llvm::Value *chosen,
                                const llvm::Value *otherwise) {
  std::string test = get(condition);
  if (condition->getType()->isVectorTy()) {
    CType mask = getHeldType(chosen->getType()).with(Kind::Signed);
    test = fill("{0} != {1}", mask.convert(test), mask.splat(0));
  }
  return fill("{0} ? {1} : {2}", test, get(chosen), get(otherwise));
}

std::string Expressions::compute(const Instruction &op) {
  if (const auto *binary = dyn_cast<llvm::BinaryOperator>(&op))
    return computeBinary(*binary);
  if (const auto *comparison = dyn_cast<llvm::CmpInst>(&op))
    return computeComparison(*comparison);
  if (const auto *conversion = dyn_cast<llvm::CastInst>(&op))
    return computeCast(*conversion);
  if (const auto *call = dyn_cast<llvm::CallInst>(&op))
    return computeCall(*call);
  if (const auto *address = dyn_cast<llvm::GEPOperator>(&op))
    return computeAddress(*address);
  const llvm::Value *first = op.getOperand(0),
                    *last = op.getOperand(op.getNumOperands() - 1);
  const auto *position = dyn_cast<llvm::ConstantInt>(last);
  switch (op.getOpcode()) {
  case Instruction::Freeze:
    return get(first);
  case Instruction::FNeg:
    return holdFloat("-" + getFloat(first), op.getType());
  case Instruction::Select:
    return choose(first, op.getOperand(1), last);
  case Instruction::ExtractElement: {
    if (position)
      return getLane(first, position->getZExtValue());
    std::string chain;
    for (unsigned lane = countLanes(first->getType()) - 1; lane > 0; --lane)
      chain +=
          fill("{0} == {1} ? {2} : ", get(last), lane, getLane(first, lane));
    return chain + getLane(first, 0);
  }
  case Instruction::ShuffleVector:
    return getHeldType(op.getType()).join([&](unsigned lane) {
      unsigned source = std::max(
                   cast<llvm::ShuffleVectorInst>(op).getMaskValue(lane), 0),
               count = countLanes(first->getType());
      return getLane(source < count ? first : last, source % count);
    });
  default:
    refuse(op);
  }
}

} // namespace mlir::prof::codegen
