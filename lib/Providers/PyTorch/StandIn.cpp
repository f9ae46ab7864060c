// A stand-in for the CUDA runtime, which shows PyTorch idle GPUs where there
// are none. Addresses are handed out with no memory behind them, and no kernel
// runs. Only the process that records a PyTorch program loads it.
//
// It needs no CUDA headers, so that it builds anywhere. All that it returns is
// a `cudaError_t`, and handles are pointers.

#include <atomic>
#include <cstdint>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

namespace {

constexpr int kSuccess = 0, kOutOfMemory = 2, kNotSupported = 801;

/// python/mlir_prof/pytorch/stand_in.py has the same three.
struct Gpu {
  char name[256];
  int64_t memoryBytes, cacheBytes, major, minor, multiprocessors, count;
};
enum Action : uint8_t { Record, Wait, SyncEvent, SyncStream, SyncAll, Launch };
struct Log {
  static constexpr int64_t kCapacity = 1 << 16;
  int64_t size;
  uintptr_t entries[kCapacity][3];
};

/// Where `cudaDeviceProp` has the fields that moved in CUDA 13.
struct Offsets {
  int multiprocessors, cacheBytes, threads, sharedBytes, registers,
      mostSharedBytes, blocks, end;
};

std::atomic<uintptr_t> nextHandle = 0x1000, nextAddress = uintptr_t{1} << 60;
thread_local int device = 0;

struct PinnedBlocks {
  static PinnedBlocks &get() {
    // PyTorch frees blocks while the process exits.
    static auto *blocks = new PinnedBlocks;
    return *blocks;
  }
  std::mutex mutex;
  std::map<const char *, size_t> sizes;
};

template <typename T>
int give(T *place, auto value) {
  if (place)
    *place = static_cast<T>(value);
  return kSuccess;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier):
// CUDA's names.
#pragma GCC visibility push(default)
extern "C" {

Gpu profGpu;
Log profLog;

/// Other threads load data. What they launch is not recorded, and is reported.
static int note(Action action, uintptr_t stream, uintptr_t event) {
  thread_local const bool isMain = gettid() == getpid();
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if ((isMain || action == Launch) && profLog.size < Log::kCapacity) {
    uintptr_t *entry = profLog.entries[profLog.size++];
    entry[0] = action;
    entry[1] = stream;
    entry[2] = event;
  }
  return kSuccess;
}

static int describe(char *properties, const Offsets &at) {
  auto set = [&](int offset, auto value) {
    std::memcpy(properties + offset, &value, sizeof value);
  };
  std::memset(properties, 0, at.end);
  std::memcpy(properties, profGpu.name, sizeof profGpu.name);
  // Chips for data centres have minor version 0, and the larger multiprocessor.
  bool isLarge = profGpu.minor == 0;
  int64_t sharedKiB = profGpu.major == 7   ? (isLarge ? 96 : 64)
                      : !isLarge           ? 100
                      : profGpu.major == 8 ? 164
                                           : 228;
  set(288, profGpu.memoryBytes);
  set(296, int64_t{48} << 10);
  set(304, 1 << 16);
  set(308, 32);
  for (int offset : {320, 324, 328})
    set(offset, 1024);
  set(332, 64);
  set(336, INT32_MAX);
  set(340, 65535);
  set(344, 65535);
  set(360, static_cast<int>(profGpu.major));
  set(364, static_cast<int>(profGpu.minor));
  set(at.multiprocessors, static_cast<int>(profGpu.multiprocessors));
  set(at.cacheBytes, static_cast<int>(profGpu.cacheBytes));
  set(at.threads, isLarge ? 2048 : profGpu.major == 7 ? 1024 : 1536);
  set(at.sharedBytes, sharedKiB << 10);
  set(at.registers, 1 << 16);
  set(at.mostSharedBytes, (sharedKiB - (profGpu.major > 7)) << 10);
  set(at.blocks, isLarge ? 32 : 16);
  return kSuccess;
}

int cudaGetDeviceProperties(char *properties, int) {
  return describe(properties, {384, 596, 604, 624, 632, 672, 688, 1008});
}
/// CUDA 12's.
int cudaGetDeviceProperties_v2(char *properties, int) {
  return describe(properties, {388, 616, 624, 640, 648, 696, 712, 1032});
}
int cudaDeviceGetAttribute(int *value, int attribute, int) {
  constexpr int kMultiprocessors = 16, kMajor = 75, kMinor = 76;
  return give(value, attribute == kMultiprocessors ? profGpu.multiprocessors
                     : attribute == kMajor         ? profGpu.major
                     : attribute == kMinor         ? profGpu.minor
                                                   : 1);
}
int cudaGetDeviceCount(int *count) { return give(count, profGpu.count); }
int cudaGetDevice(int *current) { return give(current, device); }
int cudaSetDevice(int chosen) { return give(&device, chosen); }
int cudaDeviceCanAccessPeer(int *can, int, int) { return give(can, 0); }
int cudaDriverGetVersion(int *version) { return give(version, 13020); }
int cudaGetLastError() { return kSuccess; }
int cudaPeekAtLastError() { return kSuccess; }
int cudaProfilerStart() { return kSuccess; }
int cudaProfilerStop() { return kSuccess; }

int cudaMalloc(uintptr_t *address, size_t bytes) {
  constexpr size_t kPage = 2 << 20;
  return give(address, nextAddress.fetch_add((bytes / kPage + 1) * kPage));
}
int cudaFree(uintptr_t) { return kSuccess; }
int cudaMemGetInfo(size_t *available, size_t *total) {
  give(available, profGpu.memoryBytes);
  return give(total, profGpu.memoryBytes);
}

int cudaHostRegister(const char *address, size_t bytes, unsigned) {
  PinnedBlocks &pinned = PinnedBlocks::get();
  std::scoped_lock lock(pinned.mutex);
  pinned.sizes[address] = bytes;
  return kSuccess;
}
int cudaHostUnregister(const char *address) {
  PinnedBlocks &pinned = PinnedBlocks::get();
  std::scoped_lock lock(pinned.mutex);
  pinned.sizes.erase(address);
  return kSuccess;
}
int cudaHostAlloc(char **address, size_t bytes, unsigned) {
  void *block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (block == MAP_FAILED)
    return kOutOfMemory;
  *address = static_cast<char *>(block);
  return cudaHostRegister(*address, bytes, 0);
}
int cudaFreeHost(char *address) {
  PinnedBlocks &pinned = PinnedBlocks::get();
  std::scoped_lock lock(pinned.mutex);
  if (auto block = pinned.sizes.extract(address))
    munmap(address, block.mapped());
  return kSuccess;
}
int cudaPointerGetAttributes(int *attributes, const char *address) {
  PinnedBlocks &pinned = PinnedBlocks::get();
  std::scoped_lock lock(pinned.mutex);
  auto block = pinned.sizes.upper_bound(address);
  bool isPinned = block != pinned.sizes.begin() &&
                  address < std::prev(block)->first + std::prev(block)->second;
  attributes[1] = device;
  return give(attributes, isPinned);
}

/// What is read back is zeros, and not whatever the host's memory held.
int cudaMemcpy(void *target, const void *, size_t bytes, int direction) {
  constexpr int kToHost = 2;
  if (direction == kToHost)
    std::memset(target, 0, bytes);
  return kSuccess;
}
int cudaMemcpyAsync(void *target, const void *source, size_t bytes,
                    int direction, uintptr_t) {
  return cudaMemcpy(target, source, bytes, direction);
}
int cudaMemsetAsync() { return kSuccess; }

int __cudaGetKernel(const void **kernel, const void *function) {
  return give(kernel, function);
}
int __cudaPushCallConfiguration() { return kSuccess; }
int __cudaPopCallConfiguration() { return kSuccess; }
int __cudaLaunchKernel() { return note(Launch, 0, 0); }
int cudaLaunchKernel() { return note(Launch, 0, 0); }
int cudaLaunchKernelExC() { return note(Launch, 0, 0); }
int cudaFuncSetAttribute() { return kSuccess; }

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  give(least, 0);
  return give(greatest, -5);
}
int cudaStreamCreateWithPriority(uintptr_t *stream, unsigned, int) {
  return give(stream, nextHandle += 16);
}
int cudaStreamGetPriority(uintptr_t, int *priority) {
  return give(priority, 0);
}
int cudaStreamQuery() { return kSuccess; }
int cudaStreamWaitEvent(uintptr_t stream, uintptr_t event, unsigned) {
  return note(Wait, stream, event);
}
int cudaStreamSynchronize(uintptr_t stream) {
  return note(SyncStream, stream, 0);
}
int cudaDeviceSynchronize() { return note(SyncAll, 0, 0); }

int cudaEventCreateWithFlags(uintptr_t *event, unsigned) {
  return give(event, nextHandle += 16);
}
int cudaEventDestroy() { return kSuccess; }
int cudaEventQuery() { return kSuccess; }
int cudaEventRecord(uintptr_t event, uintptr_t stream) {
  return note(Record, stream, event);
}
int cudaEventRecordWithFlags(uintptr_t event, uintptr_t stream, unsigned) {
  return note(Record, stream, event);
}
int cudaEventSynchronize(uintptr_t event) { return note(SyncEvent, 0, event); }
/// Not zero, since scripts divide by it.
int cudaEventElapsedTime(float *ms, uintptr_t, uintptr_t) {
  return give(ms, 1);
}

/// A graph would replay work that no dispatcher sees.
int cudaStreamBeginCapture() { return kNotSupported; }
int cudaStreamIsCapturing(uintptr_t, int *status) { return give(status, 0); }
int cudaStreamGetCaptureInfo(uintptr_t, int *status) { return give(status, 0); }
int cudaStreamGetCaptureInfo_v2(uintptr_t, int *status) {
  return give(status, 0);
}
int cudaThreadExchangeStreamCaptureMode() { return kSuccess; }

// Of the driver, PyTorch only asks whether a context exists.
int cuDevicePrimaryCtxGetState(int, unsigned *flags, int *isActive) {
  give(flags, 0);
  return give(isActive, 1);
}
int cuCtxGetCurrent(uintptr_t *context) { return give(context, 1); }
int cudaGetDriverEntryPointByVersion(const char *name, void **function,
                                     unsigned, uint64_t, int *isMissing) {
  *function = dlsym(RTLD_DEFAULT, name);
  return give(isMissing, *function == nullptr);
}

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
