// Telling which of an edited module's costs still hold.

#ifndef PROF_ANALYSIS_CALLSITECONTEXTS_H
#define PROF_ANALYSIS_CALLSITECONTEXTS_H

#include "prof/Analysis/BufferPlan.h"
#include "prof/Analysis/CostTable.h"

namespace mlir::prof {

/// A cost is valid for what it was made for, which is more than its op. If a
/// `negate` is made to read a matmul that was dead, neither op changes, but
/// the matmul now runs. So each cost is stored with its *context*: a hash of
/// what lowering made of its site. When the module has been edited, it is
/// lowered again, and the costs whose contexts differ are stale.
class CallSiteContexts {
public:
  CallSiteContexts(const LoweredProgram &program, const BufferPlan &plan);

  /// Gives each cost its context.
  void stamp(CostTable &table) const;

  /// Makes the costs unknown that were made for another context.
  void dropStaleCosts(CostTable &table, const LoweredProgram &program) const;

private:
  struct Context {
    /// Of its work, its kernels and its groups; and of its buffers' cache
    /// states, which only a measurement depends on.
    uint64_t kernels = 0, caches = 0;
    bool hasOwnKernels = false;
  };
  std::string format(CallSiteId id, CostSource source) const;

  std::vector<Context> contexts;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_CALLSITECONTEXTS_H
