// Everything in a lowered program that takes time, each with its cost.
// Providers fill the table, the simulator reads it, and the costs on the user's
// ops are written from it.
//
// Layers repeat, so the table has two levels. For
//
//   %a = tanh %x;  %b = matmul %a, %w;  %c = tanh %b
//
// there are three launches but two entries, and the tanh is costed once.

#ifndef PROF_ANALYSIS_KERNELTABLE_H
#define PROF_ANALYSIS_KERNELTABLE_H

#include "prof/Analysis/BufferPlan.h"
#include "prof/Cost/KernelCost.h"

namespace mlir::prof {

class KernelTable {
public:
  /// A distinct kernel, or one op that prof does not run: a collective, a
  /// transfer, or an op that it cannot lower.
  struct Entry {
    /// Tells the key how many of its bytes such states leave in the caches.
    void describeCaches(ArrayRef<worker::CacheState> states);

    /// One of its launches.
    Operation *op;
    /// An op that is not run has only the work that it says it has, if any.
    std::optional<KernelKey> key;
    /// Positions in the table's launches.
    SmallVector<unsigned, 1> launches;
    /// Per step, if every branch were taken.
    double executions = 0;
    /// The state of each buffer that is typical of those launches.
    std::vector<worker::CacheState> cache;
    KernelCost cost;
  };

  /// A time that one of the user's ops carries, as part of the lowered program.
  struct OpTime {
    CallSiteId site;
    /// Of one run.
    double timeUs = 0, launchUs = 0;
    bool isGiven = false;
  };

  struct Launch {
    Operation *op;
    unsigned entry;
    /// The source op that its time goes to. None for work that a real compiler
    /// would not launch, such as that on a loop's counter.
    std::optional<CallSiteId> site;
    /// If that op is a loop or a conditional, as in `OpCost::ownUs`.
    std::optional<unsigned> place;
    /// For a kernel, its position in the buffer plan's launches.
    size_t planned = 0;
    /// Set if it was timed in place, where launches of one kernel differ.
    std::shared_ptr<const Timing> inGraph;
    /// Set if its op's own time, such as a trace's, replaces the entry's.
    std::optional<OpTime> opTime;
  };

  /// Lists only the ops that are not run.
  explicit KernelTable(const LoweredProgram &program);
  KernelTable(const LoweredProgram &program, const BufferPlan &plan);

  /// Null for an op that takes no time.
  const Launch *find(Operation *op) const;
  const Timing &getTiming(const Launch &launch) const {
    return launch.inGraph ? *launch.inGraph : entries[launch.entry].cost.timing;
  }
  /// The source op of an entry that is not run.
  std::optional<CallSiteId> getSite(const Entry &entry) const {
    return launches[entry.launches[0]].site;
  }

  /// Gives a reason to each kernel that has neither a cost nor one.
  void explainUnknownKernels(const std::string &reason);
  /// Forgets all that providers have answered.
  void clearCosts();

  std::vector<Entry> entries;
  std::vector<Launch> launches;
  /// The times of ops that have no launch of their own here, as when a trace
  /// saw a kernel for an op that prof fuses. Each is under the lowered op that
  /// does the work, or under null if none does.
  DenseMap<Operation *, SmallVector<OpTime, 1>> addedTimes;
  /// As the program's.
  DenseSet<CallSiteId> rewritten;

private:
  void addLaunch(Launch launch);

  DenseMap<Operation *, unsigned> positions;
};

} // namespace mlir::prof

#endif // PROF_ANALYSIS_KERNELTABLE_H
