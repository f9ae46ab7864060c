// How a pass shows the notes and warnings of the libraries that it calls.

#ifndef PROF_ANALYSIS_EMITDIAGNOSTICS_H
#define PROF_ANALYSIS_EMITDIAGNOSTICS_H

#include "prof/Support/Diagnostics.h"

#include "mlir/IR/Diagnostics.h"

namespace mlir::prof {

/// A note becomes a remark. Neither has a location, since it is about the run.
inline Diagnostics emitDiagnosticsTo(MLIRContext *context) {
  return Diagnostics([context](const Diagnostics::Entry &entry) {
    if (entry.severity == Diagnostics::Severity::Note)
      emitRemark(UnknownLoc::get(context), entry.text);
    else
      emitWarning(UnknownLoc::get(context), entry.text);
  });
}

} // namespace mlir::prof

#endif // PROF_ANALYSIS_EMITDIAGNOSTICS_H
