// Fits the models of a description to measured kernels. See docs/devices.md.

#ifndef PROF_COST_CALIBRATION_H
#define PROF_COST_CALIBRATION_H

#include "prof/Cost/DeviceDescription.h"
#include "prof/Support/Diagnostics.h"

namespace mlir::prof {

/// One measured time.
struct KernelSample {
  /// The kernels that it covers, which all have one model. Most times have one.
  std::vector<KernelKey> kernels;
  double timeUs;
  /// Samples of one group are left out of a fit together. It is a weight shape
  /// or the like, since a new model has new weights, and any batch size.
  std::string group;
  /// The library whose own kernels these are; empty for what a compiler runs.
  std::string kernelSet;
  /// Kernels of other kinds that the time includes.
  std::vector<KernelKey> others;
  /// Its table's or database's name.
  std::string source;
};

/// The rows of a table that are for `gpu`, or that name no GPU. Throws `Error`
/// for a table of no known form, and for a time that beats `device`.
std::vector<KernelSample> readKernelTable(const std::string &path,
                                          const std::string &gpu,
                                          const DeviceDescription &device,
                                          Diagnostics &diagnostics);

/// The records that say something of other kernels.
std::vector<KernelSample>
getKernelSamples(const std::vector<CostRecord> &records,
                 const std::string &source);

/// Modules of StableHLO that have each kind of kernel, in the sizes that tell
/// the models' constants apart.
struct ProbeModules {
  /// To be timed with cold buffers, and with hot ones.
  std::string cold, hot;
};
/// Each round has other sizes, and the same in every run.
ProbeModules makeProbeModules(bool isGpu, unsigned round);

/// A model's errors on samples that its fit did not see.
struct CalibrationReport {
  ModelName name;
  int64_t rows, groups;
  /// Of the physical model alone, and with its trees.
  double physicalError, error;
  double lowRatio, highRatio;
};

/// Adds or replaces each model that there are enough samples for. A fit starts
/// from `base`'s own model of that name, if it has one. Throws `Error` if there
/// are too few for any.
std::vector<CalibrationReport>
calibrate(DeviceDescription &description, const DeviceDescription &base,
          const std::vector<KernelSample> &samples, Diagnostics &diagnostics);

} // namespace mlir::prof

#endif // PROF_COST_CALIBRATION_H
