#include "mlir/Interfaces/FunctionInterfaces.h"
#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Error.h"

namespace mlir::prof {

LogicalResult LaunchOp::verify() {
  if (getNewResults().value_or(0) > getNumResults() ||
      !llvm::equal(getResults().take_front(getInPlaceCount()).getTypes(),
                   getStorages().take_front(getInPlaceCount()).getTypes()))
    return emitOpError("needs results like its first operands");
  try {
    KernelKey::parse(getKey());
  } catch (const Error &error) {
    return emitOpError("has a bad key: ") << error.what();
  }
  return success();
}

void LaunchOp::describeKernel(KernelKey &key) {
  key = KernelKey::parse(getKey());
}

int64_t LaunchOp::getFlops() { return KernelKey::parse(getKey()).flops; }

std::optional<int64_t> LaunchOp::findBytes() {
  return KernelKey::parse(getKey()).bytes;
}

unsigned LaunchOp::getInPlaceCount() {
  return getNumResults() - getNewResults().value_or(0);
}

LogicalResult HostOp::verify() {
  HostAction action = getAction();
  if ((action == HostAction::Allocate) != static_cast<bool>(getResult()))
    return emitOpError("has a result if it allocates, and only then");
  if (!getNumber() && llvm::is_contained({HostAction::Rank, HostAction::Stream,
                                          HostAction::Record, HostAction::Wait},
                                         action))
    return emitOpError("needs a number");
  if (FloatAttr time = getTimeUsAttr();
      time && !(time.getValueAsDouble() >= 0 && time.getValue().isFinite()))
    return emitOpError("needs a time that is finite and not negative");
  Operation *first = &(*this)->getBlock()->front();
  if (!isa<HostOp>(first) ||
      cast<HostOp>(first).getAction() != HostAction::Rank ||
      !isa<FunctionOpInterface>((*this)->getParentOp()))
    return emitOpError("belongs in a function that starts with a rank");
  return success();
}

} // namespace mlir::prof
