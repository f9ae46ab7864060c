#ifndef PROF_LIB_TARGETS_CUDA_CODEGEN_CUDACODEGEN_H
#define PROF_LIB_TARGETS_CUDA_CODEGEN_CUDACODEGEN_H

#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/StageWriter.h"

namespace mlir::prof::codegen {

std::unique_ptr<StageWriter> createGpuStageWriter(KernelDraft &draft);

/// For cuBLASLt and cuDNN. `isAligned` says that a matmul's sizes suit the fp8
/// cores.
std::optional<LibraryTypes>
chooseCudaLibraryTypes(Operation *op, const Target &target, bool isAligned);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_CUDA_CODEGEN_CUDACODEGEN_H
