#include "Routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mlir::prof {

std::vector<int64_t> getTypicalGroupSizes(int64_t tokens,
                                          int64_t expertsPerToken,
                                          int64_t experts, int64_t ranks,
                                          double exponent) {
  auto all = static_cast<double>(experts),
       total = static_cast<double>(tokens * expertsPerToken);
  // The law's quantiles, between the bounds that aiconfigurator draws from.
  auto [least, most] = total > all
                           ? std::pair(1.0, 0.8 * static_cast<double>(tokens))
                           : std::pair(0.01, 2.0);
  std::vector<double> loads(experts, 1);
  if (double power = 1 - exponent; exponent > 0)
    for (int64_t i = 0; i < experts; ++i)
      loads[i] =
          std::pow(std::lerp(std::pow(most, power), std::pow(least, power),
                             (static_cast<double>(i) + 0.5) / all),
                   1 / power);
  double mean = std::accumulate(loads.begin(), loads.end(), 0.0) / all,
         squares = std::inner_product(loads.begin(), loads.end(), loads.begin(),
                                      0.0) /
                   all;

  // The rank has every so manyth expert, and the expected greatest of the
  // ranks' sums.
  std::vector<double> own;
  for (int64_t i = 0; i < experts; i += ranks)
    own.push_back(loads[i]);
  auto count = static_cast<double>(own.size()),
       peers = static_cast<double>(ranks);
  double variance =
      std::max(squares / (mean * mean) - 1, 0.0) * count * (1 - 1 / peers);
  double rows = std::min(
      total / all * (count + 0.8 * std::sqrt(2 * std::log(peers) * variance)),
      total);
  double scale =
      std::ceil(rows - 1e-9) / std::accumulate(own.begin(), own.end(), 0.0);

  // No expert gets a token twice, so what it cannot take goes to the next.
  std::vector<int64_t> sizes;
  double wanted = 0;
  int64_t given = 0;
  for (double load : own) {
    wanted += load * scale;
    sizes.push_back(
        std::clamp<int64_t>(std::llround(wanted + 1e-6) - given, 0, tokens));
    given += sizes.back();
  }
  return sizes;
}

} // namespace mlir::prof
