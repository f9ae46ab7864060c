// The chain of work that decided when each recorded step ended, and why its
// devices were idle.

#ifndef PROF_TRACE_CRITICALPATH_H
#define PROF_TRACE_CRITICALPATH_H

#include "prof/Trace/Graph.h"

#include <functional>

namespace mlir::prof::trace {

/// A label as a person would name it. Each is a position in `Graph::texts`.
struct Naming {
  auto operator<=>(const Naming &) const = default;

  Cause cause = Cause::Host;
  /// A kernel; on the host the outermost op, or else the innermost scope.
  uint32_t name = 0;
  /// The op that a kernel is of.
  uint32_t op = 0;
  /// The innermost annotation, and the user's code.
  uint32_t scope = 0, source = 0;
};
/// By label.
std::vector<Naming> nameLabels(const Graph &graph);

std::string_view dropAutogradPrefix(std::string_view name);

/// Its name without autograd's prefix, or else what kind of time it is.
std::string showName(const Graph &graph, const Naming &naming);

/// Follows what the node waited for last, back to `start`, and visits the parts
/// from there to `end`, the latest first. Returns the nodes in `passed`, if
/// that is not null.
void walkBack(
    const Graph &graph, uint32_t node, Nanoseconds start, Nanoseconds end,
    const std::function<void(uint32_t label, double start, double end)> &visit,
    std::vector<uint32_t> *passed = nullptr);

/// For each step, the node to walk back from. One path runs through all of a
/// rank's steps, so work that ends a step is not on it if the next step was not
/// held up by that work.
std::vector<uint32_t> findPathEnds(const Graph &graph);

/// In milliseconds of a mean step. Each list adds up to the step.
struct CriticalPath {
  explicit CriticalPath(const Graph &graph);

  double get(Cause cause) const { return byCause[static_cast<size_t>(cause)]; }
  double getUnexplainedMs() const;
  /// The costliest first. `project` leaves what they are told apart by, or
  /// gives none for one to leave out.
  std::vector<std::pair<Naming, double>>
  sum(const std::function<std::optional<Naming>(Naming)> &project) const;

  std::vector<Naming> namings;
  double stepMs = 0;
  std::vector<double> byLabel, byRank;
  std::array<double, kCauses.size()> byCause{};
  /// For each of the graph's steps; 0 for one that does not count.
  std::vector<double> unexplainedMs;
};

struct IdleCause {
  /// Of the largest part of the gap.
  Naming naming;
  /// The label of the call in which the host had waited for the device until it
  /// ran dry, or went on waiting.
  uint32_t blockingCall = Label::kNone;
  std::array<double, kCauses.size()> byCauseMs{};
};
/// For each of the graph's idle gaps.
std::vector<IdleCause> explainIdleGaps(const Graph &graph,
                                       const std::vector<Naming> &namings);

/// Such as "cudaStreamSynchronize in aten::item".
std::string showCall(const Graph &graph, const std::vector<Naming> &namings,
                     uint32_t label);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_CRITICALPATH_H
