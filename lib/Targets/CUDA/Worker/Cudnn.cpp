#include "Cudnn.h"

#include "prof/Targets/CUDA/CudaBackend.h"

#include <array>

namespace mlir::prof::worker {

void checkCudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS)
    return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    throw std::bad_alloc();
  std::array<char, 256> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  std::string message = std::string("cuDNN failed: ") +
                        cudnnGetErrorString(status) + " " + detail.data();
  int category = CUDNN_STATUS_CATEGORY(status);
  if ((category == CUDNN_STATUS_NOT_SUPPORTED ||
       category == CUDNN_STATUS_BAD_PARAM) &&
      status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE)
    throw Refusal(message);
  throw Error(message);
}

cudnnHandle_t getCudnn() {
  static cudnnHandle_t handle = [] {
    cudnnHandle_t created = nullptr;
    checkCudnn(cudnnCreate(&created));
    checkCudnn(cudnnSetStream(created, getStream()));
    return created;
  }();
  return handle;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  checkCudnn(cudnnBackendCreateDescriptor(type, &created));
  state->raw.reset(created);
}

Descriptor &Descriptor::set(Attribute name, cudnnBackendAttributeType_t type,
                            size_t count, const void *values) {
  checkCudnn(cudnnBackendSetAttribute(getRaw(), name, type,
                                      static_cast<int64_t>(count), values));
  return *this;
}

Descriptor &Descriptor::set(Attribute name, const Descriptor &value) {
  state->referred.push_back(value.state);
  return setOne(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.getRaw());
}

Descriptor Descriptor::finalize() const {
  checkCudnn(cudnnBackendFinalize(getRaw()));
  return *this;
}

int64_t Descriptor::get(Attribute name, cudnnBackendAttributeType_t type,
                        size_t capacity, void *values) const {
  int64_t count = 0;
  checkCudnn(cudnnBackendGetAttribute(
      getRaw(), name, type, static_cast<int64_t>(capacity), &count, values));
  return count;
}

int64_t Descriptor::getInteger(Attribute name) const {
  int64_t value = 0;
  get(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

std::vector<Descriptor>
Descriptor::getDescriptors(Attribute name, cudnnBackendDescriptorType_t type,
                           size_t capacity) const {
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> raws(capacity);
  for (cudnnBackendDescriptor_t &raw : raws) {
    raw = found.emplace_back(type).getRaw();
    found.back().state->referred.push_back(state);
  }
  int64_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity,
                      static_cast<void *>(raws.data()));
  found.erase(found.begin() + std::min(count, std::ssize(found)), found.end());
  return found;
}

std::string describeForCudnn(int device) {
  selectDevice(device);
  Descriptor properties = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                              .setOne(CUDNN_ATTR_DEVICEPROP_DEVICE_ID,
                                      CUDNN_TYPE_INT32, int32_t{device})
                              .finalize();
  constexpr auto kJson = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
  std::string text(properties.get(kJson, CUDNN_TYPE_CHAR, 0, nullptr) + 1,
                   '\0');
  properties.get(kJson, CUDNN_TYPE_CHAR, text.size(), text.data());
  return text.substr(0, text.find('\0'));
}

} // namespace mlir::prof::worker
