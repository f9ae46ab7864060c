#ifndef PROF_LIB_TARGETS_CPU_CODEGEN_CPUCODEGEN_H
#define PROF_LIB_TARGETS_CPU_CODEGEN_CPUCODEGEN_H

#include "prof/Codegen/StageWriter.h"

namespace mlir::prof::codegen {

std::unique_ptr<StageWriter> createCpuStageWriter(KernelDraft &draft);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_CPU_CODEGEN_CPUCODEGEN_H
