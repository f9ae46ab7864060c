#include "Intervals.h"

#include <algorithm>

namespace mlir::prof::trace {

void Intervals::add(Nanoseconds start, Nanoseconds end) {
  if (end <= start)
    return;
  if (!pieces.empty() && pieces.back().first <= start &&
      start <= pieces.back().second)
    pieces.back().second = std::max(pieces.back().second, end);
  else
    pieces.emplace_back(start, end);
}

Intervals &Intervals::normalize() {
  // They come in long sorted runs, which merging makes use of.
  if (!std::ranges::is_sorted(pieces))
    std::ranges::stable_sort(pieces);
  Intervals merged;
  for (auto [start, end] : pieces)
    merged.add(start, end);
  merged.lengthsBefore = {0};
  for (auto [start, end] : merged.pieces)
    merged.lengthsBefore.push_back(merged.lengthsBefore.back() + (end - start));
  return *this = std::move(merged);
}

void Intervals::unite(const Intervals &other) {
  pieces.insert(pieces.end(), other.pieces.begin(), other.pieces.end());
  normalize();
}

Intervals Intervals::operator-(const Intervals &other) const {
  Intervals rest;
  auto next = other.pieces.begin();
  for (auto [start, end] : pieces) {
    while (next != other.pieces.end() && next->second <= start)
      ++next;
    for (auto hole = next; hole != other.pieces.end() && hole->first < end;
         ++hole) {
      rest.add(start, hole->first);
      start = hole->second;
    }
    rest.add(start, end);
  }
  return rest.normalize();
}

Nanoseconds Intervals::measure(Nanoseconds start, Nanoseconds end) const {
  auto first = std::ranges::partition_point(
      pieces, [&](auto each) { return each.second <= start; });
  auto last = std::ranges::partition_point(
      pieces, [&](auto each) { return each.first < end; });
  if (first >= last)
    return 0;
  return lengthsBefore[last - pieces.begin()] -
         lengthsBefore[first - pieces.begin()] -
         (std::max(first->first, start) - first->first) -
         (last[-1].second - std::min(last[-1].second, end));
}

Nanoseconds Intervals::measureUnion(const Intervals &other, Nanoseconds start,
                                    Nanoseconds end) const {
  Nanoseconds total = measure(start, end) + other.measure(start, end);
  for (auto piece = std::ranges::partition_point(
           pieces, [&](auto each) { return each.second <= start; });
       piece != pieces.end() && piece->first < end; ++piece)
    total -= other.measure(std::max(piece->first, start),
                           std::min(piece->second, end));
  return total;
}

} // namespace mlir::prof::trace
