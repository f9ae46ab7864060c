#include "DeviceAttribute.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

DictionaryAttr describeCeilings(MLIRContext *context,
                                const Ceilings &ceilings) {
  Builder b(context);
  auto getPerSecond = [&](const Ceilings::Rate &rate) {
    return b.getF64FloatAttr(
        roundToDigits(static_cast<double>(rate.amount) / rate.timeUs * 1e6, 4));
  };
  NamedAttrList fields, matmuls;
  if (ceilings.copy.timeUs > 0)
    fields.set("copy_bytes_per_s", getPerSecond(ceilings.copy));
  if (ceilings.memoryBytes > 0)
    fields.set("memory_bytes", b.getI64IntegerAttr(ceilings.memoryBytes));
  if (ceilings.sustainedShares) {
    NamedAttrList shares;
    for (const auto &[type, share] : *ceilings.sustainedShares)
      shares.set(type, b.getF64FloatAttr(share));
    fields.set("sustained_share", shares.getDictionary(b.getContext()));
  }
  if (ceilings.launchUs)
    fields.set("launch_latency_us", b.getF64FloatAttr(*ceilings.launchUs));
  if (ceilings.gapUs)
    fields.set("gap_us", b.getF64FloatAttr(roundToDigits(*ceilings.gapUs, 4)));
  for (const auto &[type, rate] : ceilings.matmuls)
    matmuls.set(type, getPerSecond(rate));
  fields.set("gemm_flops_per_s", matmuls.getDictionary(context));
  for (auto [name, curve] : llvm::zip(std::array{"to_device_us", "to_host_us"},
                                      ceilings.transfers)) {
    SmallVector<Attribute> points;
    for (auto [bytes, timeUs] : curve)
      points.push_back(b.getArrayAttr(
          {b.getI64IntegerAttr(bytes), b.getF64FloatAttr(timeUs)}));
    if (!points.empty())
      fields.set(name, b.getArrayAttr(points));
  }
  return fields.getDictionary(context);
}

void describeDevice(ModuleOp module, const Environment &environment,
                    const NamedAttrList &details) {
  Builder b(module);
  auto text = [&](StringRef name, StringRef value) {
    return b.getNamedAttr(name, b.getStringAttr(value));
  };
  if (environment.device.empty())
    return;
  NamedAttrList libraries;
  for (const auto &[name, version] : environment.libraries)
    if (!name.empty())
      libraries.push_back(text(name, version));
  SmallVector<NamedAttribute> device{
      text("name", environment.device), text("kind", environment.kind),
      text("model", environment.model),
      b.getNamedAttr("threads", b.getI64IntegerAttr(environment.threads)),
      b.getNamedAttr("libraries", libraries.getDictionary(b.getContext()))};
  llvm::append_range(device, details);
  module->setAttr(kDeviceAttr, b.getDictionaryAttr(device));
}

} // namespace mlir::prof
