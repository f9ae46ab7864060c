#include "Periods.h"

#include <algorithm>
#include <map>
#include <queue>

namespace mlir::prof {

std::vector<Period> findPeriods(ArrayRef<size_t> items) {
  // It keeps the time linear, and no layer has more matmuls.
  constexpr size_t kLongest = 256;
  auto isWorse = [](const Period &a, const Period &b) {
    return std::tuple(a.length * (a.count - 1), b.length, b.first) <
           std::tuple(b.length * (b.count - 1), a.length, a.first);
  };
  std::priority_queue<Period, std::vector<Period>, decltype(isWorse)>
      candidates(isWorse);
  auto offer = [&](size_t first, size_t end, size_t length) {
    if (end >= first + 2 * length)
      candidates.push({first, length, (end - first) / length});
  };
  for (size_t length = 1; length <= std::min(kLongest, items.size() / 2);
       ++length)
    for (size_t first = 0, i = 0; i + length <= items.size(); ++i)
      if (i + length == items.size() || items[i] != items[i + length])
        offer(std::exchange(first, i + 1), i + length, length);

  // By their ends.
  std::map<size_t, Period> chosen;
  while (!candidates.empty()) {
    Period own = candidates.top();
    candidates.pop();
    auto next = chosen.upper_bound(own.first);
    if (next == chosen.end() || next->second.first >= own.getEnd()) {
      chosen.emplace(own.getEnd(), own);
      continue;
    }
    offer(own.first, next->second.first, own.length);
    offer(next->first, own.getEnd(), own.length);
  }
  std::vector<Period> periods;
  periods.reserve(chosen.size());
  for (const auto &[end, period] : chosen)
    periods.push_back(period);
  return periods;
}

} // namespace mlir::prof
