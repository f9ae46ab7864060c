#include "prof/Targets/Registry.h"

#include "Builtin.h"
#include "prof/Support/Error.h"

namespace mlir::prof {

static std::vector<std::unique_ptr<TargetBackend>> &getRegistered() {
  static auto backends = [] {
    std::vector<std::unique_ptr<TargetBackend>> builtin;
    builtin.push_back(createCpuTarget());
    builtin.push_back(createCudaTarget());
    builtin.push_back(createOpenCLTarget());
    return builtin;
  }();
  return backends;
}

void registerTarget(std::unique_ptr<TargetBackend> backend) {
  getRegistered().push_back(std::move(backend));
}

ArrayRef<std::unique_ptr<TargetBackend>> getTargets() {
  return getRegistered();
}

std::string listTargets() {
  return llvm::join(
      llvm::map_range(getTargets(),
                      [](const auto &backend) { return backend->kind; }),
      ", ");
}

const TargetBackend *findTarget(StringRef kind) {
  for (const auto &backend : getTargets())
    if (backend->kind == kind)
      return backend.get();
  return nullptr;
}

static const TargetBackend &requireTarget(StringRef kind) {
  if (const TargetBackend *backend = findTarget(kind))
    return *backend;
  throw Error("prof cannot generate kernels for a device of the kind '" +
              kind.str() + "'");
}

Target getTarget(const worker::DeviceInfo &device) {
  const TargetBackend &backend = requireTarget(device.kind);
  Target target = backend.getPortableTarget(device.architecture);
  target.nativeBf16 = device.nativeBf16;
  target.computeCapability = device.computeCapability;
  return target;
}

Target getPortableTarget(StringRef kind, StringRef architecture) {
  return requireTarget(kind).getPortableTarget(architecture);
}

} // namespace mlir::prof
