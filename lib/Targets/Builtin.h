#ifndef PROF_LIB_TARGETS_BUILTIN_H
#define PROF_LIB_TARGETS_BUILTIN_H

#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof {

std::unique_ptr<TargetBackend> createCpuTarget();
std::unique_ptr<TargetBackend> createCudaTarget();
std::unique_ptr<TargetBackend> createOpenCLTarget();

} // namespace mlir::prof

#endif // PROF_LIB_TARGETS_BUILTIN_H
