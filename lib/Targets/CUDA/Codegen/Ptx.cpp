// From kernel functions to PTX. It needs libdevice, but no GPU or driver.

#include "CudaCodegen.h"
#include "prof/Codegen/LowerToLLVM.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/Internalize.h"

namespace mlir::prof::codegen {

/// Empty if there is none.
static std::string findLibdevice() {
  if (const char *chosen = std::getenv("PROF_LIBDEVICE"))
    return chosen;
  const char *home = std::getenv("CUDA_HOME");
  std::string inToolkit = "/nvvm/libdevice/libdevice.10.bc";
  for (const std::string &path :
       {std::string(PROF_LIBDEVICE),
        (home ? home : "/usr/local/cuda") + inToolkit})
    if (llvm::sys::fs::exists(path))
      return path;
  return "";
}

static llvm::Error linkLibdevice(llvm::Module &module) {
  if (llvm::none_of(module, [](const llvm::Function &function) {
        return function.getName().starts_with("__nv_");
      }))
    return llvm::Error::success();
  llvm::SMDiagnostic problem;
  std::string path = findLibdevice();
  std::unique_ptr<llvm::Module> library =
      path.empty()
          ? nullptr
          : llvm::getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return llvm::createStringError(
        "cannot read CUDA's libdevice.10.bc" +
        (path.empty() ? "" : " at '" + path + "'") +
        "; install the toolkit or the nvidia-nvvm wheel, and name the file in "
        "PROF_LIBDEVICE");
  library->setDataLayout(module.getDataLayout());
  library->setTargetTriple(module.getTargetTriple());
  if (llvm::Linker::linkModules(
          module, std::move(library), llvm::Linker::LinkOnlyNeeded,
          [](llvm::Module &linked, const llvm::StringSet<> &added) {
            llvm::internalizeModule(linked,
                                    [&](const llvm::GlobalValue &value) {
                                      return !added.contains(value.getName());
                                    });
          }))
    return llvm::createStringError("cannot link '" + path + "'");
  return llvm::Error::success();
}

/// PTX runs on every later GPU, so only generations that add an instruction we
/// use have their own: bf16 conversions in sm_80, and bf16 atomics in sm_90.
static std::unique_ptr<llvm::TargetMachine> createMachine(int capability) {
  static const llvm::Target *target = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    std::string ignored;
    return llvm::TargetRegistry::lookupTarget(
        llvm::Triple("nvptx64-nvidia-cuda"), ignored);
  }();
  if (!target)
    return nullptr;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(llvm::Triple("nvptx64-nvidia-cuda"),
                                  capability >= 90   ? "sm_90"
                                  : capability >= 80 ? "sm_80"
                                                     : "sm_75",
                                  "+ptx80", options, std::nullopt, std::nullopt,
                                  llvm::CodeGenOptLevel::Aggressive));
}

/// libdevice's patterns would call the exact function all the same.
static void useApproximateTanh(ModuleOp module) {
  module.walk([](math::TanhOp op) {
    if (!bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn) ||
        !getElementTypeOrSelf(op.getType()).isF32())
      return;
    IRRewriter rewriter(op);
    rewriter.replaceOpWithNewOp<LLVM::TanhOp>(op, op.getOperand())
        .setFastmathFlags(LLVM::FastmathFlags::afn);
  });
}

FailureOr<std::string> compileToPtx(KernelDraft &draft) {
  ModuleOp module = *draft.module;
  if (failed(verify(module)))
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine =
      createMachine(draft.options.target.computeCapability);
  if (!machine)
    return module.emitError("this LLVM was built without the NVPTX target");
  useApproximateTanh(module);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered = lowerToLLVM(
      module, context,
      [](const LLVMTypeConverter &types, RewritePatternSet &patterns) {
        populateLibDeviceConversionPatterns(types, patterns, /*benefit=*/10);
      });
  if (!lowered)
    return failure();
  for (const worker::Stage &stage : draft.kernel.stages)
    if (const auto *call = std::get_if<worker::GridCall>(&stage.call)) {
      llvm::Function *function = lowered->getFunction(call->function);
      function->setCallingConv(llvm::CallingConv::PTX_Kernel);
      function->addFnAttr("nvvm.maxntid", std::to_string(call->threads));
      // ptxas would spill to fit more blocks on a multiprocessor than there
      // are.
      if (call->blocks * call->threads <= getGpuLimits(draft).threadsToFill / 2)
        function->addFnAttr("nvvm.minctasm", "1");
    }
  lowered->setTargetTriple(machine->getTargetTriple());
  lowered->setDataLayout(machine->createDataLayout());
  if (llvm::Error error = linkLibdevice(*lowered))
    return module.emitError(llvm::toString(std::move(error)));
  // Only loads and stores have vector forms; split early, lanes share work.
  runLLVMPasses(*lowered, "function(scalarizer),default<O3>", machine.get());

  SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager emitter;
  machine->addPassesToEmitFile(emitter, stream, nullptr,
                               llvm::CodeGenFileType::AssemblyFile);
  emitter.run(*lowered);
  return text.str().str();
}

} // namespace mlir::prof::codegen
