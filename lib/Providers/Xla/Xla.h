#ifndef PROF_LIB_PROVIDERS_XLA_XLA_H
#define PROF_LIB_PROVIDERS_XLA_XLA_H

// `device=xla`: XLA compiles and runs the whole module, and the kernels in its
// profile go to the ops that they were made from.

#include "prof/Analysis/CostTable.h"
#include "prof/Cost/CostRecord.h"
#include "prof/Providers/Measure.h"
#include "prof/Trace/Timeline.h"

namespace mlir::prof {

/// The module's text, with a copy of each function for each call, and each op
/// named after its site. Throws `Error` if it is not StableHLO.
std::string printWithCallSiteNames(const CallSiteTree &sites);

/// The innermost site in a name that XLA made from those.
std::optional<CallSiteId> parseCallSiteName(StringRef path,
                                            const CallSiteTree &sites);

/// Whether XLA's name is of a kernel that the worker put in a collective's
/// place.
bool isStandIn(StringRef path);

/// Times for one step.
struct XlaStep {
  /// On the host's clock, with no profiler.
  double wallUs = 0;
  /// Kernels that belong to no op.
  std::map<std::string, double> unattributedUs;
  /// All kernels, as the profiler gave them.
  double profiledUs = 0;
  /// What the step takes beyond its kernels.
  double dispatchUs = 0;
};

/// In one step.
struct ProfiledKernel {
  double timeUs, launches;
};

/// Takes the profiler's overhead out of kernels that add up to more than their
/// step. If they add up to less, it returns the difference.
double fitToStep(MutableArrayRef<ProfiledKernel> kernels, double wallUs);

/// Gives every live leaf of `table` its part of the profile. The table must
/// have its executions, and `step` its `wallUs`. `assumedTrips` is the
/// `trip-count` option.
void attributeProfile(const trace::Timeline &timeline,
                      const LoweredProgram &program, int64_t assumedTrips,
                      CostTable &table, XlaStep &step);

struct XlaTimes {
  Environment environment;
  XlaStep step;
};

/// Runs the program in XLA's worker, and fills `table`. Throws `Error`.
XlaTimes timeWithXla(const LoweredProgram &program,
                     const MeasureOptions &options, CostTable &table);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_XLA_XLA_H
