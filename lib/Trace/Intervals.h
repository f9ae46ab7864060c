#ifndef PROF_LIB_TRACE_INTERVALS_H
#define PROF_LIB_TRACE_INTERVALS_H

#include "prof/Trace/Timeline.h"

#include <array>

namespace mlir::prof::trace {

/// A set of instants.
class Intervals {
public:
  /// Call `normalize` after the last, and before anything else.
  void add(Nanoseconds start, Nanoseconds end);
  Intervals &normalize();

  void unite(const Intervals &other);
  Intervals operator-(const Intervals &other) const;

  Nanoseconds measure(Nanoseconds start = INT64_MIN,
                      Nanoseconds end = INT64_MAX) const;
  /// Of these instants and the other's. It takes no longer for a larger
  /// `other`.
  Nanoseconds measureUnion(const Intervals &other, Nanoseconds start,
                           Nanoseconds end) const;
  Nanoseconds getStart() const {
    return pieces.empty() ? 0 : pieces.front().first;
  }
  /// From the first instant to the last.
  Nanoseconds getSpan() const {
    return pieces.empty() ? 0 : pieces.back().second - pieces.front().first;
  }

private:
  std::vector<std::pair<Nanoseconds, Nanoseconds>> pieces;
  /// The length of the pieces before each one, and then of all.
  std::vector<Nanoseconds> lengthsBefore;
};

/// For each activity that claims instants, when it or an earlier one was under
/// way on the host.
struct HostActivity {
  std::array<Intervals, static_cast<size_t>(Activity::Host) + 1> upTo;
};

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_INTERVALS_H
