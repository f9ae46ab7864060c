// A what-if, as it applies to one graph.

#ifndef PROF_LIB_TRACE_REPLAY_CHANGES_H
#define PROF_LIB_TRACE_REPLAY_CHANGES_H

#include "prof/Trace/Replay.h"

#include <set>

namespace mlir::prof::trace {

struct Changes {
  /// Throws `Error`.
  Changes(const Graph &graph, const WhatIf &whatIf);

  /// In nanoseconds.
  double getTime(const Graph &graph, uint32_t node) const {
    double time = 0;
    for (Graph::Part part : graph.getParts(node))
      time += factors[part.label] * part.nanoseconds;
    return time;
  }
  bool keeps(const Graph::Edge &edge) const {
    return keepsSyncs || !edge.isSync;
  }

  /// By label.
  std::vector<double> factors;
  bool keepsSyncs = true;
  std::vector<std::string> notes, warnings;
};

/// Multiplies each kernel's factor by what the other GPU does to it.
void changeDevice(const Graph &graph, const WhatIf &whatIf, Changes &changes);

/// The rank that the others wait for most.
struct LateRank {
  static std::optional<LateRank> find(const Graph &graph);

  /// Makes each of its ops take what its peers' median does. Returns the label
  /// that gains most.
  uint32_t catchUp(const Graph &graph, std::vector<double> &factors) const;

  uint32_t rank;
  /// Those that it has collectives with. A pipeline's other stages are not.
  std::set<uint32_t> peers;
};

/// The mean step in milliseconds. Nothing in a replay contends, so the
/// simulator's result can be had in one pass over the nodes, which is what lets
/// advice try many changes in a fraction of the time that reading a trace
/// takes.
double playInOnePass(const Graph &graph, const Changes &changes);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_REPLAY_CHANGES_H
