#include "prof/Comm/Cluster.h"
#include "prof/Support/Error.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace mlir::prof::comm {

static size_t countSizes(std::span<const Sweep> sweeps) {
  std::set<int64_t> sizes;
  for (const Sweep &sweep : sweeps)
    for (Point point : sweep.points)
      sizes.insert(point.bytes);
  return sizes.size();
}

/// For each host, how many times as long as the faster groups of this shape its
/// best group takes. A slow host slows every group that it is in.
static std::map<std::string, double>
compareHosts(std::span<const Sweep> sweeps) {
  std::vector<std::pair<const Sweep *, Curve>> groups;
  auto bytes = static_cast<double>(INT64_MAX);
  for (const Sweep &sweep : sweeps)
    if (!sweep.hostNames.empty() && !sweep.isConcurrent &&
        countSizes({&sweep, 1}) > 1) {
      groups.emplace_back(&sweep, Curve::fit({&sweep, 1}));
      bytes = std::min(
          bytes, static_cast<double>(groups.back().second.points.back().bytes));
    }
  std::vector<double> times(groups.size());
  std::ranges::transform(groups, times.begin(), [&](const auto &group) {
    return group.second.predict(bytes) + group.second.predict(bytes / 2);
  });
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  std::map<std::string, std::vector<double>> ratios;
  for (size_t i = 0; i < groups.size(); ++i)
    for (const std::string &host : groups[i].first->hostNames)
      ratios[host].push_back(times[i] / sorted[(sorted.size() - 1) / 4]);
  // One slow group of several hosts does not say which of them is at fault.
  std::map<std::string, double> best;
  for (const auto &[host, own] : ratios)
    if (groups.size() > 1 && (own.size() > 1 || sweeps[0].shape.hosts == 1))
      best[host] = std::ranges::min(own);
  return best;
}

/// A median across two clusters, or two settings, describes neither.
static void warnOfDisagreement(const Curve &curve,
                               std::span<const Sweep> sweeps,
                               const Warn &warn) {
  constexpr double kTolerated = 1.5;
  for (const Sweep &sweep : sweeps) {
    std::vector<double> ratios(sweep.points.size());
    std::ranges::transform(sweep.points, ratios.begin(), [&](Point point) {
      return point.timeUs / curve.predict(static_cast<double>(point.bytes));
    });
    if (double ratio = ratios.empty() ? 1 : getMedian(ratios);
        std::max(ratio, 1 / ratio) > kTolerated)
      warn(sweep.origin + ": this sweep is far from the others of " +
           getName(curve.collective) + " on " + curve.shape.describe() +
           ", with which it is pooled");
  }
}

/// Times of another data type, reduction or method are of another thing, so
/// only one kind is kept: the one with the most sizes, or else the one that is
/// most like a step's collectives.
static void keepOneKind(std::vector<Sweep> &sweeps, const Warn &warn) {
  auto describe = [](const Sweep &sweep) {
    return sweep.type + (sweep.reduction.empty() ? "" : " " + sweep.reduction) +
           (sweep.method == "single" ? " in single calls"
                                     : " in pipelined calls");
  };
  std::map<std::string, std::vector<Sweep>> kinds;
  for (Sweep &sweep : sweeps)
    kinds[describe(sweep)].push_back(std::move(sweep));
  auto best = std::ranges::max_element(kinds, {}, [](const auto &kind) {
    const Sweep &sweep = kind.second[0];
    return std::tuple(countSizes(kind.second), sweep.method == "single",
                      sweep.reduction.empty(), sweep.type == "float",
                      sweep.type == "bfloat16", sweep.type == "half");
  });
  for (const auto &[name, own] : kinds)
    if (name != best->first)
      warn(own[0].origin + ": this sweep of " + name + " is left out, since " +
           getName(own[0].collective) + " on " + own[0].shape.describe() +
           " is fitted to those of " + best->first);
  sweeps = std::move(best->second);
}

Cluster Cluster::fit(std::vector<Sweep> sweeps, const Warn &warn) {
  Cluster cluster;
  std::map<std::pair<Collective, GroupShape>, std::vector<Sweep>> groups;
  std::string problem = "there are no sweeps";
  for (Sweep &sweep : sweeps) {
    if (!cluster.kind.empty() && cluster.kind != sweep.kind)
      throw Error(sweep.origin +
                  ": sweeps of CPUs and of GPUs do not make one cluster");
    if (!cluster.device.empty() && !sweep.device.empty() &&
        cluster.device != sweep.device)
      warn(sweep.origin + ": this ran on " + sweep.device +
           ", and an earlier sweep on " + cluster.device);
    cluster.kind = sweep.kind;
    if (cluster.device.empty())
      cluster.device = sweep.device;
    cluster.ranksPerHost =
        std::max(cluster.ranksPerHost, sweep.shape.ranksPerHost);
    if (sweep.shape.getRanks() == 1)
      warn(problem =
               sweep.origin +
               ": one rank communicates nothing, so this sweep is left out");
    else
      groups[{sweep.collective, sweep.shape}].push_back(std::move(sweep));
  }

  constexpr double kSlow = 1.25;
  std::map<std::string, std::vector<double>> ratios;
  for (auto &[key, members] : groups) {
    // In a model, a mesh's groups share the network, so those sweeps are
    // fitted. The lone ones tell the hosts apart.
    std::array<std::vector<Sweep>, 2> byConcurrence;
    for (Sweep &sweep : members)
      byConcurrence[sweep.isConcurrent].push_back(std::move(sweep));
    auto &[lone, concurrent] = byConcurrence;
    for (std::vector<Sweep> &own : byConcurrence)
      if (!own.empty())
        keepOneKind(own, warn);
    for (const auto &[host, ratio] : compareHosts(lone))
      ratios[host + (key.second.hosts == 1 ? "" : " (network)")].push_back(
          ratio);
    members = std::move(concurrent.empty() ? lone : concurrent);
    if (countSizes(members) < 2) {
      warn(problem = members[0].origin + ": too few points: " +
                     getName(key.first) + " on " + key.second.describe() +
                     " has one size, and a fit needs two");
      continue;
    }
    cluster.curves.push_back(Curve::fit(members));
    warnOfDisagreement(cluster.curves.back(), members, warn);
  }
  if (cluster.curves.empty())
    throw Error("nothing can be fitted; " + problem);
  for (const auto &[host, own] : ratios)
    if (getMedian(own) > kSlow)
      cluster.slowHosts.emplace_back(host, getMedian(own));
  return cluster;
}

} // namespace mlir::prof::comm
