#include "HloOp.h"
#include "PackedTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof {
namespace hlo {

static bool emitBlock(Converter &c, ImplicitLocOpBuilder &b, Region &region,
                      ValueRange arguments, SmallVectorImpl<Value> &results,
                      int depth) {
  if (!region.hasOneBlock() || region.front().empty() ||
      region.getNumArguments() != arguments.size() || depth > 16)
    return false;
  DenseMap<Value, Value> scalars;
  for (auto [argument, scalar] : llvm::zip(region.getArguments(), arguments)) {
    // A reduction's body may be wider than its input.
    Type type = getElementTypeOrSelf(lowerType(argument.getType()));
    if (!isSupportedElementType(type))
      return false;
    scalars[argument] =
        convertScalar(b, scalar, type, hasUnsignedElements(argument.getType()));
  }
  auto materialize = [&](Attribute value) -> Value {
    if (!value)
      return {};
    return arith::ConstantOp::create(b, cast<TypedAttr>(value));
  };
  for (Operation &op : region.front()) {
    SmallVector<Value> operands, defined;
    for (Value operand : op.getOperands()) {
      Value scalar = scalars.lookup(operand);
      if (!scalar && c.isConverted(operand))
        scalar = materialize(ConstantEvaluator().getElement(c.get(operand)));
      if (!operands.emplace_back(scalar))
        return false;
    }
    if (&op == &region.front().back()) {
      results.assign(operands);
      return true;
    }
    StringRef name = op.getName().stripDialect();
    auto constant =
        dyn_cast_if_present<SplatElementsAttr>(getOpAttribute(&op, "value"));
    auto callee =
        dyn_cast_if_present<SymbolRefAttr>(getOpAttribute(&op, "callee"));
    if (name == "constant" && constant &&
        isSupportedTensor(lowerType(constant.getType()))) {
      defined = {materialize(
          constant.bitcast(getElementTypeOrSelf(lowerType(constant.getType())))
              .getSplatValue<Attribute>())};
    } else if (name == "reshape" || name == "broadcast_in_dim") {
      defined = operands;
    } else if (callee) {
      Operation *function = c.symbols.lookupNearestSymbolFrom(&op, callee);
      if (!function || function->getNumRegions() != 1 ||
          !emitBlock(c, b, function->getRegion(0), operands, defined,
                     depth + 1))
        return false;
    } else if (Value scalar = emitElementwise(b, &op, operands)) {
      defined = {scalar};
    }
    if (defined.size() != op.getNumResults() ||
        llvm::any_of(op.getResultTypes(), [&](Type type) {
          auto tensor = dyn_cast<RankedTensorType>(type);
          // A scan's body works on slices, element by element.
          return !tensor || !tensor.hasStaticShape() ||
                 (tensor.getNumElements() != 1 &&
                  !llvm::is_contained(region.getArgumentTypes(), type));
        }))
      return succeeded(
          c.unsupported("its body holds " + op.getName().getStringRef()));
    for (auto [result, scalar] : llvm::zip(op.getResults(), defined))
      scalars[result] = scalar;
  }
  return false;
}

SmallVector<Value> emitRegion(Converter &c, ImplicitLocOpBuilder &b,
                              Region &region, ValueRange arguments,
                              TypeRange resultTypes, bool &failed) {
  SmallVector<Value> results;
  if (emitBlock(c, b, region, arguments, results, 0) &&
      results.size() == resultTypes.size()) {
    for (auto [result, type] : llvm::zip(results, resultTypes))
      result = convertScalar(b, result, type);
    return results;
  }
  failed = true;
  (void)c.unsupported("its body is not a plain scalar computation");
  return llvm::map_to_vector(resultTypes, [&](Type type) -> Value {
    return arith::ConstantOp::create(b, getScalarAttr(type, 0));
  });
}

static LogicalResult convertElementwise(HloOp &op) {
  if (op.operands.empty())
    return op.c.unsupported("no lowering for this op");
  // Scalars broadcast in select and clamp; CHLO's broadcast_* ops do so freely.
  bool broadcasts = op.op->getName().stripDialect().starts_with("broadcast_");
  Shape shape, dims = broadcasts ? op.getList("broadcast_dimensions") : Shape();
  for (Value operand : op.operands)
    if (getRank(operand) > std::ssize(shape))
      shape = Shape(getShape(operand));
  auto getDims = [&](Value operand) {
    int64_t rank = std::ssize(shape);
    return std::ssize(dims) == getRank(operand) && areDistinctDims(dims, rank)
               ? dims
               : Shape(
                     llvm::to_vector(llvm::seq(rank - getRank(operand), rank)));
  };
  if (broadcasts)
    for (Value operand : op.operands)
      for (auto [dim, size] : llvm::zip(getDims(operand), getShape(operand)))
        if (size != 1)
          shape[dim] = size;
  for (Value &operand : op.operands)
    if (broadcasts || getRank(operand) == 0)
      operand = op.b.broadcast(operand, shape, getDims(operand));

  bool known = true;
  Value result =
      op.b.map(op.operands, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        Value scalar = emitElementwise(b, op.op, x);
        known = static_cast<bool>(scalar);
        return known ? scalar : x[0];
      });
  return known ? op.define(result)
               : op.c.unsupported("no lowering for this op");
}

/// A conversion from or to a type that is stored as bytes.
static LogicalResult convertBytes(HloOp &op) {
  Type from = op.op->getOperand(0).getType(),
       to = op.op->getResult(0).getType();
  Value value = op.operands[0];
  if (op.op->getName().stripDialect() == "bitcast_convert") {
    Value bytes = op.c.get(op.op->getOperand(0));
    auto wanted = dyn_cast<RankedTensorType>(lowerType(to));
    if (!wanted || !wanted.hasStaticShape() ||
        wanted.getElementType() != getElementType(bytes) ||
        wanted.getNumElements() != getNumElements(bytes))
      return op.c.unsupported("only bytes can be taken as this type");
    return op.c.define(op.op, op.b.reshape(bytes, wanted.getShape()));
  }
  if (isStoredAsBytes(from) && !getElementTypeOrSelf(from).isInteger())
    value = decodeBytes(op.b, value, from);
  bool isUnsigned = hasUnsignedElements(to);
  return op.define(
      op.b.map(value, [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
        Value result = convertScalar(b, x[0], op.getResultElementType(),
                                     hasUnsignedElements(from), isUnsigned);
        if (!isStoredAsBytes(to))
          return result;
        // Floats saturate, and integers wrap around.
        auto byte = [&](int64_t number) -> Value {
          return arith::ConstantIntOp::create(b, number, 8);
        };
        if (isa<FloatType>(x[0].getType()) && isUnsigned)
          return arith::MinUIOp::create(b, result, byte(15));
        if (isa<FloatType>(x[0].getType()))
          return arith::MaxSIOp::create(
              b, arith::MinSIOp::create(b, result, byte(7)), byte(-8));
        if (isUnsigned)
          return arith::AndIOp::create(b, result, byte(15));
        return arith::ShRSIOp::create(
            b, arith::ShLIOp::create(b, result, byte(4)), byte(4));
      }));
}

} // namespace hlo

LogicalResult convertStablehloOp(Converter &c, Operation *op) {
  static const hlo::HandlerTable table = [] {
    hlo::HandlerTable handlers;
    hlo::addShapeHandlers(handlers);
    hlo::addIndexingHandlers(handlers);
    hlo::addReductionHandlers(handlers);
    hlo::addMatmulHandlers(handlers);
    hlo::addNormalizationHandlers(handlers);
    hlo::addAttentionHandlers(handlers);
    hlo::addGroupedMatmulHandlers(handlers);
    hlo::addRandomHandlers(handlers);
    hlo::addForeignKernelHandlers(handlers);
    return handlers;
  }();
  bool isCustomCall = op->getName().stripDialect() == "custom_call";
  auto handler = isCustomCall
                     ? table.find(("@" + getCustomCallTarget(op)).str())
                     : table.find(op->getName().stripDialect());
  bool checksTypes = handler != table.end() && handler->second.checksTypes;
  if (!checksTypes && failed(c.checkTypes(op)))
    return failure();
  if (isCustomCall && handler == table.end())
    return c.unsupported("custom call to '" + getCustomCallTarget(op) + "'");

  hlo::HloOp converted(c, op);
  if (op->getNumResults() == 0 ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TupleType>) ||
      (!checksTypes && !llvm::all_of(ValueRange(converted.operands).getTypes(),
                                     isSupportedTensor)))
    return c.unsupported("no lowering for this op");
  if (op->getName().stripDialect().ends_with("convert") &&
      op->getNumOperands() == 1 &&
      (isStoredAsBytes(op->getOperand(0).getType()) ||
       isStoredAsBytes(op->getResult(0).getType())))
    return hlo::convertBytes(converted);
  if (handler == table.end())
    return hlo::convertElementwise(converted);
  if (op->getNumOperands() < handler->second.operandCount)
    return c.invalid("it needs " + Twine(handler->second.operandCount) +
                     " operands");
  return handler->second.convert(converted);
}

} // namespace mlir::prof
