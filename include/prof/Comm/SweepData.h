// What ranks send during a sweep, and what they must then receive. A time with
// wrong data is worth nothing.

#ifndef PROF_COMM_SWEEPDATA_H
#define PROF_COMM_SWEEPDATA_H

#include "prof/Comm/Collective.h"

namespace mlir::prof::comm {

/// What the members of a group send, and what each must then receive. Sums are
/// exact in floats, in any order and for any number of members, and a block
/// that lands in the wrong place, or comes from the wrong member, shows.
class SweepData {
public:
  SweepData(Collective collective, int64_t members);

  float getInput(int64_t member, int64_t position) const;
  /// `floats` is the collective's size.
  float getExpected(int64_t member, int64_t floats, int64_t position) const;

private:
  Collective collective;
  int64_t members;
  /// After how many members, and positions, the values repeat.
  int64_t memberPeriod, positionPeriod = 251;
};

} // namespace mlir::prof::comm

#endif // PROF_COMM_SWEEPDATA_H
