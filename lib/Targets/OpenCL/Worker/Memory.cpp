#include "Memory.h"

#include "prof/Support/Host.h"

#include <map>

namespace mlir::prof::opencl {

static constexpr int64_t kLineBytes = 64,
                         kGroupSize = Architecture::kLeastGroupSize;

/// A read must have a use, or the compiler drops it.
static constexpr const char *kSweeps = R"(
kernel void prof_copy(global const uint16 *from, global uint16 *to, long first, long end) {
  long line = first + get_global_id(0);
  if (line < end)
    to[line] = from[line];
}
kernel void prof_load(global const uint16 *from, global uint16 *to, long first, long end) {
  long line = first + get_global_id(0);
  if (line < end && (from[line].s0 ^ from[line].s8) == 0x9e3779b9u)
    to->s0 = 0;
}
)";

Memory::Memory(Queue &queue, Compiler &compiler)
    : queue(queue), compiler(compiler),
      isCpu(getArchitecture(queue.device).isCpu),
      largestBlock(static_cast<int64_t>(
          queue.device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>())),
      cacheBytes(static_cast<int64_t>(
          queue.device.getInfo<CL_DEVICE_GLOBAL_MEM_CACHE_SIZE>())) {
  // GPUs' drivers report their first level, and the last can be this large.
  constexpr int64_t kLargestGpuCache = 256 << 20, kUsualCpuCache = 32 << 20;
  if (!isCpu)
    cacheBytes = std::min(kLargestGpuCache, getAvailableBytes() / 64);
  else if (cacheBytes == 0)
    cacheBytes = kUsualCpuCache;
}

Memory::~Memory() {
  if (mapped)
    clEnqueueUnmapMemObject(queue.commands(), pinned.buffer(), mapped, 0,
                            nullptr, nullptr);
}

int64_t Memory::getAvailableBytes() const {
  // OpenCL does not say what is free, and the library needs some.
  auto bytes =
      static_cast<int64_t>(queue.device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>()) /
      8 * 7;
  return queue.device.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>()
             ? std::min(bytes, getHostAvailableBytes() + arena.bytes)
             : bytes;
}

const cl::Buffer &Memory::reserve(Block &block, int64_t bytes) {
  if (bytes <= block.bytes)
    return block.buffer;
  block = {};
  if (bytes > largestBlock || bytes > getAvailableBytes())
    throw std::bad_alloc();
  block = {cl::Buffer(queue.context, CL_MEM_READ_WRITE, bytes), bytes};
  // Drivers allocate at the first use, which must not be a timed one.
  queue.fill(block.buffer, 0, 0, bytes);
  return block.buffer;
}

std::vector<cl::Buffer>
Memory::place(const std::vector<std::pair<int64_t, int64_t>> &regions,
              int64_t total) {
  if (total > getAvailableBytes())
    throw std::bad_alloc();
  // Regions that start together never hold data together, so they share a
  // buffer.
  std::map<int64_t, int64_t> sizes;
  for (auto [offset, bytes] : regions)
    sizes[offset] = std::max(
        {sizes[offset], (bytes + kAlignment - 1) / kAlignment * kAlignment,
         kAlignment});

  int64_t deviceAlignment =
      queue.device.getInfo<CL_DEVICE_MEM_BASE_ADDR_ALIGN>() / 8;
  bool isOneBlock = total <= largestBlock && deviceAlignment <= kAlignment;
  if (isOneBlock)
    reserve(arena, total);
  else
    arena = {};
  std::map<int64_t, cl::Buffer> buffers;
  int64_t taken = 0, available = getAvailableBytes();
  for (auto [offset, bytes] : sizes) {
    cl_buffer_region region{static_cast<size_t>(offset),
                            static_cast<size_t>(bytes)};
    Block own;
    taken += bytes;
    if (!isOneBlock && taken > available)
      throw std::bad_alloc();
    buffers[offset] = isOneBlock ? arena.buffer.createSubBuffer(
                                       0, CL_BUFFER_CREATE_TYPE_REGION, &region)
                                 : reserve(own, bytes);
  }
  std::vector<cl::Buffer> placed;
  placed.reserve(regions.size());
  for (auto [offset, bytes] : regions)
    placed.push_back(buffers.at(offset));
  return placed;
}

void Memory::unmapPinned() {
  if (mapped)
    queue.commands.enqueueUnmapMemObject(pinned.buffer,
                                         std::exchange(mapped, nullptr));
  pinned = {};
}

void *Memory::reservePinned(int64_t bytes) {
  if (bytes > pinned.bytes) {
    unmapPinned();
    pinned = {cl::Buffer(queue.context, CL_MEM_ALLOC_HOST_PTR, bytes), bytes};
    mapped = queue.commands.enqueueMapBuffer(
        pinned.buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes);
    std::memset(mapped, 1, bytes);
  }
  return mapped;
}

void Memory::release() { arena = workspace = ballast = {}; }

void Memory::sweep(const char *name, const cl::Buffer &from,
                   const cl::Buffer &to, int64_t first, int64_t end) {
  cl::Kernel kernel = compiler.getKernel(kSweeps, name);
  first /= kLineBytes;
  end = (end + kLineBytes - 1) / kLineBytes;
  kernel.setArg(0, from);
  kernel.setArg(1, to);
  kernel.setArg(2, first);
  kernel.setArg(3, end);
  queue.launch(kernel, (end - first + kGroupSize - 1) / kGroupSize * kGroupSize,
               kGroupSize);
}

void Memory::flushCache() {
  const cl::Buffer &buffer =
      reserve(ballast, 2 * cacheBytes / kAlignment * kAlignment);
  sweep("prof_load", buffer, buffer, 0, ballast.bytes);
}

void Memory::loadIntoCache(const cl::Buffer &buffer, int64_t bytes) {
  sweep("prof_load", buffer, ballast.buffer,
        std::max<int64_t>(bytes - cacheBytes, 0), bytes);
}

/// A CPU's driver copies on one core, which is not what its kernels can reach.
void Memory::copy(const cl::Buffer &from, const cl::Buffer &to, int64_t bytes) {
  if (isCpu)
    sweep("prof_copy", from, to, 0, bytes);
  else
    queue.copy(from, to, bytes);
}

} // namespace mlir::prof::opencl
