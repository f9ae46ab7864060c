// A `prof.loop_nest` is compiled as written. Its indices come from the user, so
// an access out of bounds traps instead of corrupting the worker; LLVM removes
// the checks that it can prove.

#include "prof/Codegen/LowerToLLVM.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::prof::codegen {

static void trapUnless(ImplicitLocOpBuilder &b, Value condition) {
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  LLVM::Trap::create(b);
}

/// Upstream's runtime verification covers the memref dialect only.
static void checkVectorAccess(Operation *op, Value memref, ValueRange indices,
                              VectorType type, Value mask = {}) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  // A vector may run past a row's end, but not past the memref's.
  auto layout = memref::ExtractStridedMetadataOp::create(b, memref);
  Value first = number(0), end = number(1),
        lanes = number(type.getNumElements());
  for (auto [index, size, stride] :
       llvm::zip(indices, layout.getSizes(), layout.getStrides())) {
    first = arith::AddIOp::create(b, first,
                                  arith::MulIOp::create(b, index, stride));
    end = arith::AddIOp::create(
        b, end,
        arith::MulIOp::create(b, arith::SubIOp::create(b, size, number(1)),
                              stride));
  }
  if (mask) {
    auto counts = type.clone(b.getI64Type());
    Value reach = arith::SelectOp::create(
        b, mask,
        arith::ConstantOp::create(
            b, DenseElementsAttr::get(
                   counts, ArrayRef<int64_t>(llvm::to_vector(llvm::seq<int64_t>(
                               1, type.getNumElements() + 1))))),
        arith::ConstantOp::create(b, b.getZeroAttr(counts)));
    lanes = arith::IndexCastOp::create(
        b, b.getIndexType(),
        vector::ReductionOp::create(b, vector::CombiningKind::MAXSI, reach));
  }
  auto atMost = [&](Value lhs, Value rhs) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ule, lhs, rhs);
  };
  trapUnless(b, arith::OrIOp::create(
                    b, atMost(lanes, number(0)),
                    arith::AndIOp::create(
                        b, atMost(first, end),
                        atMost(lanes, arith::SubIOp::create(b, end, first)))));
}

static void insertTraps(ModuleOp module) {
  module.walk([](Operation *op) {
    if (auto load = dyn_cast<vector::LoadOp>(op))
      checkVectorAccess(op, load.getBase(), load.getIndices(),
                        load.getVectorType());
    else if (auto store = dyn_cast<vector::StoreOp>(op))
      checkVectorAccess(op, store.getBase(), store.getIndices(),
                        store.getVectorType());
    else if (auto load = dyn_cast<vector::MaskedLoadOp>(op))
      checkVectorAccess(op, load.getBase(), load.getIndices(),
                        load.getVectorType(), load.getMask());
    else if (auto store = dyn_cast<vector::MaskedStoreOp>(op))
      checkVectorAccess(op, store.getBase(), store.getIndices(),
                        store.getVectorType(), store.getMask());
    else if (auto check = dyn_cast<cf::AssertOp>(op)) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      trapUnless(b, check.getArg());
      op->erase();
    }
  });
}

static void lowerVectorOps(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  vector::populateVectorTransferLoweringPatterns(patterns,
                                                 /*maxTransferRank=*/1);
  vector::populateVectorMaskMaterializationPatterns(
      patterns, /*force32BitVectorIndices=*/false);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorContractLoweringPatterns(
      patterns, vector::VectorContractLowering::Dot);
  vector::populateVectorTransposeLoweringPatterns(
      patterns, vector::VectorTransposeLowering::EltWise);
  (void)applyPatternsGreedily(module, std::move(patterns));
}

LogicalResult emitLoopNest(ModuleOp module, Block *entry, LoopNestOp nest,
                           ValueRange pointers,
                           function_ref<void()> distribute) {
  MLIRContext *context = module.getContext();
  auto b = ImplicitLocOpBuilder::atBlockTerminator(module.getLoc(), entry);
  LLVMTypeConverter types(context);
  IRMapping mapping;
  for (auto [argument, data] :
       llvm::zip(nest.getBody().getArguments(), pointers)) {
    auto type = cast<MemRefType>(argument.getType());
    Value descriptor =
        MemRefDescriptor::fromStaticShape(b, b.getLoc(), types, type, data);
    mapping.map(
        argument,
        UnrealizedConversionCastOp::create(b, type, descriptor).getResult(0));
  }
  for (Operation &op : nest.getBody().front().without_terminator())
    b.clone(op, mapping);
  module.walk([&](Operation *op) {
    op->setLoc(module.getLoc());
    // A strided copy would call a runtime library.
    if (auto copy = dyn_cast<memref::CopyOp>(op)) {
      b.setInsertionPoint(op);
      linalg::CopyOp::create(b, copy.getSource(), copy.getTarget());
      op->erase();
    }
  });

  if (distribute) {
    PassManager toParallelLoops(context);
    toParallelLoops.addPass(createConvertLinalgToParallelLoopsPass());
    toParallelLoops.addNestedPass<func::FuncOp>(
        affine::createAffineParallelize());
    toParallelLoops.addPass(createForallToParallelLoopPass());
    toParallelLoops.addPass(createLowerAffinePass());
    if (failed(toParallelLoops.run(module)))
      return failure();
    distribute();
  }

  PassManager toLoops(context);
  toLoops.addPass(createConvertLinalgToLoopsPass());
  toLoops.addPass(createForallToForLoopPass());
  toLoops.addPass(createConvertVectorToSCFPass());
  toLoops.addPass(createLowerAffinePass());
  toLoops.addPass(createGenerateRuntimeVerificationPass());
  if (failed(toLoops.run(module)))
    return failure();
  lowerVectorOps(module);
  insertTraps(module);

  PassManager toScalars(context);
  toScalars.addPass(memref::createExpandStridedMetadataPass());
  toScalars.addPass(createLowerAffinePass());
  toScalars.addPass(
      arith::createArithEmulateUnsupportedFloats({{"bf16"}, "f32"}));
  toScalars.addPass(arith::createArithExpandOpsPass({/*includeBf16=*/true}));
  toScalars.addPass(createSCFToControlFlowPass());
  return toScalars.run(module);
}

} // namespace mlir::prof::codegen
