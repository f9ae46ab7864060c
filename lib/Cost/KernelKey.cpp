#include "prof/Cost/KernelKey.h"

#include <algorithm>
#include <array>

namespace mlir::prof {

static constexpr std::array kKinds{
#define PROF_KERNEL_KIND(enumerator, name, model, isLibraryCall)               \
  KernelKindInfo{name, KernelModel::model, isLibraryCall},
#include "prof/Cost/KernelKinds.def"
};

const KernelKindInfo &getInfo(KernelKind kind) {
  return kKinds[static_cast<size_t>(kind)];
}

KernelKind findKernelKind(std::string_view name) {
  const auto *found = std::ranges::find(kKinds, name, &KernelKindInfo::name);
  if (found == kKinds.end())
    return KernelKind::Unknown;
  return static_cast<KernelKind>(found - kKinds.begin());
}

} // namespace mlir::prof
