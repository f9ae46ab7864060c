// A cluster is the curves that were fitted to its sweeps. It answers for any
// collective, size and group, from a curve if there is one and otherwise by
// deriving one or from a built-in cluster, and says which it did.

#ifndef PROF_COMM_CLUSTER_H
#define PROF_COMM_CLUSTER_H

#include "prof/Comm/Curve.h"
#include "prof/Comm/Fabric.h"

#include <iosfwd>

namespace mlir::prof::comm {

/// The network between hosts, as the user states it.
struct Link {
  double latencyUs = 0;
  /// Out of one host, over all its adapters.
  double bytesPerSecond = 0;
};

struct Estimate {
  enum class Basis : uint8_t {
    /// A group of one.
    Free,
    Measured,
    Interpolated,
    /// Beyond the swept sizes, or from another shape of group.
    Extrapolated,
    /// From another collective, and perhaps another shape too.
    Derived,
    /// From a single host's curve and the link's figures.
    Link,
    /// From a built-in cluster, and no sweep of this one.
    BuiltIn,
  };
  static constexpr size_t kNumBases = static_cast<size_t>(Basis::BuiltIn) + 1;

  double timeUs = 0;
  /// The range that the real time is expected in.
  double lowUs = 0, highUs = 0;
  Basis basis = Basis::Free;
  /// Such as "extrapolated from all_reduce on 4x8".
  std::string explanation;
};

/// How one collective's time in one shape of group follows from a swept curve.
/// It refers to its cluster, and answers in some tens of nanoseconds.
struct Route {
  /// Its explanation is left empty.
  Estimate estimate(int64_t bytes) const;
  std::string explain(Estimate::Basis basis) const;

  /// Null for `BuiltIn`.
  const Curve *base = nullptr;
  /// The built-in cluster that answers, or fills the sizes that `base` lacks.
  const Fabric *fabric = nullptr;
  /// `base` with those sizes.
  Curve filled;
  /// If it is not empty, it has the answer at each power of two, before any
  /// sharing, and the factors below do not apply.
  std::vector<Band> table;
  /// `Interpolated` if the curve is of this collective and shape.
  Estimate::Basis basis = Estimate::Basis::Interpolated;
  /// The curve's full bandwidth.
  double usPerByte = 0;
  /// What its two parts are multiplied by.
  double latencyFactor = 1, transferFactor = 1;
  /// How many times too high or too low each may be.
  double latencyDoubt = 1, transferDoubt = 1;
  double linkLatencyUs = 0, linkUsPerByte = 0;
  /// What the transfer is multiplied by if more senders share a host's network
  /// than were swept: as likely, and at worst. At best each has its own
  /// adapter.
  double sharing = 1, mostSharing = 1;
  /// No size can take less for each byte.
  double leastUsPerByte = 0;
  /// For each swept size, the time that the full bandwidth does not explain.
  std::vector<double> residualsUs;
};

/// The fitted communication models of one cluster. See docs/communication.md.
struct Cluster {
  static constexpr int kFormatVersion = 1;

  /// Throws `Error` if no group has two sizes, or CPU and GPU sweeps are mixed.
  static Cluster fit(std::vector<Sweep> sweeps, const Warn &warn);

  /// One of `Fabric`'s, with no sweeps. Throws `Error` for any other name.
  static Cluster getBuiltIn(const std::string &name);
  /// Lets that one answer where these sweeps cannot. Throws `Error`.
  void setBase(const std::string &name);

  /// Both throw `Error`. A built-in cluster's name stands for a path.
  static Cluster read(const std::string &path);
  void write(const std::string &path) const;

  /// Throws `Error` for a group across hosts with neither data nor a link.
  /// `crossings` is how many such groups, or pairs of a send/receive, leave one
  /// host at once.
  Estimate query(Collective collective, int64_t bytes, GroupShape shape,
                 int crossings = 1) const;

  /// What `query` works out before it looks at the size, for two ranks or more.
  Route findRoute(Collective collective, GroupShape shape,
                  int crossings = 1) const;

  /// A table of the curves, for people.
  void print(std::ostream &out) const;
  /// An SVG with a panel for each curve, and the points of `sweeps`.
  void plot(std::ostream &out, std::span<const Sweep> sweeps) const;

  /// "gpu" or "cpu", and the model.
  std::string kind, device;
  int ranksPerHost = 1;
  std::vector<Curve> curves;
  std::optional<Link> link;
  /// Each with how many times as long it takes as its peers.
  std::vector<std::pair<std::string, double>> slowHosts;
  /// The built-in cluster that the user says this one is like, if any.
  const Fabric *base = nullptr;
};

} // namespace mlir::prof::comm

#endif // PROF_COMM_CLUSTER_H
