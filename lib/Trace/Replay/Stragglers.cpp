// Finds the rank that the others wait for, and what it would take if it were
// like them.

#include "Changes.h"

#include "prof/Support/Statistics.h"

#include <algorithm>

namespace mlir::prof::trace {

std::optional<LateRank> LateRank::find(const Graph &graph) {
  std::vector<double> waited(graph.ranks.size());
  for (const Graph::Meeting &meeting : graph.meetings)
    if (const Graph::Exchange &last = graph.exchanges[meeting.members.back()];
        last.kind != "send_recv" && last.step >= 0 &&
        graph.steps[last.step].counts)
      for (uint32_t member : meeting.members)
        if (const Graph::Exchange &own = graph.exchanges[member];
            own.rank != last.rank)
          waited[last.rank] += toMs(last.start - own.start);
  auto most = std::ranges::max_element(waited);
  if (*most == 0)
    return std::nullopt;
  LateRank late{static_cast<uint32_t>(most - waited.begin())};
  for (const Graph::Meeting &meeting : graph.meetings)
    if (const Graph::Exchange &last = graph.exchanges[meeting.members.back()];
        last.kind != "send_recv" && last.rank == late.rank)
      for (uint32_t member : meeting.members)
        late.peers.insert(graph.exchanges[member].rank);
  late.peers.erase(late.rank);
  return late;
}

/// By label, in a mean step of its rank.
static std::vector<double> sumTimes(const Graph &graph) {
  struct Window {
    Nanoseconds start = INT64_MAX, end = 0;
    double steps = 0;
  };
  std::vector<Window> windows(graph.ranks.size());
  for (const Graph::StepNodes &step : graph.steps)
    if (Window &own = windows[step.rank]; step.counts)
      own = {std::min(own.start, graph.getStart(step)), graph.getEnd(step),
             own.steps + 1};
  std::vector<double> times(graph.labels.size());
  for (uint32_t node = 0; node < graph.nodes.size(); ++node)
    for (Graph::Part part : graph.getParts(node))
      if (const Window &own = windows[graph.labels[part.label].rank];
          graph.nodes[node].end > own.start && graph.nodes[node].end <= own.end)
        times[part.label] += part.nanoseconds / own.steps;
  return times;
}

uint32_t LateRank::catchUp(const Graph &graph,
                           std::vector<double> &factors) const {
  auto getKey = [&](const Label &label) {
    return std::pair(label.cause, label.role == Label::Role::Gap
                                      ? graph.labels[label.parent].name
                                      : label.name);
  };
  std::vector<double> times = sumTimes(graph);
  std::map<std::pair<Cause, uint32_t>, std::map<uint32_t, double>> byRank;
  for (size_t i = 0; i < times.size(); ++i)
    byRank[getKey(graph.labels[i])][graph.labels[i].rank] += times[i];
  std::map<std::pair<Cause, uint32_t>, double> ratios;
  for (auto &[key, sums] : byRank) {
    auto own = sums.find(rank);
    if (own == sums.end() || own->second == 0 ||
        key.first == Cause::Collective || key.first == Cause::Peers)
      continue;
    std::vector<double> others;
    for (auto [other, time] : sums)
      if (peers.contains(other))
        others.push_back(time);
    others.resize(peers.size());
    // Where the others are slower, they may only be waiting for this one.
    ratios[key] = std::min(getMedian(std::move(others)) / own->second,
                           key.first == Cause::Kernel ? 2.0 : 1.0);
  }
  // If it runs other kernels than its peers, as a pipeline's stage does, only
  // what it has beyond their total can go.
  std::map<uint32_t, double> totals;
  double gain = 0;
  for (auto &[key, sums] : byRank)
    if (key.first == Cause::Kernel) {
      for (auto [other, time] : sums)
        totals[other] += time;
      gain += ratios.contains(key) ? sums[rank] * (1 - ratios[key]) : 0;
    }
  std::vector<double> peerTotals;
  peerTotals.reserve(peers.size());
  for (uint32_t peer : peers)
    peerTotals.push_back(totals[peer]);
  double excess = std::max(totals[rank] - getMedian(peerTotals), 0.0);
  for (auto &[key, ratio] : ratios)
    if (key.first == Cause::Kernel && gain > excess)
      ratio = 1 - (1 - ratio) * excess / gain;
  std::pair<double, uint32_t> best;
  for (uint32_t i = 0; i < times.size(); ++i)
    if (auto ratio = ratios.find(getKey(graph.labels[i]));
        graph.labels[i].rank == rank && ratio != ratios.end()) {
      factors[i] *= ratio->second;
      best = std::max(best, {times[i] * (1 - ratio->second), i});
    }
  return best.second;
}

} // namespace mlir::prof::trace
