#ifndef PROF_LIB_PROVIDERS_NATIVE_CEILINGJOBS_H
#define PROF_LIB_PROVIDERS_NATIVE_CEILINGJOBS_H

#include "prof/Codegen/TargetBackend.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Cost/CostDB.h"

namespace mlir::prof {

/// A job that finds one of a device's limits. It is stored like a kernel.
struct CeilingJob {
  /// Without its timing.
  CostRecord record;
  worker::Job job;
};

/// Those that the database lacks for the environment, or with `refresh`, all.
std::vector<CeilingJob> getMissingCeilings(CostDB &database,
                                           const Environment &environment,
                                           const Target &target, bool refresh);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_NATIVE_CEILINGJOBS_H
