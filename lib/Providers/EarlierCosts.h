#ifndef PROF_LIB_PROVIDERS_EARLIERCOSTS_H
#define PROF_LIB_PROVIDERS_EARLIERCOSTS_H

#include "prof/Analysis/CallSiteContexts.h"
#include "prof/Cost/CostDB.h"
#include "prof/Cost/CostRecord.h"

namespace mlir::prof {

/// The costs that a module comes to a measurement with. Traced times and
/// collectives' outrank the measurement's, but only while they are for this
/// program, these sizes and this device.
class EarlierCosts {
public:
  EarlierCosts(ModuleOp module, CostTable stored, const LoweredProgram &program,
               const LoweringOptions &options,
               const CallSiteContexts &contexts);

  /// Drops the traced times if they are another device's.
  void keepForDevice(const Environment &environment);

  /// The ops whose times still hold, and outrank their kernels'.
  std::vector<CallSiteId> findOpTimes(const LoweredProgram &program) const;

  CostTable table;
  bool keepsTraces = true;

private:
  void dropTraces(StringRef changed);

  ModuleOp module;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_EARLIERCOSTS_H
