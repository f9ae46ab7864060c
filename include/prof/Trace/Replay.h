// Plays a recording again, as it was or with something changed. See
// docs/replay.md.

#ifndef PROF_TRACE_REPLAY_H
#define PROF_TRACE_REPLAY_H

#include "prof/Trace/Graph.h"

namespace mlir::prof::trace {

/// A change to a job.
struct WhatIf {
  /// What `without` may have: the keys of `kCauses`, of which "host" takes the
  /// launches with it, and "syncs", "stragglers" and "unexplained".
  static std::vector<std::string> listRemovable();

  /// A regular expression, and what the times of its matches are multiplied by.
  struct Scale {
    /// Takes "REGEX=X". Throws `Error`.
    static Scale parse(const std::string &text);

    std::string pattern;
    double factor = 1;
  };

  /// The options of `prof-trace replay` that ask for it.
  std::string formatOptions() const;

  std::vector<std::string> without;
  double networkSpeedup = 1;
  std::vector<Scale> kernelScales, hostScales;
  /// As `device=` takes them. The second is for a trace whose GPU is not known.
  std::string device, recordedDevice;
};

/// Each time is of a mean step, over the steps that count on all ranks.
struct Replay {
  struct StepTimes {
    /// A position in the graph's steps.
    size_t step;
    double recordedMs, replayedMs, predictedMs;
  };

  /// Of the steps after each rank's first. That one has no earlier work to
  /// overlap with, so a long job's steps are like these.
  struct SteadyTimes {
    double replayedMs = 0, predictedMs = 0;
  };

  double recordedMs = 0, replayedMs = 0, predictedMs = 0;
  /// None if no rank has two steps.
  std::optional<SteadyTimes> steady;
  std::vector<StepTimes> steps;
  /// What the what-if matched, and what it had to assume.
  std::vector<std::string> notes;
  /// Parts of it that changed nothing.
  std::vector<std::string> warnings;
};

/// Throws `Error` for a what-if that cannot be answered.
Replay replay(const Graph &graph, const WhatIf &whatIf);

/// A change, and what a replay with it says.
struct Advice {
  /// A key of `kCauses`, or "syncs" or "stragglers".
  std::string topic;
  /// What the trace shows, and what to do about it, in whole sentences.
  std::string finding, change;
  WhatIf whatIf;
  double savesMs = 0, stepMs = 0;
  /// For a copy, the verdict that counts it: "input", "output" or none.
  std::string verdict;
};

/// The one that saves most comes first.
std::vector<Advice> advise(const Graph &graph);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_REPLAY_H
