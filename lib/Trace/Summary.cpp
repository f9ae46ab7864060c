#include "prof/Trace/Summary.h"

#include "prof/Support/Statistics.h"

#include <cmath>
#include <numeric>

namespace mlir::prof::trace {

static Statistics describe(const std::vector<double> &values) {
  if (values.empty())
    return {};
  auto count = static_cast<double>(values.size());
  double mean = std::reduce(values.begin(), values.end()) / count, squares = 0;
  for (double value : values)
    squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1)) : 0,
          std::ranges::min(values), std::ranges::max(values),
          getMedian(values)};
}

double Summary::getPercent(Column column) const {
  // Rounded, so that a share that is exactly on a threshold is not just below.
  return step.mean > 0
             ? std::round(1e11 * columns[static_cast<size_t>(column)].mean /
                          step.mean) /
                   1e9
             : 0;
}

std::string getRankName(const Origin &origin) {
  return "rank " + std::to_string(origin.rank.value_or(0)) +
         (origin.device ? ", device " + std::to_string(*origin.device) : "");
}

double getOwnMs(const Digest &rank) {
  std::vector<double> times;
  for (const StepRow &step : rank.steps)
    if (rank.counts(step))
      times.push_back(
          toMs(step.getLength() - step.get(Column::DeviceCollectives)));
  return describe(times).mean;
}

/// A collective ends on all ranks together, so the last to reach it spends the
/// least time in it.
static std::optional<Straggler> findStraggler(const Run &run, double stepMs) {
  // The columns count gloo's collectives as the host's time.
  std::map<std::optional<int>, double> onHostMs;
  if (const Graph *graph = run.graph.get())
    for (const Graph::Exchange &own : graph->exchanges)
      if (own.device == -1 && own.step >= 0 && graph->steps[own.step].counts)
        onHostMs[graph->ranks[own.rank].rank] += toMs(own.exposed);
  std::vector<std::pair<double, const Origin *>> ranks;
  for (const Digest &rank : run.ranks)
    if (!rank.steps.empty())
      ranks.emplace_back(getOwnMs(rank) -
                             onHostMs[rank.origin.rank] /
                                 static_cast<double>(rank.countSteps()),
                         &rank.origin);
  if (ranks.size() < 2)
    return std::nullopt;
  auto [ownMs, origin] =
      std::ranges::max(ranks, {}, [](auto rank) { return rank.first; });
  std::vector<double> others;
  for (auto [timeMs, other] : ranks)
    if (other != origin)
      others.push_back(timeMs);
  double othersMs = getMedian(others);
  return Straggler{getRankName(*origin), origin, ownMs, othersMs,
                   ownMs - othersMs > 0.03 * stepMs};
}

Summary summarize(std::span<const Run> runs) {
  Summary summary;
  std::vector<double> lengths;
  std::array<std::vector<double>, kColumns.size()> columns;
  for (const Run &run : runs)
    for (const Digest &rank : run.ranks) {
      if (summary.hardware.empty() || summary.hardware == "CPU")
        summary.hardware = rank.origin.hardware;
      for (auto field :
           {&DeviceUse::span, &DeviceUse::idle, &DeviceUse::compute,
            &DeviceUse::communication, &DeviceUse::overlapped})
        __builtin_add_overflow(summary.use.*field, rank.use.*field,
                               &(summary.use.*field));
      for (const StepRow &step : rank.steps) {
        if (!rank.counts(step))
          continue;
        summary.isIncomplete |= step.isIncomplete;
        lengths.push_back(toMs(step.getLength()));
        for (size_t i = 0; i < columns.size(); ++i)
          columns[i].push_back(toMs(step.columns[i]));
      }
    }
  summary.steps = std::ssize(lengths);
  summary.step = describe(lengths);
  std::ranges::transform(columns, summary.columns.begin(), describe);
  for (const Run &run : runs)
    summary.missingRanks += run.missingRanks;
  if (runs.size() == 1 && !summary.isIncomplete)
    summary.straggler = findStraggler(runs[0], summary.step.mean);
  return summary;
}

PhaseTimes sumPhases(std::span<const Run> runs) {
  PhaseTimes sum{runs.size() == 1 ? runs[0].name : ""};
  for (const Run &run : runs)
    for (const Digest &rank : run.ranks) {
      sum.steps += rank.countSteps();
      sum.phases.resize(rank.phases.size());
      for (size_t i = 0; i < rank.phases.size(); ++i) {
        sum.phases[i].name = rank.phases[i].name;
        sum.phases[i].totalMs += rank.phases[i].totalMs;
        sum.phases[i].inStepsMs += rank.phases[i].inStepsMs;
      }
    }
  for (PhaseRow &phase : sum.phases)
    phase.inStepsMs /= static_cast<double>(std::max<int64_t>(sum.steps, 1));
  return sum;
}

/// Cuts each execution to its shortest on any rank, if the ranks agree on how
/// many there are. The rest was spent waiting for peers.
static void removeWaiting(std::vector<std::vector<Nanoseconds>> &ranks) {
  std::vector<Nanoseconds> least = ranks[0];
  for (const std::vector<Nanoseconds> &own : ranks) {
    if (own.size() != least.size())
      return;
    for (size_t i = 0; i < own.size(); ++i)
      least[i] = std::min(least[i], own[i]);
  }
  std::ranges::fill(ranks, least);
}

std::vector<KernelTimes> sumKernels(const Run &run) {
  using Ranks = std::vector<std::vector<Nanoseconds>>;
  // A rank waits only for the members of its own process group.
  std::map<std::array<std::string, 3>, std::map<std::string, Ranks>> byKernel;
  double steps = 0;
  for (const Digest &rank : run.ranks) {
    steps += static_cast<double>(rank.countSteps());
    for (const KernelRow &row : rank.kernels)
      byKernel[{row.name, row.path, row.kind}][row.processGroup].push_back(
          row.durations);
  }
  auto getStepMs = [&](const Ranks &ranks) {
    double totalMs = 0;
    for (const std::vector<Nanoseconds> &own : ranks)
      for (Nanoseconds duration : own)
        totalMs += toMs(duration);
    return totalMs / steps;
  };
  std::vector<KernelTimes> kernels;
  for (auto &[key, groups] : byKernel) {
    KernelTimes &kernel = kernels.emplace_back(key[0], key[1], key[2]);
    std::vector<Nanoseconds> all;
    for (auto &[group, ranks] : groups) {
      double recordedMs = getStepMs(ranks);
      if (kernel.kind == "collective")
        removeWaiting(ranks);
      kernel.stepMs += getStepMs(ranks);
      kernel.waitingMs += recordedMs - getStepMs(ranks);
      for (const std::vector<Nanoseconds> &own : ranks)
        all.insert(all.end(), own.begin(), own.end());
    }
    kernel.executions = static_cast<double>(all.size()) / steps;
    kernel.medianUs = getMedian(std::move(all)) / 1e3;
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelTimes::stepMs);
  return kernels;
}

} // namespace mlir::prof::trace
