// Carries swept curves to sizes and shapes that were not swept. The sweeps give
// the level, and a fabric's algorithms say how it changes.

#ifndef PROF_LIB_COMM_EXTRAPOLATION_H
#define PROF_LIB_COMM_EXTRAPOLATION_H

#include "prof/Comm/Curve.h"
#include "prof/Comm/Fabric.h"

namespace mlir::prof::comm {

/// A table has a row for each power of two below this.
inline constexpr int kTableRows = 41;

/// A curve at any size.
class FilledCurve {
public:
  FilledCurve(const Fabric &fabric, Curve curve);

  /// It has no width within the sweep.
  Band at(double bytes) const;
  /// How many times as long as the fabric's its bytes take, if its latencies
  /// are scaled so.
  double fitTransfer(Algorithms::Scale scale) const;
  bool covers(double bytes) const { return first <= bytes && bytes <= last; }

  Curve curve;
  Algorithms algorithms;

private:
  Band below(double bytes) const;
  Band above(double bytes) const;
  double getTrust() const;

  double first, last;
  Algorithms::Scale scale;
};

/// A table for a group across hosts. `curves` are a few across hosts, the
/// nearest first, all of one collective and with the same ranks on a host.
/// `doubt` is for taking one collective for another.
std::vector<Band> extrapolate(const Fabric &fabric, std::vector<Curve> curves,
                              Collective collective, GroupShape shape,
                              double doubt);

} // namespace mlir::prof::comm

#endif // PROF_LIB_COMM_EXTRAPOLATION_H
