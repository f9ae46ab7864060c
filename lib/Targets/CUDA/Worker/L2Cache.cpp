#include "L2Cache.h"

#include <algorithm>
#include <array>

namespace mlir::prof::worker {

static constexpr int64_t kVectorBytes = 16;

/// Reads `count` vectors, and writes them out unless `to` is null.
static constexpr const char *kSweepPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry prof_sweep(.param .u64 count, .param .u64 from,
                           .param .u64 to) {
  .reg .pred %leaves;
  .reg .u32 %block, %threads, %thread;
  .reg .u64 %count, %from, %to, %position, %low, %high;
  ld.param.u64 %count, [count];
  ld.param.u64 %from, [from];
  ld.param.u64 %to, [to];
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  cvt.u64.u32 %position, %thread;
  setp.ge.u64 %leaves, %position, %count;
  @%leaves ret;
  mad.lo.u64 %from, %position, 16, %from;
  ld.volatile.global.v2.u64 {%low, %high}, [%from];
  setp.eq.u64 %leaves, %to, 0;
  @%leaves ret;
  mad.lo.u64 %to, %position, 16, %to;
  st.global.v2.u64 [%to], {%low, %high};
  ret;
})";

L2Cache::L2Cache(Modules &modules, int64_t bytes)
    : function(modules.getFunction(kSweepPtx, "prof_sweep")),
      bytes(bytes / kVectorBytes * kVectorBytes) {
  ballast.reserve(2 * this->bytes);
}

void L2Cache::sweep(char *from, char *to, int64_t size) {
  constexpr int kThreads = 256;
  int64_t count = (size + kVectorBytes - 1) / kVectorBytes;
  if (count > 0)
    launchFunction(function,
                   {"", (count + kThreads - 1) / kThreads, kThreads, {count}},
                   std::array{from, to});
}

void L2Cache::flush() { sweep(ballast.get(), ballast.get() + bytes, bytes); }

void L2Cache::load(char *buffer, int64_t size) {
  int64_t skipped =
      std::max<int64_t>(size - bytes, 0) / kVectorBytes * kVectorBytes;
  sweep(buffer + skipped, nullptr, size - skipped);
}

} // namespace mlir::prof::worker
