// The CUDA runtime, with exceptions. The driver is never linked.

#ifndef PROF_LIB_TARGETS_CUDA_WORKER_RUNTIME_H
#define PROF_LIB_TARGETS_CUDA_WORKER_RUNTIME_H

#include "prof/Worker/Server.h"

#include <cuda_runtime_api.h>
#include <span>

namespace mlir::prof::worker {

/// Throws `FatalError` if the failure has poisoned the process,
/// `std::bad_alloc` if memory ran out, and otherwise `Error`.
void check(cudaError_t status, const char *activity);

/// A library has no kernel for a type or shape, and is otherwise sound.
class Refusal : public Error {
public:
  using Error::Error;
};

/// Makes the GPU current. Throws `Error`, which says what is missing.
void selectDevice(int device);

/// The one stream, on which all work runs.
cudaStream_t getStream();
void synchronize();
/// Both wait for the stream.
void copyToHost(void *to, const char *from, size_t bytes);
void copyToDevice(char *to, const void *from, size_t bytes);

/// What allocations may take, leaving room for libraries and CUPTI.
int64_t getAvailableDeviceBytes();

template <auto Destroy>
struct Destroyer {
  void operator()(auto *handle) const { Destroy(handle); }
};

/// Owns a library's handle.
template <typename Handle, auto Destroy>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

/// A block that outlives jobs, and grows on demand.
class Memory {
public:
  enum class Place : uint8_t { Device, PinnedHost };

  explicit Memory(Place place = Place::Device) : place(place) {}
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  ~Memory() { release(); }

  /// Growing moves the block and zeroes it.
  char *reserve(int64_t bytes);
  char *get() const { return base; }
  void release();

private:
  Place place;
  char *base = nullptr;
  int64_t capacity = 0;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_RUNTIME_H
