// Turns MLIR's errors into a message, for a caller that returns its failures.

#ifndef PROF_ANALYSIS_ERRORCATCHER_H
#define PROF_ANALYSIS_ERRORCATCHER_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Threading.h"

namespace mlir::prof {

/// Keeps the first error of this thread from the user, and drops its warnings.
/// Remarks pass.
class ErrorCatcher {
public:
  explicit ErrorCatcher(MLIRContext *context)
      : handler(context,
                [this, thread = llvm::get_threadid()](Diagnostic &diagnostic) {
                  if (llvm::get_threadid() != thread ||
                      diagnostic.getSeverity() == DiagnosticSeverity::Remark)
                    return failure();
                  if (message.empty() &&
                      diagnostic.getSeverity() == DiagnosticSeverity::Error)
                    message = diagnostic.str();
                  return success();
                }) {}

  std::string message;

private:
  ScopedDiagnosticHandler handler;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_ERRORCATCHER_H
