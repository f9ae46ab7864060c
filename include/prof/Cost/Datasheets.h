// The built-in GPUs. Their makers' figures stand in for a device that is not at
// hand, and show when an imported time is impossible.

#ifndef PROF_COST_DATASHEETS_H
#define PROF_COST_DATASHEETS_H

#include "prof/Cost/Ceilings.h"

namespace mlir::prof {

/// A GPU that is known from its maker's figures.
struct Datasheet {
  /// Takes "a100", "h100", "h200" or "b200". With `orAlike`, also a name such
  /// as "cuda-h100-80gb-hbm3", unless it is of a slower variant.
  static std::optional<Datasheet> find(const std::string &device, bool orAlike);
  static constexpr const char *kNames = "a100, h100, h200 and b200";

  Environment environment;
  Ceilings ceilings;
};

/// Rates that no kernel on a device can beat.
struct Peaks {
  /// The datasheet's for any variant of a built-in GPU. For another device, a
  /// few times those of the fastest.
  static Peaks find(const std::string &device);

  double getArithmeticUs(const std::string &type, double flops) const;
  /// For the bytes that cannot have been in the cache.
  double getMemoryUs(double bytes) const;

  /// Such as "the h100's".
  std::string name;
  std::map<std::string, double> flopsPerUs;
  double bytesPerUs, cacheBytes;
};

} // namespace mlir::prof

#endif // PROF_COST_DATASHEETS_H
