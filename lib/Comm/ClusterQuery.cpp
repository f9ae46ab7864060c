// A time is a latency, which grows with the group, and the rest, which scales
// with the bytes that cross the group's slowest link.

#include "prof/Comm/Cluster.h"
#include "prof/Support/Error.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace mlir::prof::comm {

using Basis = Estimate::Basis;

/// A sweep that stops below this has not shown the full bandwidth.
static constexpr int64_t kSaturatingBytes = 256 << 20;
/// In another shape NCCL may choose another algorithm, and routes may collide.
static constexpr double kShapeDoubt = 2.2;

/// The share of the size that crosses one rank's link. Across hosts, each rank
/// has its part of the host's network, as when a mesh's groups all run at once.
static double getLoad(Collective collective, GroupShape shape) {
  double factor = getBusFactor(collective, shape.getRanks());
  if (shape.hosts == 1 || collective == Collective::SendRecv)
    return factor;
  if (collective == Collective::AllToAll || collective == Collective::Gather ||
      collective == Collective::Scatter)
    return 1 - 1.0 / shape.hosts;
  return factor / shape.ranksPerHost;
}

/// How badly one collective stands in for another.
static double getUnlikeness(Collective a, Collective b) {
  using enum Collective;
  auto are = [&](Collective x, Collective y) {
    return (a == x && b == y) || (a == y && b == x);
  };
  if (a == b)
    return 0;
  if (are(AllGather, ReduceScatter) || are(Broadcast, Reduce) ||
      are(Gather, Scatter))
    return 0.5;
  return are(AllReduce, AllGather) || are(AllReduce, ReduceScatter) ? 2.5 : 4;
}

static double countDoublings(int64_t a, int64_t b) {
  return std::abs(std::log2(static_cast<double>(a) / static_cast<double>(b)));
}

static double getDistance(const Curve &curve, Collective collective,
                          GroupShape shape) {
  constexpr double kOtherFabric = 100;
  return getUnlikeness(curve.collective, collective) +
         countDoublings(curve.shape.hosts, shape.hosts) +
         (shape.hosts == 1 ? 1 : 3) *
             countDoublings(curve.shape.ranksPerHost, shape.ranksPerHost) +
         ((curve.shape.hosts == 1) != (shape.hosts == 1) ? kOtherFabric : 0);
}

/// Trees make an all-reduce's latency grow with the logarithm of the hosts, and
/// rings make the others' grow with their number. Two curves give the rate.
static std::optional<double> findLatencyGrowth(std::span<const Curve> curves,
                                               const Curve &base,
                                               GroupShape shape) {
  auto getSteps = [&](GroupShape group) {
    auto ranks = static_cast<double>(group.getRanks());
    return base.collective == Collective::AllReduce ? std::log2(ranks) : ranks;
  };
  auto isInLine = [&](GroupShape other) {
    return base.shape.hosts == 1
               ? other.hosts == 1
               : other.hosts > 1 &&
                     other.ranksPerHost == base.shape.ranksPerHost;
  };
  const Curve *peer = nullptr;
  for (const Curve &curve : curves)
    if (&curve != &base && curve.collective == base.collective &&
        isInLine(curve.shape) &&
        (!peer || getDistance(curve, base.collective, shape) <
                      getDistance(*peer, base.collective, shape)))
      peer = &curve;
  if (!peer || !isInLine(shape))
    return std::nullopt;
  double rate = (base.getLatencyUs() - peer->getLatencyUs()) /
                (getSteps(base.shape) - getSteps(peer->shape));
  return std::max(rate, 0.0) * (getSteps(shape) - getSteps(base.shape));
}

static void changeShape(Route &route, std::span<const Curve> curves,
                        const Curve &base, GroupShape shape) {
  double doublings = countDoublings(base.shape.getRanks(), shape.getRanks());
  if (std::optional<double> growth = findLatencyGrowth(curves, base, shape)) {
    route.latencyFactor = std::max(1 + *growth / base.getLatencyUs(), 0.25);
    route.latencyDoubt *= 1.1 + 0.05 * doublings;
  } else {
    // Between a constant and a ring's steps, and near a tree's.
    double ratio = static_cast<double>(shape.getRanks()) /
                   static_cast<double>(base.shape.getRanks());
    route.latencyFactor = std::pow(
        ratio, base.collective == Collective::AllReduce ? 1.0 / 3 : 0.5);
    route.latencyDoubt *= 1.2 * std::exp2(doublings / 2);
  }
  route.transferDoubt *= kShapeDoubt;
  // A host's ranks may share one adapter, or have one each.
  if (base.shape.hosts > 1)
    route.transferDoubt *=
        shape.hosts == 1 ? 8
                         : std::exp2(countDoublings(base.shape.ranksPerHost,
                                                    shape.ranksPerHost));
}

static void crossLink(Route &route, const Link &link, Collective collective,
                      GroupShape shape, int crossings) {
  double hops = collective == Collective::SendRecv ? 1
                : collective == Collective::AllReduce
                    ? 2 * std::ceil(std::log2(shape.hosts))
                    : shape.hosts - 1;
  int senders =
      collective == Collective::SendRecv ? crossings : shape.ranksPerHost;
  route.basis = Basis::Link;
  route.linkLatencyUs = hops * link.latencyUs;
  route.linkUsPerByte =
      getLoad(collective, shape) * senders / link.bytesPerSecond * 1e6;
  route.latencyDoubt *= 2;
  route.transferDoubt *= 2;
}

/// More senders than were swept share what those had to themselves, unless a
/// wider sweep or the link shows that a host's network has room for them.
static void shareNetwork(Route &route, const Cluster &cluster,
                         Collective collective, GroupShape shape,
                         int crossings) {
  const Curve &base = *route.base;
  // A ring leaves a host once, however many ranks it has there.
  bool arePairs = collective == Collective::SendRecv;
  double swept =
      arePairs ? 1 : std::max(shape.ranksPerHost, base.shape.ranksPerHost);
  if (base.isConcurrent)
    swept = arePairs ? static_cast<double>(cluster.ranksPerHost) /
                           base.shape.ranksPerHost
                     : cluster.ranksPerHost;
  double sharers =
      std::max(crossings * (arePairs ? 1 : shape.ranksPerHost) / swept, 1.0);
  double hostBandwidth = cluster.link ? cluster.link->bytesPerSecond : 0;
  for (const Curve &curve : cluster.curves)
    if (curve.shape.hosts > 1 &&
        curve.shape.ranksPerHost > base.shape.ranksPerHost)
      hostBandwidth = std::max(hostBandwidth, curve.getBusBandwidth());
  route.sharing =
      hostBandwidth > 0
          ? std::clamp(sharers * base.getBusBandwidth() / hostBandwidth, 1.0,
                       sharers)
          : sharers;
  route.mostSharing =
      arePairs ? sharers : std::max(sharers, cluster.ranksPerHost / swept);
  if (sharers > 1 && route.basis == Basis::Interpolated)
    route.basis = Basis::Extrapolated;
}

/// A group cannot have more bus bandwidth than the sweeps show its fabric to
/// have. Zero if none of them reached that bandwidth.
static double findLeastUsPerByte(const Cluster &cluster, Collective collective,
                                 GroupShape shape) {
  double most = 0;
  for (const Curve &curve : cluster.curves) {
    if ((curve.shape.hosts == 1) != (shape.hosts == 1) ||
        curve.points.back().bytes < kSaturatingBytes)
      continue;
    // More ranks may have more links, and fewer hosts fewer collisions.
    double headroom = std::max(static_cast<double>(shape.ranksPerHost) /
                                   curve.shape.ranksPerHost,
                               1.0) *
                      (shape.hosts < curve.shape.hosts ? 1.25 : 1.05) *
                      (1 + getUnlikeness(collective, curve.collective) / 2.5);
    most = std::max(most, curve.getBusBandwidth() * headroom);
  }
  // At best, a host's ranks act as one on the network.
  int64_t parties = shape.hosts > 1 ? shape.hosts : shape.ranksPerHost;
  return most > 0 ? 1e6 * getBusFactor(collective, parties) / most : 0;
}

Route Cluster::findRoute(Collective collective, GroupShape shape,
                         int crossings) const {
  const Curve &base =
      *std::ranges::min_element(curves, {}, [&](const Curve &curve) {
        return getDistance(curve, collective, shape);
      });
  bool needsLink = shape.hosts > 1 && base.shape.hosts == 1;
  if (needsLink && !link)
    throw Error("a group spans " + std::to_string(shape.hosts) +
                " hosts, and every sweep ran on one; sweep across "
                "hosts, or give the link's figures (link-latency-us and "
                "link-gbytes-per-s)");
  auto end = static_cast<double>(base.points.back().bytes);
  Route route{.base = &base,
              .usPerByte = (base.predict(2 * end) - base.predict(end)) / end};
  if (std::vector<double> errors =
          base.crossValidate(/*classic=*/false).piecewise;
      !errors.empty()) {
    std::ranges::sort(errors);
    route.latencyDoubt = route.transferDoubt =
        1 + errors[errors.size() * 9 / 10];
  }
  GroupShape reached =
      needsLink ? GroupShape{1, std::max(shape.ranksPerHost, 2)} : shape;
  // A host's own links carry at least the bus bandwidth that several reached.
  route.transferFactor =
      getLoad(collective, reached) /
      (reached.hosts == 1 ? getBusFactor(base.collective, base.shape.getRanks())
                          : getLoad(base.collective, base.shape));
  if (reached != base.shape) {
    route.basis = Basis::Extrapolated;
    changeShape(route, curves, base, reached);
  }
  if (collective != base.collective) {
    route.basis = Basis::Derived;
    double doubt = 1 + getUnlikeness(collective, base.collective) / 2.5;
    route.latencyDoubt *= doubt;
    route.transferDoubt *= doubt;
  }
  if (needsLink)
    crossLink(route, *link, collective, shape, crossings);
  else if (shape.hosts > 1)
    shareNetwork(route, *this, collective, shape, crossings);
  route.leastUsPerByte = needsLink
                             ? route.linkUsPerByte
                             : findLeastUsPerByte(*this, collective, shape);
  for (Point point : base.points)
    route.residualsUs.push_back(std::max(
        point.timeUs - static_cast<double>(point.bytes) * route.usPerByte,
        0.0));
  return route;
}

Estimate Route::estimate(int64_t bytes) const {
  // All that the full bandwidth does not explain is paid at every hop.
  auto size = static_cast<double>(bytes);
  double sweptUs = base->predict(size),
         transferUs = std::min(size * usPerByte, sweptUs),
         residualUs = sweptUs - transferUs;
  double latencyUs = residualUs * latencyFactor + linkLatencyUs;
  // That part shrinks towards the largest sizes, so more hops alone would put a
  // large message before a smaller one that was faster in the sweep.
  if (latencyFactor > transferFactor) {
    double mostUs = residualUs;
    for (size_t i = 0; i < residualsUs.size() && base->points[i].bytes < bytes;
         ++i)
      if (base->points[i].timeUs <= sweptUs)
        mostUs = std::max(mostUs, residualsUs[i]);
    latencyUs += (mostUs - residualUs) * (latencyFactor - transferFactor);
  }
  transferUs = std::max(transferUs * transferFactor, size * linkUsPerByte);

  int64_t first = base->points.front().bytes, last = base->points.back().bytes;
  double latencyRange =
             latencyDoubt *
             (bytes < first && first >= TwoSegments::kSmallBytes ? 8 : 1),
         transferRange = transferDoubt;
  if (bytes > last)
    transferRange *=
        (last < TwoSegments::kLargeBytes ? 16 : 1) *
        (1.1 + 0.25 * countDoublings(std::min(last, kSaturatingBytes),
                                     kSaturatingBytes));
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
  constexpr std::array kWords{"",
                              "measured: ",
                              "interpolated from ",
                              "extrapolated from ",
                              "derived from ",
                              "modelled from the link's figures and "};
  return kWords[static_cast<size_t>(own)] + getName(base->collective) + " on " +
         base->shape.describe() +
         (mostSharing > 1 ? ", swept with the network to itself" : "");
}

Estimate Cluster::query(Collective collective, int64_t bytes, GroupShape shape,
                        int crossings) const {
  if (shape.getRanks() == 1 || bytes == 0)
    return {0, 0, 0, Basis::Free,
            bytes == 0 ? "free: no data moves" : "free: a group of one"};
  Route route = findRoute(collective, shape, crossings);
  Estimate estimate = route.estimate(bytes);
  estimate.explanation = route.explain(estimate.basis);
  return estimate;
}

} // namespace mlir::prof::comm
