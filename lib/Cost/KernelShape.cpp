#include "prof/Cost/KernelShape.h"

#include <algorithm>

namespace mlir::prof {

Traffic Traffic::ofLoneKernel(int64_t bytes, int64_t writtenBytes) {
  Traffic traffic{writtenBytes};
  traffic.setCached(bytes, 0);
  return traffic;
}

void Traffic::setCached(int64_t hot, int64_t warm) {
  hotBytes = hot <= kPrivateCacheBytes ? hot : 0;
  warmBytes = warm + hot - hotBytes;
  if (warmBytes > kSharedCacheBytes)
    warmBytes = 0;
}

double AttentionShape::countPairs(int64_t queries, int64_t keys, bool causal,
                                  int64_t shift, int64_t window) {
  auto rows = static_cast<double>(queries), all = static_cast<double>(keys);
  if (!causal && window <= 0)
    return rows * all;
  // The sum over the queries of the keys up to `offset` beyond each.
  auto countUpTo = [&](int64_t offset) {
    auto sumBelow = [&](double end) {
      double ramp = std::clamp(end, 0.0, all);
      return ramp * (ramp + 1) / 2 + std::max(end - all, 0.0) * all;
    };
    auto first = static_cast<double>(offset);
    return sumBelow(first + rows) - sumBelow(first);
  };
  return (causal ? countUpTo(shift) : rows * all) -
         (window > 0 ? countUpTo(shift - window) : 0);
}

double AttentionShape::getFlops() const {
  int64_t depth = backward ? 3 * headDim + 2 * valueDim : headDim + valueDim;
  return 2 * pairs * static_cast<double>(batch * heads) *
         static_cast<double>(depth);
}

GroupedShape GroupedShape::of(int64_t rows, int64_t n, int64_t k,
                              std::span<const int64_t> groupSizes) {
  GroupedShape shape{rows, n, k, std::ssize(groupSizes)};
  for (int64_t wanted : groupSizes) {
    int64_t size = std::clamp<int64_t>(wanted, 0, rows - shape.usedRows);
    shape.usedRows += size;
    shape.usedGroups += size > 0;
    shape.largestGroup = std::max(shape.largestGroup, size);
    for (size_t i = 0; i < kTileRows.size(); ++i)
      shape.tiles[i] += (size + kTileRows[i] - 1) / kTileRows[i];
  }
  return shape;
}

static double multiply(int64_t a, int64_t b, int64_t c = 1) {
  return static_cast<double>(a) * static_cast<double>(b) *
         static_cast<double>(c);
}

double GroupedShape::getFlops() const { return 2 * multiply(usedRows, n, k); }

double GroupedShape::getReadElements() const {
  return multiply(usedRows, k) +
         (sumsRows ? multiply(usedRows, n) : multiply(usedGroups, k, n));
}

double GroupedShape::getWrittenElements() const {
  return sumsRows ? multiply(groups, k, n) : multiply(rows, n);
}

} // namespace mlir::prof
