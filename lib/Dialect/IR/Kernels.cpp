// What all kernels share, and fusions and exchanges as kernels.

#include "prof/Dialect/IR/ProfOps.h"

#include "prof/Dialect/IR/Work.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof {

KernelKey describeKernel(Operation *kernel) {
  Work work = getKernelWork(kernel);
  KernelKey key{.flops = work.flops, .bytes = work.bytes};
  if (kernel->getNumOperands() > 0)
    key.operandType = getTypeName(getElementType(kernel->getOperand(0)));
  cast<KernelOpInterface>(kernel).describeKernel(key);
  return key;
}

/// A map is named after the scalar op that gives its result.
static std::vector<std::string> getFusedOps(FusionOp fusion) {
  SetVector<StringRef> names;
  for (Operation &op : fusion.getBody().front()) {
    if (!isLoopOp(&op))
      continue;
    Operation *named = &op;
    if (auto map = dyn_cast<MapOp>(op))
      if (Operation *last =
              map.getBody().front().back().getOperand(0).getDefiningOp())
        named = last;
    names.insert(named->getName().stripDialect());
  }
  return {names.begin(), names.end()};
}

std::string summarizeKernel(Operation *kernel) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << kernel->getName().stripDialect();
  if (auto fusion = dyn_cast<FusionOp>(kernel))
    os << "(" << llvm::join(getFusedOps(fusion), ",") << ")";
  auto list = [&](ValueRange tensors) {
    llvm::interleaveComma(tensors, os, [&](Value tensor) {
      for (int64_t size : getShape(tensor))
        os << size << "x";
      os << getElementType(tensor);
    });
  };
  os << " ";
  list(kernel->getOperands());
  os << " -> ";
  list(kernel->getResults());
  return text;
}

void FusionOp::describeKernel(KernelKey &key) {
  key.fusedOps = getFusedOps(*this);
  key.kind = KernelKind::Elementwise;
  for (Operation &op : getBody().front())
    key.kind = std::max(key.kind,
                        llvm::TypeSwitch<Operation *, KernelKind>(&op)
                            .Case([](GatherOp) { return KernelKind::Gather; })
                            .Case([](ReduceOp) { return KernelKind::Reduce; })
                            .Case([](ScanOp) { return KernelKind::Scan; })
                            .Case([](ScatterOp) { return KernelKind::Scatter; })
                            .Case([](SortOp) { return KernelKind::Sort; })
                            .Default(KernelKind::Elementwise));
}

int64_t FusionOp::getFlops() { return getKernelWork(*this).flops; }

unsigned FusionOp::getInPlaceCount() { return getInPlace() ? 1 : 0; }

void ExchangeOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Exchange;
}

int64_t ExchangeOp::getFlops() { return 0; }

} // namespace mlir::prof
