// Shows when an imported time is impossible.

#ifndef PROF_COST_PEAKS_H
#define PROF_COST_PEAKS_H

#include "prof/Cost/DeviceFigures.h"

namespace mlir::prof {

/// Rates that no kernel on a device can beat.
struct Peaks {
  /// The datasheet's for any variant of a built-in GPU. For another device, a
  /// few times those of the fastest.
  static Peaks find(const std::string &device);

  /// Why no such kernel takes that time; empty if one can.
  std::string explainImpossible(const KernelKey &key, double timeUs) const;

  /// Such as "the h100's".
  std::string name;
  DeviceFigures figures;
};

} // namespace mlir::prof

#endif // PROF_COST_PEAKS_H
