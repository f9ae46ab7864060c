#include "prof/Dialect/IR/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "prof/Dialect/IR/ProfOps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::prof {

bool isArithmetic(Operation &op) {
  return !isa<CastOpInterface, arith::ConstantOp, YieldOp>(op);
}

bool isSlow(Operation &op) {
  return isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp, arith::RemFOp,
             arith::RemSIOp, arith::RemUIOp>(op) ||
         (isa<math::MathDialect>(op.getDialect()) &&
          !isa<math::AbsFOp, math::AbsIOp, math::CopySignOp>(op));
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
  // A slice that is taken after other ops spares them what it does not read.
  bool slicesLate = llvm::any_of(ops, [&](Operation *op) {
    return isa<GatherOp>(op) &&
           skipReshapes(op->getOperand(0)).getDefiningOp<MapOp>();
  });
  llvm::SmallDenseMap<Value, int64_t> known;
  auto getTouchedBytes = [&](auto &self, Value value) -> int64_t {
    int64_t whole = getByteSize(value.getType()), touched = 0;
    if (slicesLate && llvm::is_contained(outputs, value))
      return whole;
    if (known.contains(value))
      return known[value];
    for (Operation *op : readers.lookup(value)) {
      bool isFirst = op->getOperand(0) == value;
      Value result = op->getNumResults() > 0 ? op->getResult(0) : value;
      if (isa<ReshapeOp>(op))
        touched += self(self, result);
      else if (slicesLate && isa<ViewOp, MapOp>(op))
        touched += std::llround(
            static_cast<double>(self(self, result)) /
            static_cast<double>(
                std::max<int64_t>(getByteSize(result.getType()), 1)) *
            static_cast<double>(std::min(
                whole,
                isa<MapOp>(op) ? whole : getByteSize(result.getType()))));
      else if (isa<ViewOp, GatherOp>(op) && isFirst)
        touched += getByteSize(result.getType());
      else if (auto part = dyn_cast<FusionOp>(op))
        touched += getReadBytes(part, value);
      else
        return whole;
    }
    return known[value] = touched ? std::min(touched, whole) : whole;
  };
  for (Value input :
       llvm::SmallSetVector<Value, 8>(inputs.begin(), inputs.end()))
    work.bytes += getTouchedBytes(getTouchedBytes, input);
  for (Value output : outputs)
    work.bytes += getByteSize(output.getType());
  return work;
}

static SmallVector<Operation *> getOps(Block &body) {
  return llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
}

int64_t getReadBytes(FusionOp fusion, Value operand) {
  Block &body = fusion.getBody().front();
  Value argument = body.getArgument(llvm::find(fusion.getInputs(), operand) -
                                    fusion.getInputs().begin());
  OperandRange outputs = body.back().getOperands();
  return getWork(getOps(body), argument, outputs).bytes -
         llvm::sum_of(llvm::map_range(outputs.getTypes(), getByteSize));
}

Work getKernelWork(Operation *kernel) {
  if (std::optional<int64_t> bytes =
          cast<KernelOpInterface>(kernel).findBytes())
    return {getFlops(kernel), *bytes};
  auto fusion = dyn_cast<FusionOp>(kernel);
  if (!fusion && !isCompound(kernel))
    return getWork(kernel, kernel->getOperands(), kernel->getResults());
  Block &body = kernel->getRegion(0).front();
  OperandRange outputs = body.back().getOperands();
  Work work = getWork(getOps(body), body.getArguments(), outputs);
  if (fusion && fusion.getInPlace()) {
    auto scatter = outputs[0].getDefiningOp<ScatterOp>();
    work.bytes += getByteSize(scatter.getUpdates().getType()) -
                  2 * getByteSize(scatter.getType());
  }
  return work;
}

} // namespace mlir::prof
