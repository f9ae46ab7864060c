// Runs a sweep on this job's ranks.

#ifndef PROF_COMM_SWEEPDRIVER_H
#define PROF_COMM_SWEEPDRIVER_H

#include "prof/Comm/SweepGroups.h"
#include "prof/Comm/Transport.h"

#include <functional>
#include <iosfwd>

namespace mlir::prof::comm {

struct SweepOptions {
  std::vector<Collective> collectives;
  /// Ascending.
  std::vector<int64_t> sizes;
  int repeats = 5;
  /// Whether to add sizes around protocol switches.
  bool refines = true;
};

/// Times the collectives in each group. Rank 0 writes each point to `out` at
/// once. `progress` hears what is about to run. Throws `Error`, as for wrong
/// data.
void runSweep(const World &world, Transport &transport,
              const std::vector<std::string> &hosts, const SweepPlan &plan,
              SweepOptions options, std::ostream &out,
              const std::function<void(const std::string &)> &progress);

} // namespace mlir::prof::comm

#endif // PROF_COMM_SWEEPDRIVER_H
