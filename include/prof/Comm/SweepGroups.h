// Which groups of a job's ranks a sweep times, so that one launch covers
// several shapes.

#ifndef PROF_COMM_SWEEPGROUPS_H
#define PROF_COMM_SWEEPGROUPS_H

#include <string>
#include <vector>

namespace mlir::prof::comm {

/// Groups of one shape that run at the same time. Each lists its ranks.
struct GroupSet {
  std::string label;
  std::vector<std::vector<int>> groups;
};

struct SweepPlan {
  std::vector<GroupSet> sets;
  /// Which combinations of hosts it covers.
  std::string coverage;
};

/// `hosts` names each rank's host. `kinds` holds any of "host", "leaders" and
/// "full". `mesh` is such as "data=2,model=4", or empty. Throws `Error`.
SweepPlan planGroups(const std::vector<std::string> &hosts,
                     const std::vector<std::string> &kinds,
                     const std::string &mesh);

} // namespace mlir::prof::comm

#endif // PROF_COMM_SWEEPGROUPS_H
