// Code over memrefs. Each memref stands for the tensor that it holds at that
// point, and an op that reads or writes memrefs becomes one `prof.loop_nest`.

#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::prof {

bool isBufferOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return op->isRegistered() && dialect != "func" &&
         (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>) ||
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>) ||
          ((dialect == "scf" || dialect == "affine") &&
           op->getNumRegions() > 0));
}

static bool isView(Operation *op) {
  return isa_and_present<memref::SubViewOp, memref::CastOp,
                         memref::ExpandShapeOp, memref::CollapseShapeOp>(op);
}

static Value getRootMemref(Value memref) {
  while (isView(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

static bool writesTo(Operation *nest, Value root) {
  return nest
      ->walk([&](Operation *op) {
        for (Value operand : op->getOperands())
          if (getRootMemref(operand) == root && !isView(op) &&
              (!isa<MemoryEffectOpInterface>(op) ||
               hasEffect<MemoryEffects::Write>(op, operand)))
            return WalkResult::interrupt();
        return WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
/// What a nest takes from outside.
struct Captures {
  /// Memrefs, tensors and scalars, each passed as a buffer.
  SetVector<Value> buffers;
  /// Constants and views, which are repeated inside.
  SetVector<Operation *> repeated;
  /// Integers that constants decide, such as bound sizes.
  llvm::MapVector<Value, int64_t> folded;

  void add(Converter &c, Value value) {
    if (value.getType().isIntOrIndex())
      if (std::optional<Shape> known = c.getIntegers(value)) {
        folded[value] = known->front();
        return;
      }
    Operation *op = value.getDefiningOp();
    if (!isView(op) && !(isa_and_present<arith::ConstantOp>(op) &&
                         !isa<TensorType>(value.getType()))) {
      buffers.insert(value);
      return;
    }
    for (Value operand : op->getOperands())
      add(c, operand);
    repeated.insert(op);
  }
};
} // namespace

static Value castScalar(ImplicitLocOpBuilder &b, Value value, Type type) {
  return value.getType() == type ? value
                                 : arith::IndexCastOp::create(b, type, value);
}

static void fillNestBody(LoopNestOp nest, Operation *op, ValueRange sources,
                         const Captures &captures, int64_t tripCount) {
  Block &body = nest.getBody().emplaceBlock();
  auto b = ImplicitLocOpBuilder::atBlockEnd(nest.getLoc(), &body);
  for (Value input : nest.getInputs())
    body.addArgument(MemRefType::get(getShape(input), getElementType(input)),
                     nest.getLoc());
  ValueRange arguments = body.getArguments();
  IRMapping mapping;
  for (auto [source, argument] :
       llvm::zip(sources, arguments.drop_front(op->getNumResults()))) {
    Value inside = argument;
    if (!isa<ShapedType>(source.getType()))
      inside = castScalar(b, memref::LoadOp::create(b, argument, ValueRange()),
                          source.getType());
    else if (isa<MemRefType>(source.getType()) &&
             source.getType() != argument.getType())
      inside = memref::CastOp::create(b, source.getType(), argument);
    mapping.map(source, inside);
  }
  for (auto [source, value] : captures.folded)
    mapping.map(source, arith::ConstantOp::create(
                            b, b.getIntegerAttr(source.getType(), value)));
  for (Operation *repeated : captures.repeated)
    b.clone(*repeated, mapping);
  for (auto [result, slot] :
       llvm::zip(b.clone(*op, mapping)->getResults(), arguments))
    memref::StoreOp::create(
        b,
        castScalar(b, result,
                   cast<MemRefType>(slot.getType()).getElementType()),
        slot, ValueRange());
  YieldOp::create(b, ValueRange());

  body.walk([&](scf::ForOp loop) {
    auto given = loop->getAttrOfType<IntegerAttr>(kTripCountAttr);
    int64_t trips = given ? given.getValue().getSExtValue() : tripCount;
    if (trips < 0 || !hasDataDependentTrips(loop))
      return;
    b.setInsertionPoint(loop);
    Value count = arith::ConstantOp::create(
        b, b.getIntegerAttr(loop.getStep().getType(), trips));
    loop.setUpperBound(b.createOrFold<arith::AddIOp>(
        loop.getLowerBound(),
        b.createOrFold<arith::MulIOp>(count, loop.getStep())));
  });

  body.walk([&](Operation *inner) {
    inner->setLoc(nest.getLoc());
    inner->setDiscardableAttrs(b.getDictionaryAttr({}));
    if (inner->getName().getStringRef() != "tensor.extract")
      return;
    b.setInsertionPoint(inner);
    inner->replaceAllUsesWith(memref::LoadOp::create(
        b, inner->getOperand(0), inner->getOperands().drop_front()));
    inner->erase();
  });
}

static LogicalResult checkNest(Converter &c, Operation *op,
                               const Captures &captures) {
  WalkResult allowed = op->walk([&](Operation *inner) -> WalkResult {
    StringRef name = inner->getName().getStringRef();
    if (isAllowedInLoopNest(inner) || name == "tensor.extract")
      return success();
    return c.unsupported("it holds " + name + ", which is never run");
  });
  auto isPassable = [&](Value value) {
    auto memref = dyn_cast<MemRefType>(value.getType());
    return isSupportedTensor(c.get(value).getType()) &&
           !isa<VectorType>(value.getType()) &&
           (!isa<ShapedType>(value.getType()) ||
            cast<ShapedType>(value.getType()).getElementType() ==
                getElementType(c.get(value))) &&
           (!memref ||
            (memref.getLayout().isIdentity() && !memref.getMemorySpace()));
  };
  auto isScalar = [](Type type) {
    return type.isIndex() || isSupportedElementType(type);
  };
  if (!llvm::all_of(captures.buffers, isPassable) ||
      !llvm::all_of(op->getResultTypes(), isScalar))
    return c.unsupported("it uses a type or layout that is not supported");
  return failure(allowed.wasInterrupted());
}

static LogicalResult convertNest(Converter &c, Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  Captures captures;
  for (Value value : used)
    captures.add(c, value);
  if (failed(checkNest(c, op, captures)))
    return failure();

  SetVector<Value> ordered;
  for (Value source : captures.buffers)
    if (isa<MemRefType>(source.getType()) && writesTo(op, source))
      ordered.insert(source);
  size_t written = ordered.size();
  ordered.insert_range(captures.buffers);
  SmallVector<Value> sources = llvm::to_vector(ordered);
  for (Value memref : ArrayRef(sources).take_front(written))
    if (failed(c.store(memref, c.get(memref))))
      return failure();
  // The op's scalar results come back in buffers of their own.
  SmallVector<Value> inputs;
  for (Type type : op->getResultTypes())
    inputs.push_back(UndefinedOp::create(c.b, lowerType(type)));
  inputs.append(c.get(sources));
  auto nest = LoopNestOp::create(
      c.b,
      ValueRange(inputs).take_front(op->getNumResults() + written).getTypes(),
      inputs);
  fillNestBody(nest, op, sources, captures, c.options.tripCount);
  for (auto [memref, contents] :
       llvm::zip(sources, nest.getResults().drop_front(op->getNumResults())))
    if (failed(c.store(memref, contents)))
      return failure();
  return c.define(op, nest.getResults().take_front(op->getNumResults()));
}

LogicalResult convertBufferOp(Converter &c, Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (isView(op) && isa<MemRefType>(op->getResult(0).getType()) &&
      cast<ShapedType>(op->getResult(0).getType())
          .getElementType()
          .isIntOrFloat()) {
    // Its users repeat it, and read the memref behind it.
    auto view = cast<ShapedType>(lowerType(op->getResult(0).getType()));
    Shape shape(view.getShape());
    llvm::replace(shape, ShapedType::kDynamic, int64_t{1});
    return c.define(op, c.b.splat(shape, view.getElementType(), 0));
  }
  if (name == "bufferization.to_buffer")
    return c.define(op, c.get(op->getOperand(0)));
  if (name == "bufferization.to_tensor") {
    Value memref = op->getOperand(0);
    for (; isView(memref.getDefiningOp());
         memref = memref.getDefiningOp()->getOperand(0))
      if (memref.getDefiningOp<memref::SubViewOp>())
        return c.unsupported("it reads part of a memref as a tensor");
    Value contents = c.get(memref);
    if (memref == op->getOperand(0))
      return c.define(op, contents);
    FailureOr<Shape> shape = c.getDeclaredShape(op->getResult(0));
    if (failed(shape) || !isSupportedTensor(contents.getType()))
      return failure();
    return c.define(op, c.b.reshape(contents, *shape));
  }
  auto isWhole = [&](Value value) {
    return !isView(value.getDefiningOp()) &&
           isSupportedTensor(c.get(value).getType());
  };
  if (op->getName().getDialectNamespace() == "linalg" &&
      op->getNumResults() == 0 && op->getNumRegions() == 1 &&
      llvm::all_of(op->getOperands(), isWhole))
    return convertLinalgOp(c, op);
  if (auto dim = dyn_cast<memref::DimOp>(op); dim && isWhole(dim.getSource())) {
    ArrayRef<int64_t> shape = getShape(c.get(dim.getSource()));
    if (std::optional<Shape> index = c.getIntegers(dim.getIndex());
        index && areDistinctDims(*index, std::ssize(shape)))
      return c.define(
          op, c.b.splat({}, c.b.getI64IntegerAttr(shape[index->front()])));
  }
  if (auto alloc = dyn_cast<memref::AllocOp>(op);
      alloc && !alloc.getDynamicSizes().empty()) {
    Shape shape(alloc.getType().getShape());
    auto size = alloc.getDynamicSizes().begin();
    for (int64_t &dim : shape)
      if (ShapedType::isDynamic(dim))
        dim = c.getIntegers(*size++).value_or(Shape{-1}).front();
    if (!isSupportedShape(shape))
      return c.unsupported("a size is known only at run time");
    return c.define(
        op, UndefinedOp::create(
                c.b, cast<ShapedType>(lowerType(alloc.getType())).clone(shape))
                .getResult());
  }
  if (auto read = dyn_cast<memref::GetGlobalOp>(op)) {
    auto global = c.symbols.lookupNearestSymbolFrom<memref::GlobalOp>(
        op, read.getNameAttr());
    if (auto value =
            dyn_cast_if_present<ElementsAttr>(global.getInitialValueAttr())) {
      FailureOr<Value> constant = convertConstant(c, value);
      if (succeeded(constant) && !global.getConstant())
        getStorage(*constant).getDefiningOp()->setAttr(kVariesAttr,
                                                       c.b.getUnitAttr());
      return failed(constant) ? failure() : c.define(op, *constant);
    }
  }
  if (isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op)) {
    if (failed(c.getDeclaredShape(op->getResult(0))))
      return failure();
    return c.define(
        op, UndefinedOp::create(c.b, lowerType(op->getResult(0).getType()))
                .getResult());
  }
  return convertNest(c, op);
}

} // namespace mlir::prof
