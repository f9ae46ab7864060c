#ifndef PROF_LIB_PROVIDERS_TRACE_TRACEMATCHER_H
#define PROF_LIB_PROVIDERS_TRACE_TRACEMATCHER_H

#include "prof/Analysis/CostUpdate.h"
#include "prof/Trace/Places.h"

namespace mlir::prof {

/// Finds the ops that a trace's work belongs to, and gathers their times.
class TraceMatcher {
public:
  /// The table must have its executions.
  explicit TraceMatcher(const CostUpdate &update);

  void add(const trace::Timeline &timeline);

  bool hasNames() const { return !sitesByScope.empty(); }

  struct Samples {
    /// Of one execution: a list for each rank, with a time for each step.
    std::vector<std::vector<double>> timesUs;
    std::vector<std::string> kernelNames;
  };
  std::map<CallSiteId, Samples> samples;
  /// For an op that ran only inside another's kernel, that kernel's name.
  std::map<CallSiteId, std::string> getFusedSites() const;

  double totalUs = 0, matchedUs = 0, ambiguousUs = 0;
  /// Such a name as fits several ops.
  std::string ambiguousName;

private:
  struct Match {
    std::optional<CallSiteId> site;
    bool isAmbiguous = false;
  };
  struct Launch {
    const trace::Event *event;
    std::optional<CallSiteId> site;
    /// On a CPU, its share of the time in which it ran beside other work.
    std::optional<double> sharedUs;
  };
  Match match(const trace::Timeline &timeline, const trace::Event &event,
              const trace::Place &place);
  void narrow(SmallVector<CallSiteId> &candidates,
              const trace::HloInstruction *instruction,
              const trace::Place &place) const;
  void addStep(ArrayRef<Launch> launches,
               std::map<CallSiteId, std::vector<double>> &times) const;

  const CostUpdate &update;
  llvm::StringMap<SmallVector<CallSiteId>> sitesByScope;
  std::map<std::string, std::string> kernelsByMember;
  /// Sites that may own a kernel, if it is not known which does.
  DenseSet<CallSiteId> doubtful;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_TRACE_TRACEMATCHER_H
