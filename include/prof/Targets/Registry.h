// The kinds of device that prof can run kernels on. Those in lib/Targets are
// here from the start, and a host may add others before it runs any pass.

#ifndef PROF_TARGETS_REGISTRY_H
#define PROF_TARGETS_REGISTRY_H

#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof {

void registerTarget(std::unique_ptr<TargetBackend> backend);

/// In the order of their registration.
ArrayRef<std::unique_ptr<TargetBackend>> getTargets();

/// Their kinds, for a message.
std::string listTargets();

/// Null if there is none.
const TargetBackend *findTarget(StringRef kind);

/// These two throw `Error` for a kind that is not registered.
Target getTarget(const worker::DeviceInfo &device);
Target getPortableTarget(StringRef kind, StringRef architecture);

} // namespace mlir::prof

#endif // PROF_TARGETS_REGISTRY_H
