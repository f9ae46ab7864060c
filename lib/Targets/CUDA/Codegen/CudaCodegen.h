#ifndef PROF_LIB_TARGETS_CUDA_CODEGEN_CUDACODEGEN_H
#define PROF_LIB_TARGETS_CUDA_CODEGEN_CUDACODEGEN_H

#include "../../GPU/GpuTarget.h"

namespace mlir::prof::codegen {

/// Lowers the module's kernel functions, links libdevice and optimises.
FailureOr<std::string> compileToPtx(KernelDraft &draft);

/// For cuBLASLt and cuDNN. `isAligned` says that a matmul's sizes suit the fp8
/// cores.
std::optional<LibraryTypes>
chooseCudaLibraryTypes(Operation *op, const Target &target, bool isAligned);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_CUDA_CODEGEN_CUDACODEGEN_H
