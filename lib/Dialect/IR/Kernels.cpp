// What all kernels share, and exchanges as kernels.

#include "prof/Dialect/IR/Fusions.h"
#include "prof/Dialect/IR/Work.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

KernelKey describeKernel(Operation *kernel) {
  Work work = getKernelWork(kernel);
  KernelKey key{.flops = work.flops, .bytes = work.bytes};
  if (kernel->getNumOperands() > 0)
    key.operandType = getTypeName(getElementType(kernel->getOperand(0)));
  for (Type type : kernel->getResultTypes())
    key.shape.traffic.writtenBytes += getByteSize(type);
  cast<KernelOpInterface>(kernel).describeKernel(key);
  return key;
}

void forEachMember(Operation *kernel, function_ref<void(Operation *)> visit) {
  if (!isa<FusionOp>(kernel) && !isCompound(kernel))
    return;
  for (Operation &op : kernel->getRegion(0).front().without_terminator())
    if (isa<FusionOp>(op))
      forEachMember(&op, visit);
    else
      visit(&op);
}

std::string summarizeKernel(Operation *kernel) {
  if (auto launch = dyn_cast<LaunchOp>(kernel))
    return launch.getSummary().str();
  std::string text;
  llvm::raw_string_ostream os(text);
  os << kernel->getName().stripDialect();
  if (isa<FusionOp>(kernel) || isCompound(kernel))
    os << "(" << llvm::join(getFusedOps(kernel), ",") << ")";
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

void ExchangeOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Exchange;
}

int64_t ExchangeOp::getFlops() { return 0; }

} // namespace mlir::prof
