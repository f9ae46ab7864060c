// A TOSA op goes through upstream's conversions in a function of its own, so
// one that they refuse costs only itself.

#include "prof/Conversion/Converter.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::prof {

void registerLoweringDialects(DialectRegistry &registry) {
  registry
      .insert<ProfDialect, affine::AffineDialect, func::FuncDialect,
              index::IndexDialect, linalg::LinalgDialect, memref::MemRefDialect,
              scf::SCFDialect, tensor::TensorDialect>();
}

/// The conversions need to see shapes, shifts and zero points.
static Operation *getSmallConstant(Value operand) {
  Operation *op = operand.getDefiningOp();
  auto tensor = dyn_cast<RankedTensorType>(operand.getType());
  return op && op->hasTrait<OpTrait::ConstantLike>() &&
                 (!tensor || tensor.getNumElements() <= 1)
             ? op
             : nullptr;
}

static LogicalResult applyUpstreamConversions(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  ScopedDiagnosticHandler quiet(context,
                                [](Diagnostic &) { return success(); });
  if (!function.getOps<tosa::TransposeConv2DOp>().empty()) {
    RewritePatternSet decompose(context);
    tosa::populateTosaDecomposeTransposeConv(context, decompose);
    (void)applyPatternsGreedily(function, std::move(decompose));
  }
  TypeConverter types;
  tosa::populateTosaTypeConversion(types);
  RewritePatternSet patterns(context);
  tosa::populateTosaToLinalgNamedConversionPatterns(types, &patterns, {});
  tosa::populateTosaToLinalgConversionPatterns(types, &patterns);
  tosa::populateTosaToTensorConversionPatterns(types, &patterns);
  tosa::populateTosaRescaleToArithConversionPatterns(&patterns);
  ConversionTarget target(*context);
  target.addIllegalDialect<tosa::TosaDialect>();
  target.addLegalOp<tosa::ConstShapeOp, tosa::ConstOp>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(function, target, std::move(patterns));
}

/// A function that takes the op's operands, at their bound shapes.
static OwningOpRef<Operation *> lowerAlone(Operation *op,
                                           TypeRange operandTypes) {
  ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
  auto function = func::FuncOp::create(
      b, "op", b.getFunctionType(operandTypes, op->getResultTypes()));
  OwningOpRef<Operation *> owner(function);
  b.setInsertionPointToEnd(function.addEntryBlock());
  IRMapping mapping;
  for (auto [operand, argument] :
       llvm::zip(op->getOperands(), function.getArguments())) {
    if (Operation *constant = getSmallConstant(operand))
      b.clone(*constant, mapping);
    else
      mapping.map(operand, argument);
  }
  func::ReturnOp::create(b, b.clone(*op, mapping)->getResults());
  if (failed(applyUpstreamConversions(function)))
    return nullptr;
  return owner;
}

LogicalResult convertTosaOp(Converter &c, Operation *op) {
  if (auto constant = dyn_cast<tosa::ConstOp>(op)) {
    FailureOr<Value> value = convertConstant(c, constant.getValues());
    return failed(value) ? failure() : c.define(op, *value);
  }

  // Attributes and types are uniqued, so their addresses identify the op.
  std::string key;
  llvm::raw_string_ostream identity(key);
  identity << op->getName()
           << op->getPropertiesAsAttribute().getAsOpaquePointer();
  SmallVector<Type> operandTypes(op->getOperandTypes());
  for (auto [operand, type] : llvm::zip(op->getOperands(), operandTypes)) {
    if (auto tensor = dyn_cast<TensorType>(type))
      type = tensor.clone(getShape(c.get(operand)));
    identity << type.getAsOpaquePointer();
    if (Operation *constant = getSmallConstant(operand))
      identity << "="
               << constant->getPropertiesAsAttribute().getAsOpaquePointer();
    identity << "@" << llvm::find(op->getOperands(), operand).getIndex();
  }
  for (Type type : op->getResultTypes())
    identity << type.getAsOpaquePointer();
  auto [entry, isNew] = c.tosaLowerings.try_emplace(key);
  if (isNew)
    entry->second = lowerAlone(op, operandTypes);
  if (!entry->second)
    return c.unsupported("MLIR's TOSA conversions do not handle it");

  Block &body = entry->second.get()->getRegion(0).front();
  if (failed(c.bind(body.getArguments(), c.get(op->getOperands()))))
    return failure();
  for (Operation &lowered : body.without_terminator())
    if (failed(isa<UnrealizedConversionCastOp>(lowered)
                   ? c.define(&lowered, c.get(lowered.getOperands()))
                   : c.convertOp(&lowered)))
      return failure();
  return c.define(op, c.get(body.back().getOperands()));
}

} // namespace mlir::prof
