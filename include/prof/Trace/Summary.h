// What a run's steps have in common, and what to do about it.

#ifndef PROF_TRACE_SUMMARY_H
#define PROF_TRACE_SUMMARY_H

#include "prof/Trace/Replay.h"
#include "prof/Trace/Runs.h"

#include <span>

namespace mlir::prof::trace {

/// In milliseconds. The deviation is the sample's.
struct Statistics {
  double mean = 0, deviation = 0, min = 0, max = 0, median = 0;
};

/// The rank that the others wait for.
struct Straggler {
  /// Such as "rank 3", or "rank 0, device 2".
  std::string name;
  const Origin *origin;
  /// A step less its exposed collectives: its own, and the others' median.
  double ownMs, othersMs;
  /// Whether it is late by enough to act on.
  bool matters;
};

struct Summary {
  /// Of the step time.
  double getPercent(Column column) const;

  int64_t steps = 0;
  Statistics step;
  std::array<Statistics, kColumns.size()> columns;
  /// Summed over the ranks.
  DeviceUse use;
  std::string hardware;
  /// For one run of several ranks or devices.
  std::optional<Straggler> straggler;
  /// Ranks with no trace, any of which may be later than the straggler.
  int missingRanks = 0;
  /// Whether steps that have lost records had to be counted.
  bool isIncomplete = false;
};

/// Over all the steps that count. It refers to `runs`.
Summary summarize(std::span<const Run> runs);

std::string getRankName(const Origin &origin);

/// A rank's mean step, less its exposed collectives.
double getOwnMs(const Digest &rank);

struct Verdict {
  /// "input", "output", "kernel_launch", "device_collectives", "all_other" or
  /// "compile".
  std::string topic;
  /// XProf's word for it.
  std::string level;
  /// Empty if there is nothing to say.
  std::string advice;
};

struct Bottlenecks {
  const Verdict &get(std::string_view topic) const;

  std::vector<Verdict> verdicts;
  /// For one recorded run.
  std::vector<Advice> changes;
  std::string nextStep;
};

/// `summary` is that of the runs.
Bottlenecks findBottlenecks(const Summary &summary, std::span<const Run> runs);

/// All that it says, and what it saves.
std::string showAdvice(const Advice &advice);

/// Each phase's total, and its mean for one step of one rank.
struct PhaseTimes {
  std::string run;
  int64_t steps = 0;
  std::vector<PhaseRow> phases;
};
PhaseTimes sumPhases(std::span<const Run> runs);

/// A kernel at one place, for one step of one rank.
struct KernelTimes {
  std::string name, path, kind;
  double executions = 0, medianUs = 0, stepMs = 0;
  /// A collective's time beyond that of the rank that was quickest.
  double waitingMs = 0;
};
/// The costliest first.
std::vector<KernelTimes> sumKernels(const Run &run);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_SUMMARY_H
