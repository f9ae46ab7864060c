#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::prof {

FloatType parseElementType(StringRef name, MLIRContext *context) {
  Builder b(context);
  return llvm::StringSwitch<FloatType>(name)
      .Case("f16", b.getF16Type())
      .Case("bf16", b.getBF16Type())
      .Case("f32", b.getF32Type())
      .Case("f64", b.getF64Type())
      .Default({});
}

static bool isReplaced(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() >= 16;
}

static Attribute convertValues(Attribute attribute, FloatType type) {
  auto round = [&](APFloat value) {
    bool isInexact = false;
    value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                  &isInexact);
    return value;
  };
  if (auto scalar = dyn_cast<FloatAttr>(attribute);
      scalar && isReplaced(scalar.getType()))
    return FloatAttr::get(type, round(scalar.getValue()));
  if (auto dense = dyn_cast<DenseFPElementsAttr>(attribute);
      dense && isReplaced(dense.getElementType()))
    return dense.mapValues(type, [&](const APFloat &value) {
      return round(value).bitcastToAPInt();
    });
  // The data no longer fits, so it counts as elided.
  if (auto stored = dyn_cast<DenseResourceElementsAttr>(attribute);
      stored && isReplaced(stored.getElementType()))
    return DenseResourceElementsAttr::get(stored.getType().clone(type),
                                          stored.getRawHandle());
  return attribute;
}

/// A cast between floats may now do nothing, and bits keep their old meaning.
static void mendCast(Operation *op, Type from, Type to) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value value = op->getOperand(0);
  if (isa<arith::BitcastOp>(op))
    value = arith::BitcastOp::create(b, to, convertScalar(b, value, from));
  op->replaceAllUsesWith(
      ValueRange(convertScalar(b, value, op->getResult(0).getType())));
  op->erase();
}

static void recountBytes(Block &block, LoweredProgram &program) {
  llvm::MapVector<CallSiteId, SmallVector<Operation *>> bySite;
  for (Operation &op : block.without_terminator())
    if (isa<WhileOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        recountBytes(region.front(), program);
    else if (std::optional<CallSiteId> id = getOrigin(&op))
      bySite[*id].push_back(&op);
  for (const auto &[id, ops] : bySite) {
    SmallVector<Value> inputs, outputs;
    auto isOutside = [&](Operation *other) {
      return !llvm::is_contained(ops, other);
    };
    for (Operation *op : ops) {
      llvm::copy_if(
          op->getOperands(), std::back_inserter(inputs),
          [&](Value value) { return isOutside(value.getDefiningOp()); });
      llvm::copy_if(op->getResults(), std::back_inserter(outputs),
                    [&](Value value) {
                      return llvm::any_of(value.getUsers(), isOutside);
                    });
    }
    if (program.facts[id].work.bytes > 0)
      program.facts[id].work.bytes = getWork(ops, inputs, outputs).bytes;
  }
}

LogicalResult changeElementType(LoweredProgram &program, FloatType type) {
  SmallVector<std::tuple<Operation *, Type, Type>> casts;
  program.module->walk([&](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp, arith::BitcastOp>(op) &&
        !isa<ShapedType>(op->getResult(0).getType()))
      casts.emplace_back(op, op->getOperand(0).getType(),
                         op->getResult(0).getType());
    if (isa<ConstantOp, arith::ConstantOp>(op))
      op->setAttr("value", convertValues(op->getAttr("value"), type));
  });
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FloatType old) -> Type { return isReplaced(old) ? type : old; });
  replacer.recursivelyReplaceElementsIn(*program.module, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  auto function = cast<FunctionOpInterface>(program.body->getParentOp());
  function.setType(replacer.replace(function.getFunctionType()));
  for (auto [op, from, to] : casts)
    mendCast(op, from, to);
  if (failed(verify(*program.module)))
    return emitError(function.getLoc())
           << "the module cannot be given the element type " << type;
  recountBytes(*program.body, program);
  return success();
}

} // namespace mlir::prof
