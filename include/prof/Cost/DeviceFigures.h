// What a datasheet, or a few probes, say of a device.

#ifndef PROF_COST_DEVICEFIGURES_H
#define PROF_COST_DEVICEFIGURES_H

#include "prof/Cost/Ceilings.h"

namespace mlir::prof {

struct DeviceFigures {
  /// From a device's measured ceilings.
  static DeviceFigures of(const Ceilings &ceilings, bool isGpu,
                          int multiprocessors);

  /// The type that the kernel's matmuls run in here. It is empty if that is the
  /// type of its operands.
  std::string getComputeType(const KernelKey &key) const;
  /// The peak for a type that it computes in; 0 if it is not known.
  double getFlopsPerUs(const std::string &type) const;
  double getBytesPerUs() const;
  /// What the datasheet's peaks allow; 0 without one.
  double getLeastUs(const KernelKey &key) const;

  bool isGpu = true;
  /// Whether the rates are the maker's peaks, rather than what a copy and a
  /// large matmul reached.
  bool isDatasheet = true;
  /// Such as 90; 0 for a CPU.
  int computeCapability = 0;
  /// For a CPU, its threads.
  int multiprocessors = 1;
  /// What programs can allocate, and the last level of cache; 0 if not known.
  int64_t memoryBytes = 0, cacheBytes = 0;
  double memoryGBPerS = 0, hostGBPerS = 0;
  /// Dense matmuls, by their operands' type.
  std::map<std::string, double, std::less<>> teraflops;
  /// Its matmuls' share of their peak, over a relative's. A low power limit
  /// lowers it. Above 1, it is for f32 alone.
  double powerShare = 1;
  /// By type: the share of its clock that is left after a minute at that peak
  /// rate.
  std::map<std::string, double> sustainedShares;
  /// The time of an empty kernel.
  double launchUs = 1.2;
};

} // namespace mlir::prof

#endif // PROF_COST_DEVICEFIGURES_H
