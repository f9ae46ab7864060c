#include "prof/Dialect/IR/ProfOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include "prof/Dialect/IR/ProfDialect.cpp.inc"

#include "prof/Dialect/IR/KernelOpInterface.cpp.inc"
#include "prof/Dialect/IR/ProfEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "prof/Dialect/IR/ProfAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "prof/Dialect/IR/ProfOps.cpp.inc"

namespace mlir::prof {

void ProfDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "prof/Dialect/IR/ProfAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "prof/Dialect/IR/ProfOps.cpp.inc"
      >();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  Value input = inner ? inner.getInput() : getInput();
  if (input.getType() == getType())
    return input;
  if (!inner)
    return {};
  getInputMutable().assign(input);
  return getResult();
}

Value getStorage(Value value) {
  while (isa_and_present<ReshapeOp, BarrierOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

unsigned getInPlaceCount(Operation *kernel) {
  return cast<KernelOpInterface>(kernel).getInPlaceCount();
}

bool isScalarComputation(Operation *op) {
  auto isScalar = [](Type type) {
    return type.isIndex() || isSupportedElementType(type) ||
           (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64);
  };
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

bool isAllowedInLoopNest(Operation *op) {
  if (!op->isRegistered())
    return false;
  // Left out: calls, globals, raw pointers, and every access whose bounds the
  // code generator does not check.
  StringRef dialect = op->getName().getDialectNamespace();
  StringRef name = op->getName().stripDialect();
  if (dialect == "memref")
    return llvm::is_contained({"load", "store", "alloc", "alloca", "dealloc",
                               "copy", "dim", "cast", "subview", "expand_shape",
                               "collapse_shape"},
                              name);
  if (dialect == "vector")
    return llvm::is_contained({"load",
                               "store",
                               "maskedload",
                               "maskedstore",
                               "transfer_read",
                               "transfer_write",
                               "broadcast",
                               "fma",
                               "reduction",
                               "extract",
                               "insert",
                               "shuffle",
                               "create_mask",
                               "constant_mask",
                               "step",
                               "shape_cast",
                               "bitcast",
                               "from_elements",
                               "to_elements",
                               "extract_strided_slice",
                               "insert_strided_slice",
                               "outerproduct",
                               "transpose"},
                              name);
  if (dialect == "affine")
    return !name.starts_with("dma") && name != "prefetch";
  if (dialect == "linalg")
    return !op->hasAttr("library_call") && op->getNumResults() <= 1;
  return isa<YieldOp>(op) ||
         llvm::is_contained({"arith", "math", "scf", "index", "ub"}, dialect);
}

bool hasDataDependentTrips(Operation *op) {
  if (!isa<LoopLikeOpInterface>(op))
    return false;
  auto loop = cast<LoopLikeOpInterface>(op);
  SetVector<Value> sources;
  for (Value operand : op->getOperands())
    if (!llvm::is_contained(loop.getInits(), operand))
      sources.insert(operand);
  // A while loop has no bounds; its condition decides.
  if (op->getNumRegions() == 2) {
    sources.insert(op->getRegion(0).front().back().getOperand(0));
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    if (auto carried = dyn_cast<BlockArgument>(sources[i])) {
      auto owner =
          dyn_cast<LoopLikeOpInterface>(carried.getOwner()->getParentOp());
      if (OpOperand *init = owner ? owner.getTiedLoopInit(carried) : nullptr)
        sources.insert(init->get());
      if (OpOperand *next =
              owner ? owner.getTiedLoopYieldedValue(carried) : nullptr)
        sources.insert(next->get());
      continue;
    }
    Operation *producer = sources[i].getDefiningOp();
    if (!isMemoryEffectFree(producer))
      return true;
    sources.insert_range(producer->getOperands());
  }
  return false;
}

SmallVector<int64_t> getStartLimits(ArrayRef<int64_t> input, AffineMap map,
                                    ArrayRef<int64_t> domain,
                                    ArrayRef<int64_t> startDims) {
  Shape limits;
  for (int64_t dim : startDims)
    limits.push_back(
        input[dim] - 1 -
        getBounds(map.getResult(dim), domain).value_or(Interval()).high);
  return limits;
}

TypedAttr getCombinerIdentity(Region &body) {
  Block &block = body.front();
  if (block.getNumArguments() != 2 || block.getOperations().size() != 2)
    return {};
  Operation *op = &block.front();
  if (op->getNumOperands() != 2 || op->getOperand(0) == op->getOperand(1) ||
      !llvm::equal(block.back().getOperands(), op->getResults()))
    return {};
  Type type = op->getResult(0).getType();
  if (auto real = dyn_cast<FloatType>(type)) {
    const llvm::fltSemantics &format = real.getFloatSemantics();
    auto extreme = [&](bool negative) {
      return FloatAttr::get(type, APFloat::semanticsHasInf(format)
                                      ? APFloat::getInf(format, negative)
                                      : APFloat::getLargest(format, negative));
    };
    if (isa<arith::AddFOp, arith::MulFOp>(op))
      return FloatAttr::get(type, isa<arith::MulFOp>(op) ? 1.0 : 0.0);
    if (isa<arith::MaximumFOp, arith::MaxNumFOp>(op))
      return extreme(/*negative=*/true);
    if (isa<arith::MinimumFOp, arith::MinNumFOp>(op))
      return extreme(/*negative=*/false);
    return {};
  }
  unsigned width = type.getIntOrFloatBitWidth();
  auto get = [&](const APInt &value) { return IntegerAttr::get(type, value); };
  return llvm::TypeSwitch<Operation *, TypedAttr>(op)
      .Case<arith::AddIOp, arith::OrIOp, arith::XOrIOp, arith::MaxUIOp>(
          [&](auto) { return get(APInt::getZero(width)); })
      .Case<arith::AndIOp, arith::MinUIOp>(
          [&](auto) { return get(APInt::getAllOnes(width)); })
      .Case([&](arith::MulIOp) { return get(APInt(width, 1)); })
      .Case(
          [&](arith::MaxSIOp) { return get(APInt::getSignedMinValue(width)); })
      .Case(
          [&](arith::MinSIOp) { return get(APInt::getSignedMaxValue(width)); })
      .Default(TypedAttr());
}

} // namespace mlir::prof
