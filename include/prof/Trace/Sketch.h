// One step of a timeline, in no more detail than a page can draw.

#ifndef PROF_TRACE_SKETCH_H
#define PROF_TRACE_SKETCH_H

#include "prof/Trace/Graph.h"
#include <functional>

namespace mlir::prof::trace {

/// The lane on which a predicted rank waits for the others.
inline constexpr const char *kWaitLane = "Waits";

/// Its times are in microseconds from the step's start.
class Sketch {
public:
  /// Of the step whose time is the median. None if no step counts. A predicted
  /// step gets its critical path too.
  static std::optional<Sketch> make(const Timeline &timeline);

  /// For a recording, whose path is known once its ranks are joined.
  void addCriticalPath(const Graph &graph, const Origin &origin);

  /// An event, or several short ones under the name of the longest.
  struct Span {
    double startUs, endUs;
    /// A position in `names`.
    uint32_t name;
    uint32_t count;
    /// Such as "backward", "communication" or "host".
    const char *kind;
  };
  struct Track {
    std::string name;
    std::vector<Span> spans;
  };
  /// The host's outermost ops of one name.
  struct HostOp {
    double calls = 0, timeUs = 0, criticalUs = 0;
  };

  std::string step;
  double timeUs = 0;
  std::vector<std::string> names;
  /// The critical path comes first.
  std::vector<Track> tracks;
  size_t omittedTracks = 0;
  std::map<std::string, HostOp> hostOps;

private:
  class Builder;

  /// The names' positions are the spans' own until they are coarsened.
  void setCriticalPath(std::vector<Span> spans,
                       const std::function<std::string(uint32_t)> &getName);
  std::vector<Span>
  coarsen(std::vector<Span> spans, double leastUs,
          const std::function<std::string(uint32_t)> &getName);

  std::unordered_map<std::string, uint32_t> positions;
};

} // namespace mlir::prof::trace

#endif // PROF_TRACE_SKETCH_H
