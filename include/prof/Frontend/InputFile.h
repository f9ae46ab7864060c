// Reads a module as people save it, and explains why one does not parse.

#ifndef PROF_FRONTEND_INPUTFILE_H
#define PROF_FRONTEND_INPUTFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::prof {

/// Reads a module's text or bytecode from a file, or standard input for "-".
/// It may be gzipped. Text is made plain, and HLO becomes MLIR. On failure, or
/// for a format that cannot be read, prints an error and returns null.
std::unique_ptr<llvm::MemoryBuffer> readModuleFile(llvm::StringRef path);

/// The same for bytes in memory. Throws `Error`.
std::unique_ptr<llvm::MemoryBuffer>
decodeModule(std::unique_ptr<llvm::MemoryBuffer> file);

/// Whether the module was saved with locations.
bool hasLocations(llvm::MemoryBufferRef module);

/// For a module that does not parse: prints the likely cause and the fix, if
/// it is a known one.
void explainParseFailure(llvm::MemoryBufferRef module,
                         raw_ostream &os = llvm::errs());

/// A module in any dialect that prof reads, with its own context, whose
/// diagnostics go to standard error.
class ParsedModule {
public:
  /// `needed` are loaded. `module` is null after an error.
  ParsedModule(StringRef path, const DialectRegistry &needed);

  MLIRContext context{MLIRContext::Threading::DISABLED};
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics{sources, &context};
  OwningOpRef<ModuleOp> module;
};

/// Keeps the names in a module from steering the terminal through diagnostics.
/// Call it after the handler that prints them is registered.
void keepDiagnosticsPrintable(MLIRContext &context);

/// Remarks about the run as a whole become `note:` lines. They differ from run
/// to run, so `--verify-diagnostics` does not see them.
void printRemarksAsNotes(MLIRContext &context);

} // namespace mlir::prof

#endif // PROF_FRONTEND_INPUTFILE_H
