#include "FakeDevice.h"

#include <cstring>
#include <cuda_runtime_api.h>
#include <set>
#include <string>
#include <unistd.h>
#include <utility>

using fake::hasFault;

static uint64_t now = 1000;
static cudaError_t stickyError = cudaSuccess;
static int64_t *gateFlags = nullptr, gateTicket = 0;

void fake::runKernel(const char *name, uint64_t nanoseconds) {
  uint64_t start = now + 1000;
  now = start + nanoseconds;
  traceKernel(name, start, now);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDeviceCount(int *count) {
  *count = 2;
  return hasFault("no-device") ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
  std::string name = "NVIDIA Fake " + std::to_string(device);
  name.copy(properties->name, name.size());
  properties->major = 9;
  properties->multiProcessorCount = 132;
  properties->totalGlobalMem = size_t{8} << 30;
  properties->l2CacheSize = 1 << 20;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int length, int) {
  std::string_view("fake").copy(id, length);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
  *total = size_t{8} << 30;
  *available = hasFault("shared") ? *total / 2 : *total;
  return stickyError;
}

cudaError_t cudaMalloc(void **block, size_t bytes) {
  if (hasFault("small-memory") && bytes > (100 << 20))
    return cudaErrorMemoryAllocation;
  *block = std::calloc(bytes, 1);
  return stickyError;
}

cudaError_t cudaFree(void *block) {
  std::free(block);
  return stickyError;
}

/// Tests read back only small buffers, and large ones stay untouched pages.
static bool isSmall(size_t bytes) { return bytes <= (4 << 20); }

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t) {
  if (isSmall(bytes))
    std::memset(to, value, bytes);
  return stickyError;
}

/// A thousand bytes take a nanosecond.
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes,
                            cudaMemcpyKind, cudaStream_t) {
  if (isSmall(bytes))
    std::memcpy(to, from, bytes);
  fake::runKernel("copy", bytes / 1000 + 1);
  return stickyError;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                cudaJitOption *, void **, unsigned,
                                cudaLibraryOption *, void **, unsigned) {
  *library = static_cast<cudaLibrary_t>(const_cast<void *>(code));
  return std::memcmp(code, "\177ELF", 4) == 0 ? stickyError
                                              : cudaErrorInvalidKernelImage;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t,
                                 const char *name) {
  static std::set<std::string> names;
  *kernel = reinterpret_cast<cudaKernel_t>(
      const_cast<char *>(names.insert(name).first->c_str()));
  return stickyError;
}

/// A kernel takes 2 µs, and a nanosecond per block.
cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3,
                             void **parameters, size_t, cudaStream_t) {
  std::string_view name = static_cast<const char *>(kernel);
  if (name == "prof_gate") {
    gateTicket = *static_cast<int64_t *>(parameters[0]);
    gateFlags = *static_cast<int64_t **>(parameters[1]);
  }
  if (name.starts_with("prof_reduce")) {
    if (hasFault("hang"))
      pause();
    if (hasFault("sticky"))
      return std::exchange(stickyError, cudaErrorIllegalAddress);
    if (hasFault("synchronizes") && gateFlags && gateFlags[0] < gateTicket)
      gateFlags[1] = 1;
  }
  fake::runKernel(static_cast<const char *>(kernel), 2000 + grid.x);
  return stickyError;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  *event = reinterpret_cast<cudaEvent_t>(new uint64_t);
  return stickyError;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  *reinterpret_cast<uint64_t *>(event) = now;
  return stickyError;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start,
                                 cudaEvent_t end) {
  *milliseconds = static_cast<float>(*reinterpret_cast<uint64_t *>(end) -
                                     *reinterpret_cast<uint64_t *>(start)) /
                  1e6F;
  return stickyError;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete reinterpret_cast<uint64_t *>(event);
  return stickyError;
}

cudaError_t cudaHostAlloc(void **block, size_t bytes, unsigned) {
  return cudaMalloc(block, bytes);
}
cudaError_t cudaFreeHost(void *block) { return cudaFree(block); }
cudaError_t cudaSetDevice(int) { return stickyError; }
cudaError_t cudaGetLastError() { return stickyError; }
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, const void *) {
  return stickyError;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *, unsigned) {
  return stickyError;
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return stickyError; }
cudaError_t cudaStreamQuery(cudaStream_t) { return stickyError; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return stickyError; }
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
  return cudaErrorNotSupported;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
