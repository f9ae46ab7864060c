// All views of a module as one HTML page.

#ifndef PROF_EXPORT_REPORT_H
#define PROF_EXPORT_REPORT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::prof {

/// The HTML page on all that the module's attributes hold or lead to. Reports
/// an error, or throws `Error`, on failure.
FailureOr<std::string> renderReport(ModuleOp module);

} // namespace mlir::prof

#endif // PROF_EXPORT_REPORT_H
