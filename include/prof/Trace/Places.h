// Where in the model an event comes from, as far as its names and annotations
// tell.

#ifndef PROF_TRACE_PLACES_H
#define PROF_TRACE_PLACES_H

#include "prof/Trace/Timeline.h"

#include <deque>
#include <unordered_map>

namespace mlir::prof::trace {

/// Where in the program an op stands.
struct Place {
  struct Scope {
    std::string name;
    /// From 0; negative if it is not known.
    int depth = -1;
    /// Whether the user named it around the launch.
    bool isAnnotation = false;
  };

  /// Adds the parts of "a/b/c" as scopes.
  void addPath(std::string_view text, bool hasDepths);

  std::string name, hloCategory;
  /// "compute", "collective" or "copy".
  std::string kind;
  /// The framework's name for it; else the host op that launched it.
  std::string path;
  /// Such as "MatMul", "aten::addmm" or "dot_general".
  std::vector<std::string> types;
  /// Outermost first, within each source of them.
  std::vector<Scope> scopes;
};

/// Finds the places of a timeline's work. Events of one place share a number.
class PlaceFinder {
public:
  explicit PlaceFinder(const Timeline &timeline);

  uint32_t find(uint32_t position);

  std::deque<Place> places;

private:
  struct LaneRange {
    uint32_t first, end;
  };
  /// The innermost event of the lane that holds the span, or `kNoLink`.
  uint32_t findHolder(LaneRange lane, Nanoseconds start, Nanoseconds end) const;
  /// A number for the names from the lane's outermost event down to this one.
  uint32_t getChain(uint32_t position);
  void addChain(Place &place, uint32_t position, bool annotationsOnly) const;
  Place makePlace(const Event &event,
                  const std::vector<uint32_t> &holders) const;

  const Timeline &timeline;
  std::map<int, std::vector<LaneRange>> scopeLanes;
  /// The thread whose annotations also hold what autograd's threads launch.
  std::optional<LaneRange> mainLane;
  std::vector<bool> runsAutograd;
  std::vector<uint32_t> chains;
  std::unordered_map<uint64_t, uint32_t> chainNumbers;
  std::map<std::vector<uint32_t>, uint32_t> placeNumbers;
};

} // namespace mlir::prof::trace

#endif // PROF_TRACE_PLACES_H
