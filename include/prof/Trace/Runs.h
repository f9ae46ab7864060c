// Groups trace files into runs, each with its ranks.

#ifndef PROF_TRACE_RUNS_H
#define PROF_TRACE_RUNS_H

#include "prof/Trace/Digest.h"
#include "prof/Trace/Readers.h"

#include <functional>

namespace mlir::prof::trace {

using Warn = std::function<void(const std::string &)>;

/// One recording of one job.
struct Run {
  std::string name;
  /// By rank and device.
  std::vector<Digest> ranks;
  /// How many ranks of the job have no trace here.
  int missingRanks = 0;
  /// Null for a predicted step, and where no step has all its records.
  std::shared_ptr<const Graph> graph;
};

/// The run's graph. Throws `Error`, which says why there is none.
const Graph &requireGraph(const Run &run);

/// Reads files, and folders with all that is in them, a timeline at a time.
/// `visit` may be null, and sees each that counts. Throws `Error`.
std::vector<Run>
readRuns(const std::vector<std::string> &paths, const ReadOptions &options,
         const PhaseRules *rules, const Warn &warn,
         const std::function<void(const Timeline &)> &visit = nullptr);

/// Stores the runs' matmuls under their GPUs' names. Throws `Error`.
void storeMatmuls(const std::vector<Run> &runs, const std::string &path,
                  const Warn &note);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_RUNS_H
