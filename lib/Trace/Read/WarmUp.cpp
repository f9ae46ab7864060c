// The first steps of a job compile, tune and allocate. One of them can take as
// long as a hundred others, and would decide every mean.

#include "Formats.h"

#include "prof/Support/Statistics.h"
#include "prof/Support/Text.h"

#include <span>

namespace mlir::prof::trace {

/// Whether a step of this length is not just the slowest of steps like these.
static bool standsOut(Nanoseconds length, std::vector<Nanoseconds> others) {
  // Against one other step, only a wide margin tells which is the odd one.
  double usual = getMedian(others) * (others.size() == 1 ? 5 : 2);
  auto high = others.begin() + std::ssize(others) * 9 / 10;
  std::ranges::nth_element(others, high);
  return usual > 0 && static_cast<double>(length) >
                          std::max(usual, 1.5 * static_cast<double>(*high));
}

void flagWarmUp(Timeline &timeline) {
  std::vector<Step *> steps;
  std::vector<Nanoseconds> lengths;
  for (Step &step : timeline.steps)
    if (step.flag.empty()) {
      steps.push_back(&step);
      lengths.push_back(step.end - step.start);
    }
  constexpr size_t kMostWarmUpSteps = 5;
  for (size_t count = std::min(steps.size() / 2, kMostWarmUpSteps); count > 0;
       --count) {
    auto first = std::span(lengths).first(count);
    std::vector<Nanoseconds> later(lengths.begin() + std::ssize(first),
                                   lengths.end());
    if (!standsOut(std::ranges::min(first), later))
      continue;
    double usual = getMedian(later);
    for (size_t i = 0; i < count; ++i)
      steps[i]->flag = "it is a warm-up, at " +
                       formatFixed(static_cast<double>(first[i]) / usual, 1) +
                       " times the later steps' median";
    return;
  }
}

} // namespace mlir::prof::trace
