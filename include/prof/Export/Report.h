// All views of a module as one HTML page.

#ifndef PROF_EXPORT_REPORT_H
#define PROF_EXPORT_REPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "prof/Trace/Report.h"

namespace mlir::prof {

/// The HTML page on all that the module's attributes hold or lead to. Reports
/// an error, or throws `Error`, on failure.
FailureOr<std::string> renderReport(ModuleOp module);

/// A page that sets modules' predicted steps side by side.
class PlanComparison {
public:
  /// Reports an error if the module has no step.
  LogicalResult add(const std::string &name, ModuleOp module);
  std::string render() const { return report.render(); }

private:
  trace::Report report{"Plans"};
};

} // namespace mlir::prof

#endif // PROF_EXPORT_REPORT_H
