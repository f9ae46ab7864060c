#include "prof/Codegen/Codegen.h"
#include "KernelBuilder.h"
#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof {

bool Target::isGpu() const { return backend->isGpu; }

int64_t GeneratedKernel::getTotalBytes() const {
  return llvm::sum_of(bufferBytes) + llvm::sum_of(kernel.scratchBytes);
}

llvm::Expected<GeneratedKernel> generateKernel(Operation *kernel,
                                               const KernelOptions &options) {
  if (auto op = dyn_cast<ExchangeOp>(kernel)) {
    worker::ExchangeCall call{op.getKindAttr().str(),
                              op.getReductionAttr().str(),
                              op.getElement().str(),
                              {op.getGroup().begin(), op.getGroup().end()},
                              getByteSize(op.getInput().getType()),
                              getByteSize(op.getType())};
    return GeneratedKernel{{.stages = {{call, {0, 1}}}},
                           {call.sentBytes, call.receivedBytes}};
  }
  const TargetBackend &backend = *options.target.backend;
  if (const auto *call = backend.findLibraryKernel(kernel);
      call && options.useLibraries)
    return (*call)(kernel, options);
  if (!isa<FusionOp, ContractOp, ConvOp, LoopNestOp>(kernel) &&
      !isCompound(kernel) &&
      !(isa<GroupedMatmulOp>(kernel) && options.useLibraries))
    return llvm::createStringError(
        kernel->getName().stripDialect() +
        " runs only in a library, and none has it on this " +
        (backend.isGpu ? "device" : "CPU"));

  // A kernel that cannot be compiled costs only itself.
  std::string problem;
  ScopedDiagnosticHandler capture(kernel->getContext(),
                                  [&](Diagnostic &diagnostic) {
                                    if (problem.empty())
                                      problem = diagnostic.str().substr(0, 300);
                                    return success();
                                  });
  FailureOr<GeneratedKernel> built =
      codegen::KernelBuilder(kernel, options).build();
  if (failed(built))
    return llvm::createStringError("code generation failed: " + problem);
  return std::move(*built);
}

} // namespace mlir::prof
