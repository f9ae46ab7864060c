// Hand-built buffers go through the real CUPTI's record walker.

#include "../../lib/Targets/CUDA/Worker/ActivityLog.h"
#include "../FakeCuda/ActivityBuffer.h"

#include <gtest/gtest.h>

using namespace mlir::prof::worker;
using fake::ActivityBuffer;

static std::optional<std::vector<Span>>
read(std::vector<ActivityBuffer> buffers, uint64_t first, size_t count) {
  ActivityLog log;
  for (ActivityBuffer &buffer : buffers)
    log.addBuffer(buffer.bytes.data(), buffer.bytes.size());
  return log.getSpans(first, count);
}

TEST(ActivityLog, SpansKernelsCopiesAndMemsetsInAnyOrder) {
  // At this epoch a double no longer holds single nanoseconds.
  constexpr uint64_t kNow = 1'800'000'000'000'000'000;
  ActivityBuffer device, host;
  device.addKernel(3, kNow + 4000, kNow + 9001, "product");
  device.add(CUpti_ActivityMemset4{}, CUPTI_ACTIVITY_KIND_MEMSET, 1,
             kNow + 1000, kNow + 2000);
  device.add(CUpti_ActivityMemcpy6{}, CUPTI_ACTIVITY_KIND_MEMCPY, 2,
             kNow + 3000, kNow + 5000);
  device.addKernel(4, kNow + 20000, kNow + 20500, "next");
  device.addKernel(5, kNow, kNow + 90000, "unrelated");
  host.add(CUpti_ActivityAPI{}, CUPTI_ACTIVITY_KIND_RUNTIME, 1, kNow - 5000,
           kNow);
  for (uint32_t correlation : {1, 2, 3})
    host.addLink(correlation, 70);
  host.addLink(4, 71);
  host.addLink(5, 71, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM1);

  std::vector<Span> spans =
      read({device, {}, host}, 70, 2).value_or(std::vector<Span>());
  ASSERT_EQ(spans.size(), 2U);
  EXPECT_DOUBLE_EQ(spans[0].spanUs, 8.001);
  EXPECT_DOUBLE_EQ(spans[0].busyUs, 8.001);
  EXPECT_EQ(spans[0].names,
            (std::vector<std::string>{"memset", "memcpy", "product"}));
  EXPECT_DOUBLE_EQ(spans[1].spanUs, 0.5);
}

TEST(ActivityLog, GivesNoTimesIfAnyIsLost) {
  ActivityBuffer whole;
  whole.addKernel(1, 1000, 2000, "kernel");
  whole.addLink(1, 1);
  EXPECT_TRUE(read({whole}, 1, 1));
  EXPECT_FALSE(read({whole}, 1, 2));

  ActivityBuffer untimed;
  untimed.addKernel(1, 0, 0, "kernel");
  EXPECT_FALSE(read({whole, untimed}, 1, 1));

  ActivityBuffer incomplete;
  incomplete.add(CUpti_ActivityAPI{}, CUPTI_ACTIVITY_KIND_INVALID, 2, 0, 0);
  EXPECT_FALSE(read({whole, incomplete}, 1, 1));
}
