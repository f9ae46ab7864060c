#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_MEMORY_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_MEMORY_H

#include "Compiler.h"

namespace mlir::prof::opencl {

/// The device's memory and its cache, which outlive jobs.
class Memory {
public:
  Memory(Queue &queue, Compiler &compiler);
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  ~Memory();

  /// What jobs may take.
  int64_t getAvailableBytes() const;

  /// A buffer for each offset and size in a block of `total` bytes, padded as
  /// generated code expects. They replace those of the call before.
  std::vector<cl::Buffer>
  place(const std::vector<std::pair<int64_t, int64_t>> &regions, int64_t total);
  /// For a library. Growing replaces it.
  const cl::Buffer &reserveWorkspace(int64_t bytes) {
    return reserve(workspace, bytes);
  }
  /// Host memory that the driver can transfer from directly.
  void *reservePinned(int64_t bytes);
  void release();

  /// These only queue the work. The first leaves nothing of a job in the cache.
  void flushCache();
  void loadIntoCache(const cl::Buffer &buffer, int64_t bytes);
  void copy(const cl::Buffer &from, const cl::Buffer &to, int64_t bytes);

  /// Of every region.
  static constexpr int64_t kAlignment = 512;

private:
  struct Block {
    cl::Buffer buffer;
    int64_t bytes = 0;
  };

  const cl::Buffer &reserve(Block &block, int64_t bytes);
  void sweep(const char *name, const cl::Buffer &from, const cl::Buffer &to,
             int64_t first, int64_t end);
  void unmapPinned();

  Queue &queue;
  Compiler &compiler;
  bool isCpu;
  int64_t largestBlock, cacheBytes;
  Block arena, workspace, ballast, pinned;
  void *mapped = nullptr;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_MEMORY_H
