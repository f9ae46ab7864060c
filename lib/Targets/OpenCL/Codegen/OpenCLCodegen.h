#ifndef PROF_LIB_TARGETS_OPENCL_CODEGEN_OPENCLCODEGEN_H
#define PROF_LIB_TARGETS_OPENCL_CODEGEN_OPENCLCODEGEN_H

#include "../../GPU/GpuTarget.h"

namespace llvm {
class Function;
} // namespace llvm

namespace mlir::prof::codegen {

/// Functions that the IR only declares, and the printer knows. A mathematical
/// one is `kBuiltinPrefix`, OpenCL's name for it, a dot and its type.
inline constexpr StringLiteral kThreadId = "prof_thread",
                               kBlockId = "prof_block",
                               kBarrier = "prof_barrier",
                               kShuffleXor = "prof_shuffle_xor",
                               kShuffleUp = "prof_shuffle_up",
                               kBuiltinPrefix = "builtin.";

/// Declares the function if need be. With no `result`, returns null.
Value callOpenCL(ImplicitLocOpBuilder &b, StringRef function, Type result,
                 ValueRange arguments);

/// Lowers the module's kernel functions, and prints them as OpenCL C 1.2, which
/// every driver takes. Without `hasDoubles`, f64 is computed in f32.
FailureOr<std::string> compileToOpenCL(KernelDraft &draft, bool hasDoubles);

class Expressions;

/// Throws `Error` for an instruction that OpenCL C has no form of.
std::string printKernel(const llvm::Function &function, int threads,
                        Expressions &expressions);

} // namespace mlir::prof::codegen

#endif // PROF_LIB_TARGETS_OPENCL_CODEGEN_OPENCLCODEGEN_H
