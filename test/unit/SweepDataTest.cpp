#include "prof/Comm/SweepData.h"

#include <gtest/gtest.h>

namespace mlir::prof::comm {

TEST(SweepData, SumsOfFloatsAreExactForAnyNumberOfRanks) {
  for (int64_t members : {2, 7, 5600, 100'000, 1 << 20}) {
    SweepData data(Collective::AllReduce, members);
    for (int64_t position : {0, 250, 12'345}) {
      float forwards = 0, backwards = 0;
      for (int64_t member = 0; member < members; ++member) {
        forwards += data.getInput(member, position);
        backwards += data.getInput(members - 1 - member, position);
      }
      float expected =
          data.getExpected(/*member=*/0, /*floats=*/1 << 20, position);
      EXPECT_EQ(forwards, expected) << members;
      EXPECT_EQ(backwards, expected) << members;
    }
  }
}

} // namespace mlir::prof::comm
