// From kernel functions to LLVM IR that is plain enough to print as OpenCL C.
// The driver optimises that, so few passes run here: instcombine above all
// would bring in types and intrinsics that C lacks.

#include "Expressions.h"
#include "OpenCLCodegen.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/LowerToLLVM.h"
#include "prof/Support/Error.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

namespace mlir::prof::codegen {

Value callOpenCL(ImplicitLocOpBuilder &b, StringRef function, Type result,
                 ValueRange arguments) {
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(function);
  if (!callee) {
    auto atTop =
        ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        atTop, function,
        LLVM::LLVMFunctionType::get(
            result ? result : LLVM::LLVMVoidType::get(b.getContext()),
            llvm::to_vector(arguments.getTypes())));
  }
  return LLVM::CallOp::create(b, callee, arguments).getResult();
}

/// LLVM has no intrinsic for these, and upstream's expansions are less exact
/// than the device's own functions.
static void callBuiltins(ModuleOp module) {
  module.walk([](Operation *op) {
    if (!isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
             math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp,
             math::RsqrtOp>(op))
      return;
    Type type = op->getResult(0).getType(),
         element = getElementTypeOrSelf(type);
    if (auto vector = dyn_cast<VectorType>(type);
        vector && vector.getRank() != 1)
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto call = [&](Value operand) {
      return callOpenCL(b,
                        (kBuiltinPrefix + op->getName().stripDialect() + "." +
                         getTypeName(element) + "x" +
                         Twine(getLaneCount(operand)))
                            .str(),
                        operand.getType(), operand);
    };
    Value operand = op->getOperand(0);
    int64_t lanes = getLaneCount(operand);
    op->getResult(0).replaceAllUsesWith(
        lanes == 1 || isVectorWidth(lanes)
            ? call(operand)
            : joinLanes(
                  b, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                    return call(takeLanes(b, operand, lane, 1));
                  })));
    op->erase();
  });
}

/// Tells the passes what the launch does: the ids' ranges remove the tests that
/// would make barriers conditional.
static void annotateCalls(llvm::Function &function,
                          const worker::GridCall &launch) {
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    auto *call = dyn_cast<llvm::CallInst>(&instruction);
    if (!call || call->getIntrinsicID() != llvm::Intrinsic::not_intrinsic)
      continue;
    StringRef name = call->getCalledFunction()->getName();
    if (name == kBarrier || name == kShuffleXor || name == kShuffleUp)
      call->setConvergent();
    if (name == kThreadId || name == kBlockId) {
      int64_t count = std::min<int64_t>(
          name == kThreadId ? launch.threads : launch.blocks, INT32_MAX);
      call->addRangeRetAttr(
          {APInt(32, 0), APInt(32, std::max<int64_t>(count, 1))});
    }
    if (name == kThreadId || name == kBlockId ||
        name.starts_with(kBuiltinPrefix)) {
      call->setDoesNotAccessMemory();
      call->setDoesNotThrow();
      call->addFnAttr(llvm::Attribute::WillReturn);
    }
  }
}

/// A hand-written nest may allocate, which an OpenCL kernel cannot. Each such
/// place gets scratch for every thread, as one more parameter.
static llvm::Function *replaceAllocations(llvm::Function *function,
                                          KernelDraft &draft,
                                          worker::Stage &stage) {
  SmallVector<llvm::CallInst *> allocations;
  for (llvm::Instruction &instruction :
       llvm::make_early_inc_range(llvm::instructions(*function)))
    if (auto *call = dyn_cast<llvm::CallInst>(&instruction)) {
      StringRef name = call->getCalledFunction()->getName();
      if (name == "malloc")
        allocations.push_back(call);
      else if (name == "free")
        call->eraseFromParent();
    }
  if (allocations.empty())
    return function;

  SmallVector<llvm::Type *> parameters(function->getFunctionType()->params());
  parameters.append(allocations.size(), allocations[0]->getType());
  llvm::Function *wider = llvm::Function::Create(
      llvm::FunctionType::get(function->getReturnType(), parameters, false),
      function->getLinkage(), "", function->getParent());
  wider->takeName(function);
  wider->splice(wider->begin(), function);
  for (auto [old, fresh] : llvm::zip(function->args(), wider->args()))
    old.replaceAllUsesWith(&fresh);

  const auto &launch = std::get<worker::GridCall>(stage.call);
  llvm::Module &module = *wider->getParent();
  for (auto [call, scratch] :
       llvm::zip(allocations,
                 llvm::drop_begin(wider->args(), function->arg_size()))) {
    auto *size = dyn_cast<llvm::ConstantInt>(call->getArgOperand(0));
    if (!size)
      throw Error("it allocates memory of a size that is not constant");
    auto bytes = static_cast<int64_t>(llvm::alignTo(size->getZExtValue(), 64));
    stage.buffers.push_back(draft.buffers.add());
    draft.buffers.touchedBytes.back() = bytes * launch.blocks * launch.threads;
    llvm::IRBuilder<> b(call);
    auto getId = [&](StringRef name) {
      return b.CreateZExt(
          b.CreateCall(module.getOrInsertFunction(name, b.getInt32Ty())),
          b.getInt64Ty());
    };
    llvm::Value *thread =
        b.CreateAdd(b.CreateMul(getId(kBlockId), b.getInt64(launch.threads)),
                    getId(kThreadId));
    call->replaceAllUsesWith(
        b.CreatePtrAdd(&scratch, b.CreateMul(thread, b.getInt64(bytes))));
    call->eraseFromParent();
  }
  function->eraseFromParent();
  return wider;
}

/// C has no vectors of pointers. Only single lanes of them are in use by now.
static void splitAddresses(llvm::Function &function) {
  for (llvm::Instruction &instruction :
       llvm::make_early_inc_range(llvm::instructions(function))) {
    auto *extract = dyn_cast<llvm::ExtractElementInst>(&instruction);
    auto *address =
        extract ? dyn_cast<llvm::GEPOperator>(extract->getVectorOperand())
                : nullptr;
    if (!address)
      continue;
    llvm::IRBuilder<> b(extract);
    SmallVector<llvm::Value *> operands(address->operands());
    for (llvm::Value *&operand : operands)
      if (operand->getType()->isVectorTy())
        operand = b.CreateExtractElement(operand, extract->getIndexOperand());
    extract->replaceAllUsesWith(b.CreateGEP(address->getSourceElementType(),
                                            operands[0],
                                            ArrayRef(operands).drop_front()));
    extract->eraseFromParent();
  }
}

static bool hasForeignVectors(const llvm::Module &module) {
  for (const llvm::Function &function : module)
    for (const llvm::Instruction &instruction : llvm::instructions(function))
      for (const llvm::Value *operand : instruction.operands())
        if (auto *vector = dyn_cast<llvm::FixedVectorType>(operand->getType());
            vector && !isVectorWidth(vector->getNumElements()))
          return true;
  return false;
}

static std::string print(llvm::Module &module, KernelDraft &draft,
                         bool hasDoubles) {
  // A function that is launched several times has one grid.
  llvm::MapVector<StringRef, worker::Stage *> stages;
  for (worker::Stage &stage : draft.kernel.stages)
    if (auto *call = std::get_if<worker::GridCall>(&stage.call);
        call && stages.insert({call->function, &stage}).second)
      annotateCalls(*module.getFunction(call->function), *call);
  // A round trip through memory takes memref descriptors apart.
  runLLVMPasses(
      module,
      "function(reg2mem,sroa,early-cse,instsimplify,adce,loop(loop-rotate),"
      "loop-unroll<O1;no-partial;no-peeling;no-runtime;no-upperbound;full-"
      "unroll-max=0>,"
      "expand-reductions,scalarize-masked-mem-intrin)");
  if (hasForeignVectors(module))
    runLLVMPasses(module, "function(scalarizer<load-store>)");
  for (auto [name, stage] : stages)
    splitAddresses(
        *replaceAllocations(module.getFunction(name), draft, *stage));
  runLLVMPasses(
      module,
      "function(early-cse,instsimplify,simplifycfg<no-speculate-blocks>,adce)");

  Expressions expressions(module.getDataLayout(), hasDoubles);
  std::string kernels;
  for (auto [name, stage] : stages)
    kernels += printKernel(*module.getFunction(name),
                           std::get<worker::GridCall>(stage->call).threads,
                           expressions);
  return expressions.getHelpers() + kernels;
}

FailureOr<std::string> compileToOpenCL(KernelDraft &draft, bool hasDoubles) {
  ModuleOp module = *draft.module;
  if (failed(verify(module)))
    return failure();
  callBuiltins(module);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered = lowerToLLVM(module, context);
  if (!lowered)
    return failure();
  try {
    return print(*lowered, draft, hasDoubles);
  } catch (const Error &error) {
    return module.emitError(error.what());
  }
}

} // namespace mlir::prof::codegen
