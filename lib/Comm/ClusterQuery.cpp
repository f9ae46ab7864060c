// A time is a latency, which grows with the group, and the rest, which scales
// with the bytes that cross the group's slowest link.

#include "prof/Comm/Cluster.h"

#include "Extrapolation.h"
#include "prof/Support/Error.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof::comm {

using Basis = Estimate::Basis;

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
        curve.points.back().bytes < Curve::kSaturatingBytes)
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

static Route askFabric(const Fabric &builtIn, const std::optional<Link> &link,
                       Collective collective, GroupShape shape) {
  if (shape.ranksPerHost > builtIn.ranksPerHost)
    throw Error("a group has " + std::to_string(shape.ranksPerHost) +
                " ranks on one host, and a " + builtIn.name + " has " +
                std::to_string(builtIn.ranksPerHost) + " GPUs");
  Fabric fabric = builtIn;
  if (link) {
    fabric.adapterBytesPerUs = link->bytesPerSecond / 1e6 / fabric.ranksPerHost;
    fabric.pairBytesPerUs *=
        fabric.adapterBytesPerUs / builtIn.adapterBytesPerUs;
    fabric.hopUs = link->latencyUs;
  }
  Route route{.fabric = &builtIn, .basis = Basis::BuiltIn};
  for (int row = 0; row < kTableRows; ++row)
    route.table.push_back(fabric.estimate(collective, shape, std::exp2(row)));
  return route;
}

/// The built-in cluster to ask, if it knows better than the nearest curve. A
/// GPU's name tells of its host, and nothing of the network.
static const Fabric *findBetterFabric(const Cluster &cluster,
                                      const Curve &nearest,
                                      Collective collective, GroupShape shape) {
  if ((nearest.shape.hosts == 1) == (shape.hosts == 1))
    return shape.hosts == 1 &&
                   getUnlikeness(nearest.collective, collective) > 2.5
               ? cluster.base
               : nullptr;
  if (cluster.base || shape.hosts > 1 || cluster.kind != "gpu")
    return cluster.base;
  return Fabric::findByDevice(cluster.device);
}

/// The nearest curve, and the two nearest that differ from it only in their
/// hosts.
static std::vector<Curve> findAlike(const Cluster &cluster,
                                    const Curve &nearest, GroupShape shape) {
  constexpr size_t kMostCurves = 3;
  std::vector<Curve> alike;
  for (const Curve &curve : cluster.curves)
    if (curve.collective == nearest.collective && curve.shape.hosts > 1 &&
        curve.shape.ranksPerHost == nearest.shape.ranksPerHost)
      alike.push_back(curve);
  std::ranges::sort(alike, {}, [&](const Curve &curve) {
    return std::pair(countDoublings(curve.shape.hosts, shape.hosts),
                     -curve.shape.hosts);
  });
  alike.resize(std::min(alike.size(), kMostCurves));
  return alike;
}

/// Adds the sizes that show a latency and a bandwidth, if the sweep lacks them.
static Curve fillSizes(const Fabric &fabric, const Curve &swept) {
  Point first = swept.points.front(), last = swept.points.back();
  bool lacksLatency = first.bytes >= TwoSegments::kSmallBytes,
       lacksBandwidth =
           last.bytes < Curve::kSaturatingBytes && !swept.endsOnBandwidth();
  Curve curve = swept;
  if (!lacksLatency && !lacksBandwidth)
    return curve;
  FilledCurve filled(fabric, swept);
  for (int64_t bytes = 1; bytes <= Curve::kSaturatingBytes * 4; bytes *= 2)
    if (bytes < first.bytes ? lacksLatency
                            : bytes > last.bytes && lacksBandwidth)
      curve.points.push_back(
          {bytes, filled.at(static_cast<double>(bytes)).timeUs});
  std::ranges::sort(curve.points, {}, &Point::bytes);
  return curve;
}

/// For a group across hosts that was not swept, from others that were.
static Route followAlgorithms(const Cluster &cluster, const Fabric &fabric,
                              const Curve &nearest, Collective collective,
                              GroupShape shape, int crossings) {
  std::vector<Curve> alike = findAlike(cluster, nearest, shape);
  Route route{.base = &*std::ranges::find_if(cluster.curves,
                                             [&](const Curve &curve) {
                                               return curve.collective ==
                                                          nearest.collective &&
                                                      curve.shape ==
                                                          alike[0].shape;
                                             }),
              .fabric = &fabric,
              .basis = collective == nearest.collective ? Basis::Extrapolated
                                                        : Basis::Derived,
              .leastUsPerByte = findLeastUsPerByte(cluster, collective, shape)};
  route.table =
      extrapolate(fabric, std::move(alike), collective, shape,
                  1 + getUnlikeness(collective, nearest.collective) / 2.5);
  shareNetwork(route, cluster, collective, shape, crossings);
  return route;
}

/// Scales a curve's latency and transfer. `fabric` is null for CPUs.
static Route scaleCurve(const Cluster &cluster, const Fabric *fabric,
                        const Curve &base, Collective collective,
                        GroupShape shape, int crossings) {
  const std::optional<Link> &link = cluster.link;
  bool needsLink = shape.hosts > 1 && base.shape.hosts == 1;
  if (needsLink && !link)
    throw Error("a group spans " + std::to_string(shape.hosts) +
                " hosts, and every sweep ran on one; sweep across "
                "hosts, give the link's figures (link-latency-us and "
                "link-gbytes-per-s), or name a built-in cluster as the base");
  Route route{&base, fabric, fabric ? fillSizes(*fabric, base) : base};
  auto end = static_cast<double>(route.filled.points.back().bytes);
  route.usPerByte =
      (route.filled.predict(2 * end) - route.filled.predict(end)) / end;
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
    changeShape(route, cluster.curves, base, reached);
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
    shareNetwork(route, cluster, collective, shape, crossings);
  route.leastUsPerByte = needsLink
                             ? route.linkUsPerByte
                             : findLeastUsPerByte(cluster, collective, shape);
  for (Point point : route.filled.points)
    route.residualsUs.push_back(std::max(
        point.timeUs - static_cast<double>(point.bytes) * route.usPerByte,
        0.0));
  return route;
}

Route Cluster::findRoute(Collective collective, GroupShape shape,
                         int crossings) const {
  if (curves.empty())
    return askFabric(*base, link, collective, shape);
  const Curve &nearest =
      *std::ranges::min_element(curves, {}, [&](const Curve &curve) {
        return getDistance(curve, collective, shape);
      });
  if (const Fabric *better =
          findBetterFabric(*this, nearest, collective, shape))
    return askFabric(*better, link, collective, shape);
  // MPI has other algorithms than NCCL.
  const Fabric *fabric = kind != "gpu" ? nullptr
                         : base        ? base
                                       : &Fabric::findNearest(device);
  if (fabric && shape.hosts > 1 && nearest.shape.hosts > 1 &&
      (shape != nearest.shape || collective != nearest.collective))
    return followAlgorithms(*this, *fabric, nearest, collective, shape,
                            crossings);
  return scaleCurve(*this, fabric, nearest, collective, shape, crossings);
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
