#include "prof/Comm/SweepData.h"

#include <algorithm>

namespace mlir::prof::comm {

SweepData::SweepData(Collective collective, int64_t members)
    : collective(collective), members(members), memberPeriod(members) {
  if (collective != Collective::AllReduce &&
      collective != Collective::ReduceScatter)
    return;
  // A float holds every integer up to 2^24, and each of the two terms gets
  // half.
  int64_t largest = std::max<int64_t>((1 << 23) / members, 1);
  memberPeriod = std::min(memberPeriod, largest);
  positionPeriod = std::min(positionPeriod, largest);
}

float SweepData::getInput(int64_t member, int64_t position) const {
  return static_cast<float>(member % memberPeriod + 1 +
                            position % positionPeriod);
}

float SweepData::getExpected(int64_t member, int64_t floats,
                             int64_t position) const {
  int64_t block = floats / members;
  auto sumAt = [&](int64_t at) {
    auto sumUpTo = [](int64_t last) { return last * (last + 1) / 2; };
    int64_t periods = members / memberPeriod;
    return static_cast<float>(periods * sumUpTo(memberPeriod) +
                              sumUpTo(members % memberPeriod) +
                              members * (at % positionPeriod));
  };
  switch (collective) {
  case Collective::AllReduce:
    return sumAt(position);
  case Collective::ReduceScatter:
    return sumAt(member * block + position);
  case Collective::AllGather:
    return getInput(position / block, position % block);
  case Collective::AllToAll:
    return getInput(position / block, member * block + position % block);
  case Collective::SendRecv:
    return getInput((member + members - 1) % members, position);
  default:
    return getInput(0, position);
  }
}

} // namespace mlir::prof::comm
