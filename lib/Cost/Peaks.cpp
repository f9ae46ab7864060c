#include "prof/Cost/Peaks.h"
#include "prof/Cost/DeviceDescription.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

Peaks Peaks::find(const std::string &device) {
  if (DeviceDescription::Pointer own = DeviceDescription::findSameChip(device))
    return {"the " + own->name + "'s", own->figures};
  constexpr int kMargin = 8;
  DeviceFigures figures = DeviceDescription::open("b200")->figures;
  figures.memoryGBPerS *= kMargin;
  figures.cacheBytes *= kMargin;
  for (auto &[type, rate] : figures.teraflops)
    rate *= kMargin;
  return {"any device's", figures};
}

std::string Peaks::explainImpossible(const KernelKey &key,
                                     double timeUs) const {
  auto getArithmeticUs = [&](const std::string &type) {
    // No type is faster than i8.
    double rate =
        figures.getFlopsPerUs(figures.teraflops.contains(type) ? type : "i8");
    return rate > 0 ? static_cast<double>(key.flops) / rate : 0;
  };
  auto explain = [&](double leastUs, const std::string &limit,
                     const std::string &hint) {
    return formatFixed(timeUs, 3) + " us is impossible: at " + name + " " +
           limit + ", this " +
           (key.matmul ? key.matmul->type + " matmul" : "kernel") +
           " takes at least " + formatFixed(leastUs, 1) + " us. " + hint;
  };
  const std::string usualHint = "Check the unit and the decimal mark, and that "
                                "the timer waited for the device";
  // Clocks boost a little beyond those that a datasheet assumes.
  double allowedUs = 1.05 * timeUs;
  if (double leastUs = getArithmeticUs(key.operandType); leastUs > allowedUs)
    return explain(leastUs, "arithmetic peak",
                   key.operandType == "f32" &&
                           getArithmeticUs("tf32") <= allowedUs
                       ? "If it ran in TF32, write its operands' type as tf32"
                       : usualHint);
  auto uncached = static_cast<double>(key.bytes - figures.cacheBytes);
  if (double leastUs = uncached / figures.getBytesPerUs(); leastUs > allowedUs)
    return explain(leastUs, "memory bandwidth", usualHint);
  return "";
}

} // namespace mlir::prof
