#include "prof/Cost/KernelKey.h"

#include "ShapeJson.h"
#include "prof/Support/Json.h"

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

std::string KernelKey::format() const {
  nlohmann::json fields{{"kind", getInfo(kind).name},
                        {"type", operandType},
                        {"flops", flops},
                        {"bytes", bytes},
                        {"shape", writeShape(shape)}};
  if (allowsTf32)
    fields["tf32"] = true;
  if (matmul)
    fields["matmul"] = matmul->getKey();
  return fields.dump();
}

KernelKey KernelKey::parse(std::string_view text) try {
  nlohmann::json fields = nlohmann::json::parse(text);
  KernelKey key{.kind = findKernelKind(fields.value("kind", "")),
                .operandType = fields.value("type", ""),
                .allowsTf32 = fields.value("tf32", false),
                .matmul = MatmulShape::fromKey(fields.value("matmul", "")),
                .flops = getInteger<int64_t>(fields.at("flops")),
                .bytes = getInteger<int64_t>(fields.at("bytes")),
                .shape = readShape(fields.at("shape"))};
  if (key.flops < 0 || key.bytes < 0)
    throw Error("its work is negative");
  return key;
} catch (const nlohmann::json::exception &error) {
  throw Error(error.what());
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
