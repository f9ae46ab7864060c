// The passes, which docs/passes.md describes.

#ifndef PROF_TRANSFORMS_PASSES_H
#define PROF_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::prof {

#define GEN_PASS_DECL
#include "prof/Transforms/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "prof/Transforms/Passes.h.inc"

/// The file that the pass writes, if any; "-" is standard output.
std::optional<std::string> getOutputFile(Pass &pass);

/// Whether the pass is one of prof's that change nothing but `prof.`
/// attributes.
bool onlyAnnotates(Pass &pass);

} // namespace mlir::prof

#endif // PROF_TRANSFORMS_PASSES_H
