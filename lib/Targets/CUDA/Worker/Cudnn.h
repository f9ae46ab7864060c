#ifndef PROF_LIB_TARGETS_CUDA_WORKER_CUDNN_H
#define PROF_LIB_TARGETS_CUDA_WORKER_CUDNN_H

#include "Runtime.h"

#include <cudnn.h>

namespace mlir::prof::worker {

/// Throws `Refusal`, `Error` or `std::bad_alloc`.
void checkCudnn(cudnnStatus_t status);

/// Bound to the stream.
cudnnHandle_t getCudnn();

/// A descriptor of cuDNN's backend API. It keeps alive those that it refers to.
class Descriptor {
public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  Descriptor &set(Attribute name, cudnnBackendAttributeType_t type,
                  size_t count, const void *values);
  template <typename T>
  Descriptor &setOne(Attribute name, cudnnBackendAttributeType_t type,
                     const T &value) {
    return set(name, type, 1, static_cast<const void *>(&value));
  }
  Descriptor &set(Attribute name, const std::vector<int64_t> &values) {
    return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Descriptor &set(Attribute name, const Descriptor &value);

  Descriptor finalize() const;

  /// Returns how many of `values` it filled.
  int64_t get(Attribute name, cudnnBackendAttributeType_t type, size_t capacity,
              void *values) const;
  int64_t getInteger(Attribute name) const;
  std::vector<Descriptor> getDescriptors(Attribute name,
                                         cudnnBackendDescriptorType_t type,
                                         size_t capacity) const;

  cudnnBackendDescriptor_t getRaw() const { return state->raw.get(); }

private:
  struct State {
    std::vector<std::shared_ptr<State>> referred;
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> raw;
  };
  std::shared_ptr<State> state = std::make_shared<State>();
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_TARGETS_CUDA_WORKER_CUDNN_H
