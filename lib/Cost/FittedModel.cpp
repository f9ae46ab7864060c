#include "prof/Cost/FittedModel.h"
#include "Models/Models.h"

namespace mlir::prof {

Workload::Workload(const KernelKey &key, const DeviceFigures &device)
    : key(key), device(device), type(device.getComputeType(key)),
      bytesPerUs(device.getBytesPerUs()),
      multiprocessors(device.multiprocessors),
      scalarOpsPerUs(device.getFlopsPerUs("f32") / 2) {
  if (type.empty())
    type = key.operandType;
  elementBytes = std::max(MatmulShape::getTypeBytes(type), 1);
  flopsPerUs = device.getFlopsPerUs(type);
  // Without that rate, only the traffic counts.
  if (scalarOpsPerUs == 0)
    scalarOpsPerUs = INFINITY;
}

double Workload::getMemoryUs(double warmSpeedup, double hotSpeedup) const {
  auto hot = static_cast<double>(key.shape.traffic.hotBytes),
       warm = static_cast<double>(key.shape.traffic.warmBytes);
  double cold = std::max(static_cast<double>(key.bytes) - hot - warm, 0.0);
  return (cold + warm / warmSpeedup + hot / hotSpeedup) / bytesPerUs;
}

const PhysicalModel *PhysicalModel::find(const KernelKey &key) {
  if (key.matmul)
    return find("matmul");
  if (key.shape.conv)
    return find("conv");
  if (key.shape.groups)
    return find("grouped_matmul");
  if (key.shape.attention)
    return find(key.shape.attention->isDecoding() ? "decoding" : "attention");
  const KernelKindInfo &info = getInfo(key.kind);
  if (info.model == KernelModel::None)
    return nullptr;
  const PhysicalModel *own = info.isLibraryCall ? nullptr : find(info.name);
  return own ? own : find("roofline");
}

const PhysicalModel *PhysicalModel::find(std::string_view name) {
  static const std::vector<PhysicalModel> all = [] {
    using namespace models;
    std::vector<PhysicalModel> list = makeStreamingModels();
    list.insert(list.end(),
                {makeMatmulModel(), makeConvModel(), makeGroupedMatmulModel(),
                 makeAttentionModel("attention"),
                 makeAttentionModel("decoding")});
    return list;
  }();
  auto found = std::ranges::find(all, name, &PhysicalModel::name);
  return found == all.end() ? nullptr : &*found;
}

std::vector<double> PhysicalModel::getAssumedConstants(bool isGpu) const {
  std::vector<double> values;
  values.reserve(constants.size());
  for (const Constant &constant : constants)
    values.push_back(isGpu ? constant.onGpu : constant.onCpu);
  return values;
}

ModelName ModelName::of(const PhysicalModel &physical, const Workload &work,
                        std::string_view kernels) {
  ModelName name{std::string(kernels), std::string(physical.name)};
  // The 16-bit types share their cores and kernels, and so do the 8-bit floats.
  if (physical.dependsOnType)
    name.type = work.type == "f16"            ? "bf16"
                : work.type.starts_with("f8") ? "f8"
                                              : work.type;
  return name;
}

ModelName ModelName::parse(std::string_view text) {
  ModelName name;
  if (size_t slash = text.find('/'); slash != std::string_view::npos) {
    name.kernels = text.substr(0, slash);
    text.remove_prefix(slash + 1);
  }
  size_t colon = text.find(':');
  name.physical = text.substr(0, colon);
  if (colon != std::string_view::npos)
    name.type = text.substr(colon + 1);
  return name;
}

std::string ModelName::format() const {
  return (kernels.empty() ? "" : kernels + "/") + physical +
         (type.empty() ? "" : ":" + type);
}

double FittedModel::getCorrection(const Features &features) const {
  int64_t sum = 0;
  for (const ObliviousTree &tree : trees)
    sum += tree.evaluate(features);
  return std::exp(static_cast<double>(sum) * ObliviousTree::kUnit);
}

bool FittedModel::extrapolates(const Features &features) const {
  // Most features are logarithms, so this is about twice the size.
  constexpr float kReach = 0.99F;
  for (size_t i = 0; i < physical->features.size(); ++i)
    if (features[i] < least[i] - kReach || features[i] > greatest[i] + kReach)
      return true;
  return false;
}

} // namespace mlir::prof
