#include "Runtime.h"

#include <algorithm>

namespace mlir::prof::worker {

void check(cudaError_t status, const char *activity) {
  if (status == cudaSuccess)
    return;
  std::string message = std::string("CUDA failed while ") + activity + ": " +
                        cudaGetErrorString(status);
  // An error that outlives being read is sticky, whatever its number.
  cudaGetLastError();
  if (cudaError_t after = cudaStreamQuery(nullptr);
      after != cudaSuccess && after != cudaErrorNotReady &&
      after != cudaErrorStreamCaptureImplicit &&
      after != cudaErrorStreamCaptureUnsupported)
    throw FatalError(message);
  if (status == cudaErrorMemoryAllocation)
    throw std::bad_alloc();
  throw Error(message);
}

static std::string formatVersion(int version) {
  return std::to_string(version / 1000) + "." +
         std::to_string(version % 1000 / 10);
}

void selectDevice(int device) {
  int count = 0, driver = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  cudaDriverGetVersion(&driver);
  if (status == cudaErrorStubLibrary)
    throw Error("there is no NVIDIA driver: the libcuda that was found is the "
                "toolkit's stub");
  if (status == cudaErrorInsufficientDriver && driver == 0)
    throw Error("there is no NVIDIA driver (libcuda.so.1 was not found)");
  if (status == cudaErrorInsufficientDriver)
    throw Error("the NVIDIA driver supports CUDA " + formatVersion(driver) +
                ", and the worker was built for " +
                formatVersion(CUDART_VERSION));
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::string mask =
      visible ? std::string(" (CUDA_VISIBLE_DEVICES='") + visible + "')" : "";
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
    throw Error("the NVIDIA driver finds no GPU" + mask);
  check(status, "starting");
  if (device >= count)
    throw Error("there is no GPU cuda:" + std::to_string(device) +
                "; the last is cuda:" + std::to_string(count - 1) + mask);
  check(cudaSetDevice(device), "opening the GPU");
}

cudaStream_t getStream() {
  static cudaStream_t stream = [] {
    cudaStream_t created = nullptr;
    check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking),
          "creating a stream");
    return created;
  }();
  return stream;
}

void synchronize() {
  check(cudaStreamSynchronize(getStream()), "running a kernel");
}

void copyToHost(void *to, const char *from, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, getStream()),
        "reading a buffer");
  synchronize();
}

void copyToDevice(char *to, const void *from, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, getStream()),
        "filling a buffer");
  synchronize();
}

int64_t getAvailableDeviceBytes() {
  constexpr int64_t kReserve = int64_t{1} << 30;
  size_t available = 0, total = 0;
  check(cudaMemGetInfo(&available, &total), "asking for the free memory");
  auto bytes = static_cast<int64_t>(available);
  return std::max(bytes - kReserve, bytes / 2);
}

char *Memory::reserve(int64_t bytes) {
  if (bytes <= capacity)
    return base;
  synchronize();
  release();
  void *block = nullptr;
  if (place == Place::PinnedHost)
    check(cudaHostAlloc(&block, bytes, cudaHostAllocMapped), "allocating");
  else if (bytes > getAvailableDeviceBytes())
    throw std::bad_alloc();
  else
    check(cudaMalloc(&block, bytes), "allocating");
  base = static_cast<char *>(block);
  capacity = bytes;
  if (place == Place::PinnedHost)
    std::fill_n(base, bytes, 0);
  else
    check(cudaMemsetAsync(base, 0, bytes, getStream()), "clearing memory");
  return base;
}

void Memory::release() {
  if (base)
    place == Place::Device ? cudaFree(base) : cudaFreeHost(base);
  base = nullptr;
  capacity = 0;
}

} // namespace mlir::prof::worker
