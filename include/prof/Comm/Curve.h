// One collective's time against its size, on one shape of group.

#ifndef PROF_COMM_CURVE_H
#define PROF_COMM_CURVE_H

#include "prof/Comm/Sweep.h"
#include "prof/Support/Statistics.h"

#include <span>

namespace mlir::prof::comm {

struct Line {
  double interceptUs = 0, usPerByte = 0;

  double at(double bytes) const { return interceptUs + usPerByte * bytes; }
};

/// Huber's regression with a threshold of 1.35, fitting its own scale. None for
/// under three distinct sizes.
std::optional<Line> fitHuber(std::span<const Point> points);

/// The classic model: a line below 256 KiB, and another above 1 MiB.
struct TwoSegments {
  static constexpr int64_t kSmallBytes = 256 << 10, kLargeBytes = 1 << 20;

  static TwoSegments fit(std::span<const Point> points);
  /// Blends the two between their ranges. None if the line is absent.
  std::optional<double> predict(double bytes) const;

  std::optional<Line> small, large;
};

/// The time of one collective in one shape of group, by size. It joins the
/// median of each size to the next, so it keeps a protocol's cliffs.
struct Curve {
  /// A sweep that stops below this has not shown the full bandwidth.
  static constexpr int64_t kSaturatingBytes = 256 << 20;

  /// `sweeps` share their collective, shape and method, and have two sizes or
  /// more.
  static Curve fit(std::span<const Sweep> sweeps);

  /// Past the last size, it is bound by bandwidth.
  double predict(double bytes) const;
  /// Whether its last two sizes show a slope that is most of the time.
  bool endsOnBandwidth() const;
  /// The time of small messages; an estimate if only large ones ran.
  double getLatencyUs() const;
  /// The highest, in bytes per second.
  double getBusBandwidth() const;

  /// For each interior size, the relative error of a fit without it.
  struct Errors {
    std::vector<double> piecewise, twoSegments;
  };
  Errors crossValidate(bool classic = true) const;

  Collective collective = Collective::AllReduce;
  GroupShape shape;
  std::string method;
  /// Ascending.
  std::vector<Point> points;
  TwoSegments classic;
  bool isConcurrent = false;
};

} // namespace mlir::prof::comm

#endif // PROF_COMM_CURVE_H
