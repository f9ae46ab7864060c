// The ranges here are judgement, checked as docs/benchmarks.md says.

#include "Extrapolation.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof::comm {

static constexpr auto kSmallBytes =
    static_cast<double>(TwoSegments::kSmallBytes);

FilledCurve::FilledCurve(const Fabric &fabric, Curve own)
    : curve(std::move(own)),
      algorithms(fabric.getAlgorithms(curve.collective, curve.shape)),
      first(static_cast<double>(curve.points.front().bytes)),
      last(static_cast<double>(curve.points.back().bytes)) {
  scale.host = scale.network = below(0).timeUs / algorithms.getTimeUs(0);
  scale.transfer = fitTransfer(scale);
}

/// A sweep that ends at 256 KiB says nothing of the bandwidth, and one to 8 MiB
/// is believed.
double FilledCurve::getTrust() const {
  return std::clamp(std::log2(last / kSmallBytes) / 5, 0.0, 1.0);
}

double FilledCurve::fitTransfer(Algorithms::Scale own) const {
  double best = 1, leastError = INFINITY;
  for (int eighths = -32; eighths <= 80; ++eighths) {
    own.transfer = std::exp2(eighths / 8.0);
    double error = 0;
    for (double bytes : {last, last / 2, last / 4})
      if (bytes >= first)
        error += std::pow(
            std::log2(algorithms.getTimeUs(bytes, own) / curve.predict(bytes)),
            2);
    if (error < leastError) {
      leastError = error;
      best = own.transfer;
    }
  }
  return std::pow(best, getTrust());
}

/// The fabric's curve, stretched between its latency and the first swept time.
/// A sweep that starts small has shown its own latency.
Band FilledCurve::below(double bytes) const {
  double firstUs = curve.points.front().timeUs,
         zeroUs = algorithms.getTimeUs(0), ownUs = algorithms.getTimeUs(bytes),
         topUs = algorithms.getTimeUs(first),
         scaledUs = firstUs * ownUs / topUs;
  double floorUs = first < kSmallBytes || firstUs < 2 * zeroUs
                       ? firstUs * zeroUs / topUs
                       : zeroUs;
  double timeUs =
             std::lerp(floorUs, firstUs, (ownUs - zeroUs) / (topUs - zeroUs)),
         doubt = 2 - 0.8 * timeUs / firstUs;
  return {timeUs,
          std::min(std::max(std::min(timeUs, scaledUs) / doubt,
                            firstUs * bytes / first),
                   timeUs),
          std::min(std::max(timeUs, scaledUs) * doubt, firstUs)};
}

Band FilledCurve::above(double bytes) const {
  double lastUs = curve.points.back().timeUs;
  // The time for each byte does not rise.
  double mostUs = lastUs * (bytes / last - 1),
         addedUs = std::min(algorithms.getTimeUs(bytes, scale) -
                                algorithms.getTimeUs(last, scale),
                            mostUs);
  double doubt = 1.2 + 0.12 * std::max(std::log2((256 << 20) / last), 0.0);
  return {lastUs + addedUs, lastUs + addedUs / doubt,
          lastUs + std::min(addedUs * doubt * std::pow(4, 1 - getTrust()),
                            1.2 * mostUs)};
}

Band FilledCurve::at(double bytes) const {
  if (!covers(bytes))
    return bytes < first ? below(bytes) : above(bytes);
  double timeUs = curve.predict(bytes);
  return {timeUs, timeUs, timeUs};
}

/// Scales the two latencies to meet one curve, or two.
static Algorithms::Scale fitLatency(const FilledCurve &near,
                                    const FilledCurve &other) {
  auto getQuickest = [](const FilledCurve &own) {
    return std::ranges::min(own.algorithms.lines, {},
                            [](const Algorithms::Line &line) {
                              return line.hostUs + line.networkUs;
                            });
  };
  Algorithms::Line line = getQuickest(near), second = getQuickest(other);
  double timeUs = near.at(0).timeUs,
         network = timeUs / (line.hostUs + line.networkUs);
  if (second.networkUs != line.networkUs &&
      std::max(near.curve.points[0].bytes, other.curve.points[0].bytes) <
          TwoSegments::kSmallBytes)
    network =
        std::min(std::max((timeUs - other.at(0).timeUs) /
                              (line.networkUs - second.networkUs),
                          isChain(near.curve.collective) ? 0 : network / 3),
                 timeUs / line.networkUs);
  return {std::max(timeUs - network * line.networkUs, 0.0) / line.hostUs,
          network};
}

namespace {

class Extrapolator {
public:
  Extrapolator(const Fabric &fabric, std::vector<Curve> curves,
               Collective collective, GroupShape shape);
  Band at(double bytes) const;
  /// Half of what the fastest algorithm takes, since hops hide some of that.
  double getLeastUsPerByte() const {
    return std::ranges::min(target.lines, {}, &Algorithms::Line::usPerByte)
               .usPerByte *
           sources[0].scale.transfer / 2;
  }

private:
  struct Source {
    FilledCurve filled;
    Algorithms::Scale scale;
  };

  Algorithms target;
  std::vector<Source> sources;
  /// How far the shape is from the nearest curve's.
  double doublings;
  /// From 0 at twice the most hosts that were swept, to 1 at 32 times.
  double farness;
  /// A host's ranks may share one adapter, or have one each. So a rank may have
  /// so many times more bandwidth than in the sweep, or less.
  double gain, loss;
};

} // namespace

Extrapolator::Extrapolator(const Fabric &fabric, std::vector<Curve> curves,
                           Collective collective, GroupShape shape)
    : target(fabric.getAlgorithms(collective, shape)) {
  int mostHosts = 1;
  for (Curve &curve : curves) {
    // A size that is slower than a larger one is that shape's own accident.
    for (size_t i = curve.points.size() - 1; i-- > 0;)
      curve.points[i].timeUs =
          std::min(curve.points[i].timeUs, curve.points[i + 1].timeUs);
    mostHosts = std::max(mostHosts, curve.shape.hosts);
    sources.push_back({FilledCurve(fabric, std::move(curve)), {}});
  }
  const Curve &base = sources[0].filled.curve;
  Algorithms::Scale scale = fitLatency(
      sources[0].filled,
      sources[sources.size() > 1 && collective == base.collective].filled);
  for (Source &source : sources)
    source.scale = {scale.host, scale.network,
                    source.filled.fitTransfer(scale)};
  double hosts = shape.hosts, wider = static_cast<double>(shape.ranksPerHost) /
                                      base.shape.ranksPerHost;
  doublings = std::abs(std::log2(hosts / base.shape.hosts)) +
              std::abs(std::log2(wider)) / 2;
  farness = std::clamp((std::log2(hosts / mostHosts) - 1) / 4, 0.0, 1.0);
  // What PCIe 5 carries between a GPU and the network.
  constexpr double kMostBytesPerUs = 64e3;
  double rankBytesPerUs =
      base.getBusBandwidth() / 1e6 / base.shape.ranksPerHost;
  gain = std::max(std::min(1 / wider, kMostBytesPerUs / rankBytesPerUs), 1.0);
  loss = std::max(wider, 1.0);
}

Band Extrapolator::at(double bytes) const {
  auto move = [&](const Source &source) {
    return source.filled.at(bytes).timeUs *
           target.getTimeUs(bytes, source.scale) /
           source.filled.algorithms.getTimeUs(bytes, source.scale);
  };
  // A curve that swept this size outvotes those that did not.
  std::vector<double> votesUs;
  Band own{1, 1, 1};
  for (const Source &source : sources)
    if (source.filled.covers(bytes))
      votesUs.push_back(move(source));
  if (votesUs.empty()) {
    votesUs = {move(sources[0])};
    own = sources[0].filled.at(bytes);
  }
  double nearestUs = votesUs[0];
  std::ranges::sort(votesUs);
  double usualUs =
      std::min(nearestUs, 1.05 * votesUs[(votesUs.size() - 1) / 2]);
  // A large group is likely to hold what was an accident in a small one.
  double timeUs = usualUs * std::pow(votesUs.back() / usualUs, farness);
  double transferShare = 1 - target.getTimeUs(0, sources[0].scale) /
                                 target.getTimeUs(bytes, sources[0].scale);
  // In another shape NCCL may choose another algorithm, and routes may collide.
  double up = std::min(1.1 + 0.3 * doublings, 2.8),
         down = std::min(1.1 + 0.06 * doublings + 0.15 * transferShare, 1.4);
  up += transferShare * std::max(2.2 - up, 0.0);
  double lowUs =
             std::min(timeUs / std::max(down, 1 + transferShare * (gain - 1)),
                      votesUs.front()),
         highUs =
             std::max(usualUs * std::max(up, 1 + transferShare * (loss - 1)),
                      votesUs.back() * std::sqrt(up));
  return {timeUs, lowUs * own.lowUs / own.timeUs,
          highUs * own.highUs / own.timeUs};
}

std::vector<Band> extrapolate(const Fabric &fabric, std::vector<Curve> curves,
                              Collective collective, GroupShape shape,
                              double doubt) {
  Extrapolator extrapolator(fabric, std::move(curves), collective, shape);
  std::vector<Band> table;
  Band most;
  for (int row = 0; row < kTableRows; ++row) {
    Band own = extrapolator.at(std::exp2(row));
    // A sweep's noise must not put a size level with a smaller one.
    double leastUs =
        most.timeUs + std::exp2(row - 1) * extrapolator.getLeastUsPerByte();
    table.push_back(
        most = {std::max(leastUs, own.timeUs),
                std::max(most.lowUs, own.lowUs / std::sqrt(doubt)),
                std::max(most.highUs, own.highUs * std::sqrt(doubt))});
  }
  return table;
}

} // namespace mlir::prof::comm
