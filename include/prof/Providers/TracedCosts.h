// Puts a profiler's times on the ops that they came from.

#ifndef PROF_PROVIDERS_TRACEDCOSTS_H
#define PROF_PROVIDERS_TRACEDCOSTS_H

#include "prof/Analysis/CostTable.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Trace/Runs.h"

namespace mlir::prof {

/// Traces, with how to read them.
struct ImportedTraces {
  /// The files that the module's `prof.traces` describes, wherever they are
  /// now; none if it has imported no trace. Throws `Error` if one is gone or
  /// has changed.
  static std::optional<ImportedTraces> find(ModuleOp module);

  /// The fields of `prof.traces` that `find` needs for these runs.
  NamedAttrList describe(MLIRContext *context,
                         const std::vector<trace::Run> &runs) const;

  std::vector<std::string> files;
  trace::ReadOptions options;
};

/// Gives ops the times that the traces recorded, writes `prof.traces`, and
/// stores matmuls in `database` if one is named. On failure it reports
/// an error and leaves the module as it was.
LogicalResult addTracedCosts(ModuleOp module, const ImportedTraces &traces,
                             const std::string &database,
                             LoweringOptions options);

/// Warns if the table, once written, has times from a trace and from another
/// kind of device.
void warnOfMixedTimes(ModuleOp module, const CostTable &table);

} // namespace mlir::prof

#endif // PROF_PROVIDERS_TRACEDCOSTS_H
