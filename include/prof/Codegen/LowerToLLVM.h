// The last step of code generation, from upstream dialects to LLVM IR.

#ifndef PROF_CODEGEN_LOWERTOLLVM_H
#define PROF_CODEGEN_LOWERTOLLVM_H

#include "mlir/IR/BuiltinOps.h"
#include "prof/Dialect/IR/ProfOps.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir {
class LLVMTypeConverter;
} // namespace mlir

namespace mlir::prof::codegen {

/// Puts the nest into a stage's function, with every access checked. With
/// `distribute`, loops become `scf.parallel` where that is safe, and it is
/// called to share them out.
LogicalResult emitLoopNest(ModuleOp module, Block *entry, LoopNestOp nest,
                           ValueRange pointers,
                           function_ref<void()> distribute = nullptr);

using ExtraPatterns =
    function_ref<void(const LLVMTypeConverter &, RewritePatternSet &)>;

/// Null on failure, which has been reported.
std::unique_ptr<llvm::Module> lowerToLLVM(ModuleOp module,
                                          llvm::LLVMContext &llvmContext,
                                          ExtraPatterns addPatterns = nullptr);

/// `pipeline` is in the syntax of `opt -passes`.
void runLLVMPasses(llvm::Module &module, StringRef pipeline,
                   llvm::TargetMachine *machine = nullptr);

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_LOWERTOLLVM_H
