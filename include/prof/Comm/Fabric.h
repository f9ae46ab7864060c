// A kind of machine as NCCL sees it: the links in a host, and the network
// between hosts. It gives any collective's time from NCCL's own algorithms,
// with latency by hops and bytes by link. The built-in ones are the files in
// share/prof/clusters.

#ifndef PROF_COMM_FABRIC_H
#define PROF_COMM_FABRIC_H

#include "prof/Comm/Collective.h"

#include <vector>

namespace mlir::prof::comm {

/// A time, and the range that the real one is expected in.
struct Band {
  double timeUs = 0, lowUs = 0, highUs = 0;
};

/// The ways in which NCCL can run one collective in one shape of group: each
/// algorithm with each protocol. It takes the fastest.
struct Algorithms {
  struct Line {
    /// The latency that one host would have too, and what the others add.
    double hostUs, networkUs;
    double usPerByte;
    /// The hops that a chunk makes before all links are busy.
    double depth = 0;
    /// LL, LL128 or Simple.
    size_t protocol = 2;
  };
  /// What the first three of those are multiplied by, to meet a sweep.
  struct Scale {
    double host = 1, network = 1, transfer = 1;
  };

  double getTimeUs(double bytes, Scale scale) const;
  double getTimeUs(double bytes) const { return getTimeUs(bytes, {}); }

  std::vector<Line> lines;
};

struct Fabric {
  /// One of a family of collectives' protocols, within a host.
  struct Protocol {
    double startUs, hopUs, bytesPerUs;
  };
  struct Family {
    /// How much of a rank's copy to itself is not hidden.
    double copyShare = 0;
    std::vector<Protocol> protocols;
  };

  /// Null unless the name, in any letter case, is a built-in one's.
  static const Fabric *find(std::string name);
  /// The one that is made of this GPU, by the name that its driver gives it.
  static const Fabric *findByDevice(std::string device);
  /// That, or else one to take the shapes of curves from.
  static const Fabric &findNearest(const std::string &device);
  /// Such as "dgx-a100, dgx-h100".
  static std::string listBuiltIn();

  Algorithms getAlgorithms(Collective collective, GroupShape shape) const;
  Band estimate(Collective collective, GroupShape shape, double bytes) const;

  std::string name, device;
  int ranksPerHost = 1;
  /// The last has no protocols without NVLink SHARP.
  Family ring, allToAll, sendRecv, nvls;
  /// Each GPU has an adapter, of whose rate a collective reaches a share.
  double adapterBytesPerUs = 0, adapterShare = 1;
  /// A lone send has few channels, and so a rate of its own.
  double pairBytesPerUs = 0;
  /// A hop between hosts, a step of a ring that crosses them, and what each
  /// further peer adds to an all-to-all.
  double hopUs = 0, ringStepUs = 0, peerUs = 0;
};

/// Broadcast and reduce pass their data along a chain.
inline bool isChain(Collective collective) {
  return collective == Collective::Broadcast ||
         collective == Collective::Reduce;
}

} // namespace mlir::prof::comm

#endif // PROF_COMM_FABRIC_H
