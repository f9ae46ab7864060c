#ifndef PROF_LIB_TARGETS_CPU_WORKER_MEMORY_H
#define PROF_LIB_TARGETS_CPU_WORKER_MEMORY_H

#include <cstdint>
#include <span>
#include <vector>

namespace mlir::prof::worker {

/// Memory that outlives jobs and is touched up front, so that no page fault
/// lands in a timed region.
class Arena {
public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() { release(); }

  /// Places one block per size, and invalidates earlier ones. Throws
  /// `std::bad_alloc` rather than provoke the kernel's out-of-memory killer.
  std::vector<char *> place(const std::vector<int64_t> &sizes);

private:
  void release();

  char *base = nullptr;
  int64_t capacity = 0;
};

int64_t getSharedCacheBytes();

/// Moves `memory` out of every cache.
void evictFromCaches(std::span<const char> memory);

/// Brings `memory` into the caches of the threads that a kernel would use.
void loadIntoCaches(std::span<const char> memory);

/// Pushes what each core's own caches hold out to the shared one.
void displacePrivateCaches();

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CPU_WORKER_MEMORY_H
