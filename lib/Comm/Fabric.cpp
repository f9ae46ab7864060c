// The counts of steps, and the protocols' hops and rates relative to each
// other, are NCCL's own. The other constants here are judgement.

#include "prof/Comm/Fabric.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace mlir::prof::comm {

/// For LL, LL128 and Simple.
static constexpr std::array kHopFactors{1.0, 1.7, 2.8},
    kRateShares{0.25, 0.92, 1.0}, kChunkUs{0.1, 1.0, 4.0};
/// What LL reaches across hosts at most.
static constexpr double kMostLowLatencyBytesPerUs = 39e3;
/// What a tree reaches of a ring's rate.
static constexpr double kTreeShare = 0.8;

double Algorithms::getTimeUs(double bytes, Scale scale) const {
  constexpr double kMostChunkUs = 128;
  double bestUs = INFINITY;
  for (const Line &line : lines) {
    double transferUs = bytes * line.usPerByte * scale.transfer;
    // The best chunk weighs the wait at each hop against each chunk's cost.
    double chunkUs =
        std::min({transferUs, std::sqrt(transferUs * kChunkUs[line.protocol]),
                  kMostChunkUs});
    bestUs = std::min(bestUs, line.hostUs * scale.host +
                                  line.networkUs * scale.network + transferUs +
                                  line.depth * chunkUs);
  }
  return bestUs;
}

static bool runsOnRings(Collective collective) {
  using enum Collective;
  return collective == AllReduce || collective == AllGather ||
         collective == ReduceScatter || isChain(collective);
}

namespace {

/// One collective and shape on a fabric.
class LineWriter {
public:
  LineWriter(const Fabric &fabric, Collective collective, GroupShape shape);
  Algorithms write();

private:
  void addPointToPoint(Algorithms::Line inside);
  void addRingsAndTrees(Algorithms::Line inside, double insideHopUs);
  void addNvls();
  double getHopUs(size_t protocol) const {
    return fabric.hopUs * kHopFactors[protocol] * crowding;
  }

  const Fabric &fabric;
  Collective collective;
  double hosts, perHost, levels, passes, bus;
  /// Past one switch's hosts, there are more tiers, and routes collide.
  double crowding;
  double adapterBytesPerUs;
  Algorithms result;
};

} // namespace

LineWriter::LineWriter(const Fabric &fabric, Collective collective,
                       GroupShape shape)
    : fabric(fabric), collective(collective), hosts(shape.hosts),
      perHost(shape.ranksPerHost), levels(std::log2(hosts)),
      passes(collective == Collective::AllReduce ? 2 : 1),
      bus(getBusFactor(collective, shape.getRanks())) {
  constexpr double kLevelsInOneSwitch = 4, kCrowdingPerLevel = 0.08;
  crowding = 1 + kCrowdingPerLevel * std::max(levels - kLevelsInOneSwitch, 0.0);
  adapterBytesPerUs = fabric.adapterBytesPerUs * fabric.adapterShare /
                      crowding * std::min(fabric.ranksPerHost / perHost, 1.0);
}

void LineWriter::addPointToPoint(Algorithms::Line inside) {
  bool isSmall = inside.protocol == 0;
  if (collective != Collective::SendRecv)
    result.lines.push_back(
        {inside.hostUs,
         getHopUs(inside.protocol) +
             (hosts - 1) * perHost * fabric.peerUs * (isSmall ? 0.25 : 1),
         (1 - 1 / hosts) / (adapterBytesPerUs * (isSmall ? 0.5 : 1))});
  else if (isSmall)
    result.lines.push_back(
        {inside.hostUs, getHopUs(0),
         1 / std::min(adapterBytesPerUs, fabric.pairBytesPerUs / crowding)});
}

void LineWriter::addRingsAndTrees(Algorithms::Line inside, double insideHopUs) {
  size_t protocol = inside.protocol;
  double hopUs = getHopUs(protocol),
         rate = perHost * adapterBytesPerUs * kRateShares[protocol];
  if (protocol == 0)
    rate = std::min(rate, kMostLowLatencyBytesPerUs);
  // The network sets the pace of all of a ring's steps.
  double stepUs = protocol > 0 && !isChain(collective)
                      ? std::max(insideHopUs, fabric.ringStepUs)
                      : insideHopUs;
  double usPerByte = std::max(inside.usPerByte, bus / rate);
  result.lines.push_back(
      {inside.hostUs,
       passes *
           ((hosts - 1) * ((perHost - 1) * stepUs + std::max(hopUs, stepUs)) +
            (perHost - 1) * (stepUs - insideHopUs)),
       usPerByte, isChain(collective) ? hosts - 1 : 0, protocol});
  // A double binary tree over chains within the hosts, or with one rank on
  // each, parallel aggregated trees.
  if (collective == Collective::AllReduce)
    result.lines.push_back({inside.hostUs, 2 * levels * hopUs,
                            std::max(inside.usPerByte, 2 / rate) / kTreeShare,
                            2 * levels, protocol});
  else if (!isChain(collective) && perHost == 1 && protocol == 2)
    result.lines.push_back(
        {inside.hostUs, levels * hopUs, usPerByte / kTreeShare, levels});
}

/// The switch in a host sums, and a tree joins the hosts.
void LineWriter::addNvls() {
  double sends = std::min(hosts - 1, 2.0);
  for (const Fabric::Protocol &own : fabric.nvls.protocols)
    result.lines.push_back(
        {own.startUs, 2 * levels * getHopUs(2),
         std::max(1 / own.bytesPerUs, sends / (perHost * adapterBytesPerUs)),
         2 * levels});
}

Algorithms LineWriter::write() {
  const Fabric::Family &family = runsOnRings(collective) ? fabric.ring
                                 : collective == Collective::SendRecv
                                     ? fabric.sendRecv
                                     : fabric.allToAll;
  for (size_t protocol = 0; protocol < family.protocols.size(); ++protocol) {
    const Fabric::Protocol &own = family.protocols[protocol];
    Algorithms::Line inside{
        own.startUs + passes * (perHost - 1) * own.hopUs, 0,
        (bus + family.copyShare * (1 - bus)) / own.bytesPerUs, 0, protocol};
    if (hosts == 1)
      result.lines.push_back(inside);
    else if (runsOnRings(collective))
      addRingsAndTrees(inside, own.hopUs);
    else
      addPointToPoint(inside);
  }
  if (collective == Collective::AllReduce && perHost > 4)
    addNvls();
  return std::move(result);
}

Algorithms Fabric::getAlgorithms(Collective collective,
                                 GroupShape shape) const {
  return LineWriter(*this, collective, shape).write();
}

Band Fabric::estimate(Collective collective, GroupShape shape,
                      double bytes) const {
  Algorithms own = getAlgorithms(collective, shape);
  double timeUs = own.getTimeUs(bytes);
  if (shape.hosts == 1) {
    bool wasSwept = collective <= Collective::AllToAll;
    double doubt = wasSwept ? 1.25 : 1.6;
    return {timeUs, timeUs / doubt,
            own.getTimeUs(bytes, {1.6 * doubt, 1, 1.2 * doubt})};
  }
  if (shape.ranksPerHost > 1)
    timeUs = std::max(
        timeUs,
        getAlgorithms(collective, {1, shape.ranksPerHost}).getTimeUs(bytes));
  double best = collective == Collective::SendRecv
                    ? std::min(pairBytesPerUs / adapterBytesPerUs, 0.85)
                    : 0.85;
  // Calls that follow each other overlap along a chain, so its hops may not
  // show.
  return {timeUs,
          own.getTimeUs(bytes, isChain(collective)
                                   ? Algorithms::Scale{0.4, 0, best}
                                   : Algorithms::Scale{0.75, 0.5, best}),
          std::max(own.getTimeUs(bytes, {2, 2, 2.2}), 1.25 * timeUs)};
}

} // namespace mlir::prof::comm
