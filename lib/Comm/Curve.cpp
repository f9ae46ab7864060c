#include "prof/Comm/Curve.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace mlir::prof::comm {

Curve Curve::fit(std::span<const Sweep> sweeps) {
  Curve curve{sweeps[0].collective, sweeps[0].shape, sweeps[0].method};
  curve.isConcurrent = sweeps[0].isConcurrent;
  std::vector<Point> all;
  std::map<int64_t, std::vector<double>> repeats;
  for (const Sweep &sweep : sweeps)
    for (Point point : sweep.points)
      repeats[all.emplace_back(point).bytes].push_back(point.timeUs);
  for (const auto &[bytes, times] : repeats)
    curve.points.push_back({bytes, getMedian(times)});
  curve.classic = TwoSegments::fit(all);
  return curve;
}

static Line connect(Point a, Point b) {
  double slope = (b.timeUs - a.timeUs) / static_cast<double>(b.bytes - a.bytes);
  return {a.timeUs - slope * static_cast<double>(a.bytes), slope};
}

bool Curve::endsOnBandwidth() const {
  Point last = points.back();
  return connect(points[points.size() - 2], last).usPerByte >=
         last.timeUs / static_cast<double>(last.bytes) / 2;
}

double Curve::predict(double bytes) const {
  auto next = std::ranges::lower_bound(points, bytes, {}, [](Point point) {
    return static_cast<double>(point.bytes);
  });
  if (next != points.begin() && next != points.end())
    return connect(next[-1], *next).at(bytes);
  // At an end, the slope is that of its two sizes, which noise or a cliff could
  // make anything; no slope exceeds the mean time per byte.
  bool isAbove = next == points.end();
  Point end = isAbove ? points.back() : points.front();
  double mean = end.timeUs / static_cast<double>(end.bytes);
  double slope = connect(isAbove ? next[-2] : next[1], end).usPerByte;
  if (isAbove)
    slope = endsOnBandwidth() ? std::min(slope, mean) : mean;
  else
    slope = end.bytes < TwoSegments::kSmallBytes
                ? 0
                : std::clamp(slope, 0.0, 0.95 * mean);
  return end.timeUs + slope * (bytes - static_cast<double>(end.bytes));
}

double Curve::getLatencyUs() const {
  constexpr double kPlateau = 1.25;
  double fastest = std::ranges::min(points, {}, &Point::timeUs).timeUs;
  std::vector<double> plateau;
  for (Point point : points)
    if (point.bytes < TwoSegments::kSmallBytes &&
        point.timeUs <= kPlateau * fastest)
      plateau.push_back(point.timeUs);
  return plateau.empty() ? predict(0) : getMedian(plateau);
}

double Curve::getBusBandwidth() const {
  double best = 0;
  for (Point point : points)
    best =
        std::max(best, static_cast<double>(point.bytes) / point.timeUs * 1e6);
  return best * getBusFactor(collective, shape.getRanks());
}

Curve::Errors Curve::crossValidate(bool classic) const {
  Errors errors;
  for (size_t i = 1; i + 1 < points.size(); ++i) {
    Curve rest = *this;
    rest.points.erase(rest.points.begin() + static_cast<ptrdiff_t>(i));
    auto bytes = static_cast<double>(points[i].bytes);
    errors.piecewise.push_back(
        std::abs(rest.predict(bytes) / points[i].timeUs - 1));
    // A regression per size is too slow for a sweep in small linear steps.
    constexpr size_t kMaxRegressions = 100;
    if (classic && i % (points.size() / kMaxRegressions + 1) == 0)
      if (std::optional<double> time =
              TwoSegments::fit(rest.points).predict(bytes))
        errors.twoSegments.push_back(std::abs(*time / points[i].timeUs - 1));
  }
  return errors;
}

} // namespace mlir::prof::comm
