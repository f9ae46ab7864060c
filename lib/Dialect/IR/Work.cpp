#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "prof/Dialect/IR/ProfOps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::prof {

bool isArithmetic(Operation &op) {
  return !isa<CastOpInterface, arith::ConstantOp, YieldOp>(op);
}

int64_t getFlops(Operation *op) {
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case([](KernelOpInterface kernel) { return kernel.getFlops(); })
      .Case<MapOp, ReduceOp, ScanOp, ScatterOp>([](Operation *op) -> int64_t {
        if (llvm::none_of(op->getRegion(0).front(), isArithmetic))
          return 0;
        return getNumElements(isa<MapOp>(op)
                                  ? op->getResult(0)
                                  : op->getOperand(isa<ScatterOp>(op)));
      })
      .Default(int64_t{0});
}

Work getWork(ArrayRef<Operation *> ops, ValueRange inputs, ValueRange outputs) {
  // A matmul's work is the matmul alone, and index arithmetic is not work.
  bool hasMatmul = llvm::any_of(ops, llvm::IsaPred<ContractOp, ConvOp>);
  bool hasIndexing = llvm::any_of(ops, llvm::IsaPred<GatherOp, ScatterOp>);
  Work work;
  for (Operation *op : ops) {
    bool isIndexArithmetic = hasIndexing && isa<MapOp>(op) &&
                             getElementType(op->getResult(0)).isInteger(64);
    if (hasMatmul ? isa<ContractOp, ConvOp>(op) : !isIndexArithmetic)
      work.flops = addSaturating(work.flops, getFlops(op));
  }
  if (llvm::all_of(ops, llvm::IsaPred<ReshapeOp, BarrierOp, ConstantOp,
                                      UndefinedOp, ShardOp>))
    return work;

  llvm::SmallDenseMap<Value, SmallVector<Operation *, 2>, 16> readers;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (auto &own = readers[operand]; own.empty() || own.back() != op)
        own.push_back(op);
  auto getTouchedBytes = [&](auto &self, Value value) -> int64_t {
    int64_t whole = getByteSize(value.getType()), touched = 0;
    for (Operation *op : readers.lookup(value)) {
      bool isFirst = op->getOperand(0) == value;
      if (isa<ReshapeOp>(op))
        touched += self(self, op->getResult(0));
      else if (isa<ViewOp, GatherOp>(op) && isFirst)
        touched += getByteSize(op->getResult(0).getType());
      else
        return whole;
    }
    return touched ? std::min(touched, whole) : whole;
  };
  for (Value input :
       llvm::SmallSetVector<Value, 8>(inputs.begin(), inputs.end()))
    work.bytes += getTouchedBytes(getTouchedBytes, input);
  for (Value output : outputs)
    work.bytes += getByteSize(output.getType());
  return work;
}

Work getKernelWork(Operation *kernel) {
  auto fusion = dyn_cast<FusionOp>(kernel);
  if (!fusion)
    return getWork(kernel, kernel->getOperands(), kernel->getResults());
  Block &body = fusion.getBody().front();
  OperandRange outputs = body.back().getOperands();
  Work work = getWork(
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator())),
      body.getArguments(), outputs);
  if (fusion.getInPlace()) {
    auto scatter = outputs[0].getDefiningOp<ScatterOp>();
    work.bytes += getByteSize(scatter.getUpdates().getType()) -
                  2 * getByteSize(scatter.getType());
  }
  return work;
}

} // namespace mlir::prof
