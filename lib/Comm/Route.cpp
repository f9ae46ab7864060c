// A route's answer for one size.

#include "prof/Comm/Cluster.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace mlir::prof::comm {

using Basis = Estimate::Basis;

static Estimate lookUp(const Route &route, int64_t bytes) {
  const std::vector<Band> &table = route.table;
  auto size = static_cast<double>(std::max<int64_t>(bytes, 1));
  auto row = std::min<size_t>(std::ilogb(size), table.size() - 2);
  double along = std::ldexp(size, -static_cast<int>(row)) - 1;
  auto get = [&](double Band::*column) {
    return std::lerp(table[row].*column, table[row + 1].*column, along);
  };
  double timeUs = get(&Band::timeUs), transferUs = timeUs - table[0].timeUs,
         sharedUs = timeUs + transferUs * (route.sharing - 1);
  return {sharedUs,
          std::min(std::max(size * route.leastUsPerByte, get(&Band::lowUs)),
                   timeUs),
          std::max(get(&Band::highUs), timeUs) +
              transferUs * (route.mostSharing - 1),
          route.basis};
}

Estimate Route::estimate(int64_t bytes) const {
  if (!table.empty())
    return lookUp(*this, bytes);
  // All that the full bandwidth does not explain is paid at every hop.
  auto size = static_cast<double>(bytes);
  double sweptUs = filled.predict(size),
         transferUs = std::min(size * usPerByte, sweptUs),
         residualUs = sweptUs - transferUs;
  double latencyUs = residualUs * latencyFactor + linkLatencyUs;
  // That part shrinks towards the largest sizes, so more hops alone would put a
  // large message before a smaller one that was faster in the sweep.
  if (latencyFactor > transferFactor) {
    double mostUs = residualUs;
    for (size_t i = 0; i < residualsUs.size() && filled.points[i].bytes < bytes;
         ++i)
      if (filled.points[i].timeUs <= sweptUs)
        mostUs = std::max(mostUs, residualsUs[i]);
    latencyUs += (mostUs - residualUs) * (latencyFactor - transferFactor);
  }
  transferUs = std::max(transferUs * transferFactor, size * linkUsPerByte);

  int64_t first = base->points.front().bytes, last = base->points.back().bytes;
  double latencyRange = latencyDoubt *
                        (bytes >= first || first < TwoSegments::kSmallBytes ? 1
                         : fabric ? 2.5
                                  : 8),
         transferRange = transferDoubt;
  if (bytes > last)
    transferRange *=
        (last < TwoSegments::kLargeBytes ? 16 : 1) *
        (1.1 + 0.25 * std::max(std::log2(static_cast<double>(
                                             Curve::kSaturatingBytes) /
                                         static_cast<double>(last)),
                               0.0));
  Basis own =
      basis != Basis::Interpolated    ? basis
      : bytes < first || bytes > last ? Basis::Extrapolated
      : std::ranges::binary_search(base->points, bytes, {}, &Point::bytes)
          ? Basis::Measured
          : basis;
  double timeUs = latencyUs + transferUs * sharing,
         lowUs = latencyUs / latencyRange + transferUs / transferRange;
  return {timeUs, std::clamp(size * leastUsPerByte, lowUs, timeUs),
          latencyUs * latencyRange +
              transferUs * (transferRange + mostSharing - 1),
          own};
}

std::string Route::explain(Basis own) const {
  if (!base)
    return "estimated for a " + fabric->name + ", with no sweep of it";
  constexpr std::array kWords{"",
                              "measured: ",
                              "interpolated from ",
                              "extrapolated from ",
                              "derived from ",
                              "modelled from the link's figures and ",
                              ""};
  static_assert(kWords.size() == Estimate::kNumBases);
  return kWords[static_cast<size_t>(own)] + getName(base->collective) + " on " +
         base->shape.describe() +
         (mostSharing > 1 ? ", swept with the network to itself" : "");
}

} // namespace mlir::prof::comm
