#include "Memory.h"

#include "Threads.h"
#include "prof/Support/Host.h"

#include <algorithm>
#include <new>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace mlir::prof::worker {

static constexpr int64_t kLineBytes = 64;
static constexpr int64_t kPageBytes = 4096;

void Arena::release() {
  if (base)
    munmap(base, capacity);
  base = nullptr;
  capacity = 0;
}

std::vector<char *> Arena::place(const std::vector<int64_t> &sizes) {
  std::vector<int64_t> offsets;
  int64_t total = 0;
  for (int64_t size : sizes) {
    if (size < 0 || size > (int64_t{1} << 46))
      throw std::bad_alloc();
    offsets.push_back(total);
    // The gap keeps equally sized buffers out of the same cache sets.
    total += (size / kLineBytes + 5) * kLineBytes;
  }
  if (total > capacity) {
    release();
    if (total > getHostAvailableBytes())
      throw std::bad_alloc();
    void *mapped = mmap(nullptr, total, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
      throw std::bad_alloc();
    base = static_cast<char *>(mapped);
    capacity = total;
    madvise(base, capacity, MADV_HUGEPAGE);
    parallelFor((capacity + kPageBytes - 1) / kPageBytes,
                [&](int64_t begin, int64_t end) {
                  for (int64_t page = begin; page < end; ++page)
                    base[page * kPageBytes] = 0;
                });
  }
  std::vector<char *> blocks;
  blocks.reserve(offsets.size());
  for (int64_t offset : offsets)
    blocks.push_back(base + offset);
  return blocks;
}

/// Splits the lines of `memory` over the threads, unless they are few.
static void forLines(std::span<const char> memory,
                     void (*body)(const char *begin, const char *end)) {
  constexpr int64_t kFewLines = 512;
  int64_t lines = (std::ssize(memory) + kLineBytes - 1) / kLineBytes;
  auto onRange = [&](int64_t begin, int64_t end) {
    body(memory.data() + begin * kLineBytes, memory.data() + end * kLineBytes);
  };
  if (lines < kFewLines)
    onRange(0, lines);
  else
    parallelFor(lines, onRange);
}

void loadIntoCaches(std::span<const char> memory) {
  forLines(memory, [](const char *begin, const char *end) {
    for (const volatile char *line = begin; line < end; line += kLineBytes)
      static_cast<void>(*line);
  });
}

static int64_t getCacheBytes(int level, int64_t fallback) {
  int64_t bytes = sysconf(level);
  return bytes > 0 ? bytes : fallback;
}

void displacePrivateCaches() {
  static const std::vector<char> filler(
      2 * getCacheBytes(_SC_LEVEL2_CACHE_SIZE, 1 << 20) * getThreadCount(), 1);
  loadIntoCaches(filler);
}

#ifdef __x86_64__
[[gnu::target("clflushopt")]] static void flushLines(const char *begin,
                                                     const char *end) {
  static const bool hasFastFlush = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_CLFLUSHOPT);
  }();
  for (const char *line = begin; line < end; line += kLineBytes) {
    if (hasFastFlush)
      _mm_clflushopt(const_cast<char *>(line));
    else
      _mm_clflush(line);
  }
  _mm_mfence();
}
#elif defined(__aarch64__)
static void flushLines(const char *begin, const char *end) {
  for (const char *line = begin; line < end; line += kLineBytes)
    asm volatile("dc civac, %0" : : "r"(line) : "memory");
  asm volatile("dsb ish" : : : "memory");
}
#else
#error "cache eviction is written for x86-64 and AArch64 only"
#endif

void evictFromCaches(std::span<const char> memory) {
  forLines(memory, flushLines);
}

int64_t getSharedCacheBytes() {
  static const int64_t bytes =
      getCacheBytes(_SC_LEVEL3_CACHE_SIZE, int64_t{64} << 20);
  return bytes;
}

} // namespace mlir::prof::worker
