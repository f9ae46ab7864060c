// Medians and interpolation.

#ifndef PROF_SUPPORT_STATISTICS_H
#define PROF_SUPPORT_STATISTICS_H

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

namespace mlir::prof {

/// Zero for no values.
template <typename Number>
double getMedian(std::vector<Number> values) {
  if (values.empty())
    return 0;
  auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  auto upper = static_cast<double>(*middle);
  return values.size() % 2 == 1
             ? upper
             : (upper + static_cast<double>(
                            *std::max_element(values.begin(), middle))) /
                   2;
}

/// Joins the times of a curve that is not empty. Below it the time stays, and
/// above it the time per byte does.
inline double interpolate(const std::map<int64_t, double> &curve,
                          int64_t bytes) {
  auto above = curve.lower_bound(bytes);
  if (above == curve.begin())
    return above->second;
  auto [size, time] = *std::prev(above);
  if (above == curve.end())
    return time * static_cast<double>(bytes) / static_cast<double>(size);
  return time + (above->second - time) * static_cast<double>(bytes - size) /
                    static_cast<double>(above->first - size);
}

} // namespace mlir::prof

#endif // PROF_SUPPORT_STATISTICS_H
