// Prints one kernel as a module of its own, for XLA's worker to time. Names and
// metadata are left out, since they differ between equal kernels.

#include "Importer.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::xla {

namespace {

class KernelPrinter {
public:
  std::string print(const Call &call, ArrayRef<size_t> kept);

private:
  void printCallees(const HloInstruction &instruction);
  void printAttributes(const HloInstruction &instruction);

  std::string text = "HloModule kernel\n";
  llvm::raw_string_ostream os{text};
  DenseMap<const HloComputation *, unsigned> numbers;
};

} // namespace

void KernelPrinter::printAttributes(const HloInstruction &instruction) {
  for (auto [name, value] : instruction.attributes.all) {
    if (llvm::is_contained({"metadata", "sharding", "frontend_attributes",
                            "control-predecessors", "origin", "statistics"},
                           name))
      continue;
    SmallVector<std::string> callees;
    for (auto [attribute, callee] : instruction.callees)
      if (attribute == name)
        callees.push_back("c" + std::to_string(numbers.lookup(callee)));
    bool isList = value.starts_with("{");
    os << ", " << name << "=";
    if (callees.empty())
      os << value;
    else
      os << (isList ? "{" : "") << llvm::join(callees, ", ")
         << (isList ? "}" : "");
  }
  os << "\n";
}

void KernelPrinter::printCallees(const HloInstruction &instruction) {
  for (const HloComputation *callee :
       llvm::make_second_range(instruction.callees)) {
    // The importer has refused to go deeper, unless it had no use for them.
    constexpr size_t kMaxComputations = 1000;
    if (numbers.size() >= kMaxComputations)
      instruction.fail("calls too many computations");
    auto [entry, isNew] = numbers.try_emplace(callee, numbers.size());
    if (!isNew)
      continue;
    unsigned number = entry->second;
    for (const HloInstruction &inner : callee->instructions)
      printCallees(inner);
    os << "c" << number << " {\n";
    for (const HloInstruction &inner : callee->instructions) {
      auto printName = [&](const HloInstruction *own) {
        os << "v" << number << "." << own->index;
      };
      os << (&inner == callee->root ? "ROOT " : "");
      printName(&inner);
      os << " = " << inner.shape.text << " " << inner.opcode << "("
         << inner.literal;
      llvm::interleaveComma(inner.operands, os, printName);
      os << ")";
      printAttributes(inner);
    }
    os << "}\n";
  }
}

/// With its dimensions in the order of memory.
static std::string formatStored(const HloShape &array) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << array.element << "[";
  llvm::interleave(
      array.getMajorToMinor(), os, [&](int64_t dim) { os << array.sizes[dim]; },
      ",");
  return text + "]";
}

std::string KernelPrinter::print(const Call &call, ArrayRef<size_t> kept) {
  const HloInstruction &instruction = call.instruction;
  printCallees(instruction);
  os << "ENTRY main {\n";
  for (auto [number, operand] : llvm::enumerate(instruction.operands))
    os << "p" << number << " = " << formatStored(operand->shape)
       << " parameter(" << number << ")\nx" << number << " = "
       << operand->shape.text << " bitcast(p" << number << ")\n";
  os << "k = " << call.shape.text << " " << call.opcode << "(";
  llvm::interleaveComma(llvm::seq(instruction.operands.size()), os,
                        [&](size_t number) { os << "x" << number; });
  os << ")";
  printAttributes(instruction);

  SmallVector<const HloShape *, 1> arrays = call.shape.getLeaves();
  SmallVector<std::string> shapes, names;
  for (size_t position : kept) {
    std::string source = "k";
    if (call.shape.isTuple()) {
      source = "e" + std::to_string(position);
      os << source << " = " << arrays[position]->text
         << " get-tuple-element(k), index=" << position << "\n";
    }
    os << names.emplace_back("r" + std::to_string(position)) << " = "
       << shapes.emplace_back(formatStored(*arrays[position])) << " bitcast("
       << source << ")\n";
  }
  // As in a module from JAX, one result is no tuple.
  if (kept.size() != 1)
    os << "t = (" << llvm::join(shapes, ", ") << ") tuple("
       << llvm::join(names, ", ") << ")\n";
  os << "}\n";
  return text;
}

std::string printAlone(const Call &call, ArrayRef<size_t> kept) {
  return KernelPrinter().print(call, kept);
}

} // namespace mlir::prof::xla
