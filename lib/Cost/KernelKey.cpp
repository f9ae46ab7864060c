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

KernelKey KernelKey::ofMatmul(const MatmulShape &shape) {
  auto bytes = static_cast<int64_t>(shape.getBytes());
  return {.id = shape.getKey(),
          .kind = KernelKind::Matmul,
          .operandType = shape.getOperandType(),
          .matmul = shape,
          .flops = static_cast<int64_t>(shape.getFlops()),
          .bytes = bytes,
          .shape = {Traffic::ofLoneKernel(
              bytes, static_cast<int64_t>(shape.getWrittenBytes()))}};
}

} // namespace mlir::prof
