#include "Jit.h"

#include "Threads.h"
#include "prof/Support/Error.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <atomic>
#include <re2/re2.h>
#include <unordered_map>

using namespace llvm;

namespace mlir::prof::worker {

template <typename T>
static T orThrow(Expected<T> value) {
  if (!value)
    throw Error("cannot compile a kernel: " + toString(value.takeError()));
  if constexpr (std::is_reference_v<T>)
    return *value;
  else
    return std::move(*value);
}

static bool isAllowedSymbol(const orc::SymbolStringPtr &symbol) {
  static const RE2 allowed(
      "^(malloc|free|mem(cpy|move|set)|"
      "__(extend|trunc)[a-z]f[a-z]f2|__powi[sd]f2|"
      "(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|"
      "sqrt|erfc?|fmod|fma|fmin|fmax|ldexp|floor|ceil|trunc|round(even)?|rint|"
      "nearbyint)f?)$");
  return RE2::FullMatch((*symbol).str(), allowed);
}

static void optimize(Module &module, TargetMachine &machine, bool vectorize) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  // Generated kernels arrive vectorised and need only cleaning up, which takes
  // a fraction of the full pipeline's time.
  StringRef pipeline =
      vectorize ? "default<O3>"
                : "function(early-cse,instcombine<no-verify-fixpoint>,"
                  "simplifycfg,loop-mssa(loop-rotate,licm),early-cse,"
                  "simplifycfg)";
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

static std::unique_ptr<MemoryBuffer> compileToObject(const Kernel &kernel) {
  auto host = orThrow(orc::JITTargetMachineBuilder::detectHost());
  host.setCodeGenOptLevel(CodeGenOptLevel::Default);
  host.setRelocationModel(Reloc::PIC_);
  host.setCodeModel(CodeModel::Small);
  host.getOptions().AllowFPOpFusion = FPOpFusion::Fast;
  std::unique_ptr<TargetMachine> machine = orThrow(host.createTargetMachine());

  LLVMContext context;
  SMDiagnostic diagnostic;
  std::unique_ptr<Module> module =
      parseAssemblyString(kernel.code, diagnostic, context);
  if (!module || verifyModule(*module))
    throw Error("a kernel is not valid LLVM IR: " +
                diagnostic.getMessage().str());
  module->setDataLayout(machine->createDataLayout());
  module->setTargetTriple(machine->getTargetTriple());
  optimize(*module, *machine, kernel.vectorize);
  return orThrow(orc::SimpleCompiler(*machine)(*module));
}

namespace {
struct CompiledCode {
  std::unique_ptr<MemoryBuffer> object;
  orc::JITDylib *library = nullptr;
  std::string error;
};
} // namespace

struct Jit::State {
  std::unique_ptr<orc::LLJIT> jit;
  std::unordered_map<std::string, CompiledCode> byCode;
  int libraryCount = 0;
};

Jit::Jit() : state(std::make_unique<State>()) {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  state->jit = orThrow(orc::LLJITBuilder()
                           .setLinkProcessSymbolsByDefault(false)
                           .setPlatformSetUp(orc::setUpInactivePlatform)
                           .create());
}

Jit::~Jit() = default;

void Jit::compile(const std::vector<Kernel> &kernels,
                  const Heartbeat &heartbeat) {
  std::vector<std::pair<const Kernel *, CompiledCode *>> pending;
  for (const Kernel &kernel : kernels) {
    if (kernel.code.empty())
      continue;
    auto [entry, isNew] = state->byCode.try_emplace(kernel.code);
    if (isNew)
      pending.emplace_back(&kernel, &entry->second);
  }
  std::atomic<size_t> next = 0;
  onEveryThread([&](int thread) {
    for (size_t i = next++; i < pending.size(); i = next++) {
      try {
        pending[i].second->object = compileToObject(*pending[i].first);
        if (thread == 0)
          heartbeat();
      } catch (const std::exception &error) {
        pending[i].second->error = error.what();
      }
    }
  });
}

Jit::Function Jit::lookup(const Kernel &kernel, const std::string &function) {
  auto found = state->byCode.find(kernel.code);
  if (found == state->byCode.end())
    throw Error("a kernel has no code for " + function);
  CompiledCode &code = found->second;
  if (!code.error.empty())
    throw Error(code.error);
  orc::LLJIT &jit = *state->jit;
  if (!code.library) {
    code.library = &orThrow(
        jit.createJITDylib("kernel" + std::to_string(state->libraryCount++)));
    code.library->addGenerator(
        orThrow(orc::DynamicLibrarySearchGenerator::GetForCurrentProcess(
            jit.getDataLayout().getGlobalPrefix(), isAllowedSymbol)));
    if (llvm::Error error =
            jit.addObjectFile(*code.library, std::move(code.object)))
      throw Error("cannot load a kernel: " + toString(std::move(error)));
  }
  return orThrow(jit.lookup(*code.library, function)).toPtr<Function>();
}

std::string Jit::describe() {
  return LLVM_VERSION_STRING " " + sys::getHostCPUName().str();
}

} // namespace mlir::prof::worker
