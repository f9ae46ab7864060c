// Global tensors, which hold exporters' weights and random seeds.

#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

LogicalResult convertMlProgramOp(Converter &c, Operation *op) {
  auto name = dyn_cast_if_present<SymbolRefAttr>(getOpAttribute(op, "global"));
  auto global =
      name ? c.symbols.lookupNearestSymbolFrom<ml_program::GlobalOp>(op, name)
           : ml_program::GlobalOp();
  if (global && isa<ml_program::GlobalStoreOp>(op)) {
    if (c.b.getInsertionBlock() != c.program.body)
      return c.unsupported("it stores a global inside a loop or a branch");
    c.globalWrites.push_back(c.globals[name] = c.get(op->getOperand(0)));
    return success();
  }
  if (!global ||
      !isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op))
    return c.unsupported("no lowering for this op");
  if (Value stored = c.globals.lookup(name))
    return c.define(op, stored);
  if (!isa_and_present<ElementsAttr>(global.getValueAttr()))
    return c.unsupported("its global has no value");
  FailureOr<Value> value = convertConstant(c, global.getValueAttr());
  if (failed(value))
    return failure();
  // After the first step it holds something else, so nothing may be folded.
  if (global.getIsMutable()) {
    getStorage(*value).getDefiningOp()->setAttr(kVariesAttr, c.b.getUnitAttr());
    *value = BarrierOp::create(c.b, value->getType(), *value);
  }
  return c.define(op, *value);
}

} // namespace mlir::prof
