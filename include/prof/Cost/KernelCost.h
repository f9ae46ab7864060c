// What a provider answers: a time, where it comes from, and how far to trust
// it. An answer with no time has a reason instead; unknown is never zero.

#ifndef PROF_COST_KERNELCOST_H
#define PROF_COST_KERNELCOST_H

#include "prof/Support/Timing.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace mlir::prof {

/// The first five are in order of precedence.
enum class CostSource : uint8_t {
  Given,
  Traced,
  Measured,
  Interpolated,
  Modelled,
  Fused,
  Free,
  Unknown,
};

/// The source of a sum: that of its least certain part that has a time.
inline CostSource getLessCertain(CostSource a, CostSource b) {
  auto getRank = [](CostSource source) {
    if (source == CostSource::Free)
      return -2;
    if (source == CostSource::Fused)
      return -1;
    return static_cast<int>(source);
  };
  return getRank(b) > getRank(a) ? b : a;
}

/// One run of a kernel, a collective or a transfer.
struct KernelCost {
  bool isKnown() const { return source != CostSource::Unknown; }
  /// Widens its range to at least that factor on each side of the time.
  void assumeSpread(double factor) {
    lowUs = std::min(highUs > 0 ? lowUs : timing.medianUs,
                     timing.medianUs / factor);
    highUs = std::max(highUs, timing.medianUs * factor);
  }

  CostSource source = CostSource::Unknown;
  /// Its median is the time. An estimate has no samples.
  Timing timing;
  /// The likely range; zeros if it is not known.
  double lowUs = 0, highUs = 0;
  /// What the time rests on, unless that is the kernel itself as it runs.
  std::string basis;
  /// Why it is unknown.
  std::string reason;
  /// The type that stood in for the one that the kernel asks for, if any.
  std::string computeType;
  /// The least time that the device's ceilings allow; 0 if it is not known.
  double rooflineUs = 0;
};

} // namespace mlir::prof

#endif // PROF_COST_KERNELCOST_H
