// The profiler slows what it times: on a CPU it adds about a microsecond to
// each kernel, which is several times all that a loop of small ones takes. So
// the step without the profiler says how long things take, and the profile only
// divides that time.

#include "Xla.h"

namespace mlir::prof {

/// Two runs of one step differ by about this much.
static constexpr double kTolerance = 0.03;
static constexpr double kMaxOverheadUs = 3;

static double subtract(const ProfiledKernel &kernel, double overheadUs) {
  // No kernel is all overhead.
  return std::max(kernel.timeUs - overheadUs * kernel.launches,
                  kernel.timeUs / 10);
}

double fitToStep(MutableArrayRef<ProfiledKernel> kernels, double wallUs) {
  auto sumLess = [&](double overheadUs) {
    double sumUs = 0;
    for (const ProfiledKernel &kernel : kernels)
      sumUs += subtract(kernel, overheadUs);
    return sumUs;
  };
  double profiledUs = sumLess(0);
  if (profiledUs < wallUs * (1 - kTolerance))
    return wallUs - profiledUs;
  if (profiledUs <= wallUs * (1 + kTolerance))
    return 0;
  // If the overhead cannot explain most of the excess, the machine was slower,
  // and all kernels alike.
  double low = 0,
         overheadUs = sumLess(kMaxOverheadUs) < (profiledUs + wallUs) / 2
                          ? kMaxOverheadUs
                          : 0;
  while (overheadUs - low > 1e-6) {
    double middle = (low + overheadUs) / 2;
    (sumLess(middle) > wallUs ? low : overheadUs) = middle;
  }
  double scale = wallUs / sumLess(overheadUs);
  for (ProfiledKernel &kernel : kernels)
    kernel.timeUs = subtract(kernel, overheadUs) * scale;
  return 0;
}

} // namespace mlir::prof
