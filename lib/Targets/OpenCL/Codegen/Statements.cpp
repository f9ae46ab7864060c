// A kernel function as OpenCL C: a variable for each value, a statement for
// each instruction, and `goto` between the blocks.

#include "Expressions.h"
#include "OpenCLCodegen.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace mlir::prof::codegen {
namespace {

using llvm::AtomicRMWInst;
using llvm::BasicBlock;
using llvm::Instruction;

class KernelPrinter {
public:
  KernelPrinter(const llvm::Function &function, int threads,
                Expressions &expressions)
      : function(function), threads(threads), x(expressions) {}

  std::string print();

private:
  template <typename... Ts>
  void add(const char *pattern, Ts &&...values) {
    body += "  " + fill(pattern, std::forward<Ts>(values)...) + "\n";
  }
  std::string declare(const llvm::Value &value,
                      const std::string &suffix = "") const;
  std::string declareArrays() const;
  std::string getLabel(const BasicBlock *block) {
    return "b" + std::to_string(
                     labels.try_emplace(block, labels.size()).first->second);
  }
  void printLoad(const llvm::LoadInst &load);
  void printStore(const llvm::StoreInst &store);
  void printAtomic(const AtomicRMWInst &update);
  void printExchange(const llvm::AtomicCmpXchgInst &exchange);
  /// Returns false if the call is only an expression.
  bool printCall(const llvm::CallInst &call);
  void printBranch(const Instruction &terminator);
  void printInstruction(const Instruction &instruction);

  const llvm::Function &function;
  int threads;
  Expressions &x;
  std::string body;
  DenseMap<const BasicBlock *, unsigned> labels;
  bool shuffles = false, traps = false;
};

} // namespace

static StringRef getAddressSpace(const llvm::Value *pointer) {
  if (pointer->getType()->getPointerAddressSpace() == kSharedAddressSpace)
    return "local";
  SmallVector<const llvm::Value *> objects;
  llvm::getUnderlyingObjects(pointer, objects, nullptr, /*MaxLookup=*/0);
  size_t onStack = llvm::count_if(objects, llvm::IsaPred<llvm::AllocaInst>);
  if (onStack > 0 && onStack < objects.size())
    refuse(*pointer);
  return onStack > 0 ? "private" : "global";
}

std::string KernelPrinter::declare(const llvm::Value &value,
                                   const std::string &suffix) const {
  llvm::Type *type = value.getType();
  if (type->isPointerTy())
    return fill("{0} char *{1}{2}", getAddressSpace(&value), x.get(&value),
                suffix);
  // Of its two results, only the old value is ever read.
  if (isa<llvm::AtomicCmpXchgInst>(value))
    type = type->getStructElementType(0);
  return fill("{0} {1}{2}", x.getHeldType(type).getName(), x.get(&value),
              suffix);
}

static void
collectShared(const llvm::Value *value,
              llvm::SetVector<const llvm::GlobalVariable *> &found) {
  if (const auto *global = dyn_cast<llvm::GlobalVariable>(value))
    found.insert(global);
  else if (const auto *expression = dyn_cast<llvm::ConstantExpr>(value))
    collectShared(expression->getOperand(0), found);
}

/// Vectors of the widest kind give every access its alignment.
std::string KernelPrinter::declareArrays() const {
  constexpr uint64_t kVectorBytes = 16;
  std::string text =
      shuffles ? fill("  local uint exchange[{0}];\n", threads) : "";
  auto addArray = [&](StringRef space, const std::string &name, uint64_t bytes,
                      uint64_t alignment) {
    text +=
        fill("  {0} uint4 {1}_storage[{2}] __attribute__((aligned({3})));\n  "
             "{0} char *{1} = ({0} char *){1}_storage;\n",
             space, name,
             std::max<uint64_t>(llvm::divideCeil(bytes, kVectorBytes), 1),
             std::max(alignment, kVectorBytes));
  };
  llvm::SetVector<const llvm::GlobalVariable *> shared;
  for (const Instruction &instruction : llvm::instructions(function)) {
    for (const llvm::Value *operand : instruction.operands())
      collectShared(operand, shared);
    if (const auto *stack = dyn_cast<llvm::AllocaInst>(&instruction)) {
      std::optional<llvm::TypeSize> bytes = stack->getAllocationSize(x.layout);
      if (!bytes)
        refuse(*stack);
      addArray("private", x.get(stack), *bytes, stack->getAlign().value());
    }
  }
  for (const llvm::GlobalVariable *global : shared) {
    if (global->getAddressSpace() != kSharedAddressSpace)
      refuse(*global);
    addArray("local", x.get(global),
             x.layout.getTypeAllocSize(global->getValueType()), kVectorBytes);
  }
  return text;
}

/// The widest part of a vector that a pointer of its own type may reach.
static CType getAlignedPiece(CType type, llvm::Align alignment) {
  type.lanes =
      std::clamp<uint64_t>(8 * alignment.value() / type.bits, 1, type.lanes);
  return type;
}

void KernelPrinter::printLoad(const llvm::LoadInst &load) {
  CType whole = x.getStoredType(load.getType()),
        piece = getAlignedPiece(whole, load.getAlign());
  std::string address =
      fill("({0} {1} *){2}", getAddressSpace(load.getPointerOperand()),
           piece.getName(), x.get(load.getPointerOperand()));
  SmallVector<std::string> pieces;
  for (unsigned i = 0; i < whole.lanes / piece.lanes; ++i)
    pieces.push_back(fill("({0})[{1}]", address, i));
  std::string value =
      piece.lanes == 1 && whole.lanes > 1
          ? fill("vload{0}(0, {1})", whole.lanes, address)
          : fill("({0})({1})", whole.getName(), llvm::join(pieces, ", "));
  add("{0} = {1};", x.get(&load), x.fromStored(value, load.getType()));
}

void KernelPrinter::printStore(const llvm::StoreInst &store) {
  llvm::Type *type = store.getValueOperand()->getType();
  CType whole = x.getStoredType(type),
        piece = getAlignedPiece(whole, store.getAlign());
  std::string value = x.toStored(x.get(store.getValueOperand()), type),
              address = fill("({0} {1} *){2}",
                             getAddressSpace(store.getPointerOperand()),
                             piece.getName(), x.get(store.getPointerOperand()));
  if (piece.lanes == whole.lanes)
    return add("*{0} = {1};", address, value);
  if (piece.lanes == 1)
    return add("vstore{0}({1}, 0, {2});", whole.lanes, value, address);
  for (unsigned i = 0; i < whole.lanes / piece.lanes; ++i)
    add("({0})[{1}] = ({2}).s{3};", address, i, value,
        StringRef("0123456789abcdef")
            .substr(size_t{i} * piece.lanes, piece.lanes));
}

void KernelPrinter::printAtomic(const AtomicRMWInst &update) {
  StringRef name = AtomicRMWInst::getOperationName(update.getOperation());
  bool isSigned = name == "max" || name == "min";
  name.consume_front("u");
  if (!update.getType()->isIntegerTy(32) ||
      !llvm::is_contained(
          {"add", "sub", "and", "or", "xor", "max", "min", "xchg"}, name))
    refuse(update);
  add("{0} = atomic_{1}((volatile global {2} *){3}, as_{2}({4}));",
      x.get(&update), name, isSigned ? "int" : "uint",
      x.get(update.getPointerOperand()), x.get(update.getValOperand()));
}

void KernelPrinter::printExchange(const llvm::AtomicCmpXchgInst &exchange) {
  CType type = x.getHeldType(exchange.getCompareOperand()->getType());
  std::string address = x.get(exchange.getPointerOperand()),
              start = type.bits < 32
                          ? fill("{0}({1}, {2}u", x.require("cmpxchg_in_word"),
                                 address, (1u << type.bits) - 1)
                          : fill("{0}((volatile global {1} *){2}",
                                 type.bits == 32 ? "atomic_cmpxchg"
                                                 : x.require("atom_cmpxchg"),
                                 type.getName(), address);
  add("{0} = {1}, {2}, {3});", x.get(&exchange), start,
      x.get(exchange.getCompareOperand()), x.get(exchange.getNewValOperand()));
}

bool KernelPrinter::printCall(const llvm::CallInst &call) {
  StringRef callee = call.getCalledFunction()->getName();
  if (callee == kBarrier) {
    add("barrier(CLK_LOCAL_MEM_FENCE);");
  } else if (callee == kShuffleXor || callee == kShuffleUp) {
    shuffles = true;
    x.require("shuffle_among");
    add("{0} = {1}(exchange, {2}, {3});", x.get(&call), callee,
        x.get(call.getArgOperand(0)), x.get(call.getArgOperand(1)));
  } else if (call.getIntrinsicID() == llvm::Intrinsic::trap) {
    // A kernel cannot stop the device, so it tells the worker.
    traps = true;
    add("*fault = 1;\n  return;");
  } else {
    const auto *intrinsic = dyn_cast<llvm::IntrinsicInst>(&call);
    return intrinsic && (intrinsic->isAssumeLikeIntrinsic() ||
                         callee.starts_with("llvm.stack"));
  }
  return true;
}

/// A phi's next value waits in a variable of its own, as phis may read each
/// other.
void KernelPrinter::printBranch(const Instruction &terminator) {
  for (const BasicBlock *next : llvm::successors(&terminator))
    for (const llvm::PHINode &phi : next->phis())
      add("{0}_next = {1};", x.get(&phi),
          x.get(phi.getIncomingValueForBlock(terminator.getParent())));
  if (const auto *choice = dyn_cast<llvm::SwitchInst>(&terminator)) {
    for (const auto &each : choice->cases())
      add("if ({0} == {1}) goto {2};", x.get(choice->getCondition()),
          x.get(each.getCaseValue()), getLabel(each.getCaseSuccessor()));
    return add("goto {0};", getLabel(choice->getDefaultDest()));
  }
  const auto *branch = dyn_cast<llvm::BranchInst>(&terminator);
  if (!branch)
    return add("return;");
  if (branch->isConditional())
    add("if ({0}) goto {1};", x.get(branch->getCondition()),
        getLabel(branch->getSuccessor(0)));
  add("goto {0};",
      getLabel(branch->getSuccessor(branch->getNumSuccessors() - 1)));
}

void KernelPrinter::printInstruction(const Instruction &op) {
  if (op.isTerminator())
    return printBranch(op);
  if (const auto *load = dyn_cast<llvm::LoadInst>(&op))
    return printLoad(*load);
  if (const auto *store = dyn_cast<llvm::StoreInst>(&op))
    return printStore(*store);
  if (const auto *update = dyn_cast<AtomicRMWInst>(&op))
    return printAtomic(*update);
  if (const auto *exchange = dyn_cast<llvm::AtomicCmpXchgInst>(&op))
    return printExchange(*exchange);
  if (const auto *call = dyn_cast<llvm::CallInst>(&op);
      isa<llvm::AllocaInst>(op) || (call && printCall(*call)))
    return;
  if (isa<llvm::PHINode>(op))
    return add("{0} = {0}_next;", x.get(&op));
  if (const auto *field = dyn_cast<llvm::ExtractValueInst>(&op)) {
    const auto *exchange =
        dyn_cast<llvm::AtomicCmpXchgInst>(field->getAggregateOperand());
    if (!exchange)
      refuse(op);
    return add(field->getIndices()[0] == 0 ? "{0} = {1};" : "{0} = {1} == {2};",
               x.get(&op), x.get(exchange),
               x.get(exchange->getCompareOperand()));
  }
  if (!isa<llvm::InsertElementInst>(op))
    return add("{0} = {1};", x.get(&op), x.compute(op));
  add("{0} = {1};", x.get(&op), x.get(op.getOperand(0)));
  const auto *position = dyn_cast<llvm::ConstantInt>(op.getOperand(2));
  for (unsigned lane = 0; lane < countLanes(op.getType()); ++lane)
    if (!position || position->equalsInt(lane))
      add(position ? "{0} = {1};" : "if ({2} == {3}) {0} = {1};",
          x.getLane(&op, lane), x.get(op.getOperand(1)),
          x.get(op.getOperand(2)), lane);
}

std::string KernelPrinter::print() {
  SmallVector<std::string> parameters;
  for (const llvm::Argument &argument : function.args())
    parameters.push_back(declare(argument));
  std::string variables;
  for (const BasicBlock &block : function) {
    if (!block.isEntryBlock())
      body += getLabel(&block) + ":\n";
    for (const Instruction &instruction : block) {
      if (!instruction.getType()->isVoidTy() &&
          !isa<llvm::AllocaInst>(instruction))
        variables += "  " + declare(instruction) + ";\n";
      if (isa<llvm::PHINode>(instruction))
        variables += "  " + declare(instruction, "_next") + ";\n";
      printInstruction(instruction);
    }
  }
  if (traps)
    parameters.push_back("global int *fault");
  return fill("\nkernel __attribute__((reqd_work_group_size({0}, 1, 1)))\nvoid "
              "{1}({2}) ",
              threads, function.getName(), llvm::join(parameters, ", ")) +
         "{\n" + declareArrays() + variables + body + "}\n";
}

std::string printKernel(const llvm::Function &function, int threads,
                        Expressions &expressions) {
  return KernelPrinter(function, threads, expressions).print();
}

} // namespace mlir::prof::codegen
