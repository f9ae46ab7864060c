// What a device would take for a kernel that it has not run. The nearer the
// evidence, the better: the same matmul from a table, then kernels like it, and
// last the device's ceilings.

#ifndef PROF_COST_DEVICEMODEL_H
#define PROF_COST_DEVICEMODEL_H

#include "prof/Cost/Ceilings.h"
#include "prof/Cost/KernelCost.h"
#include "prof/Cost/MatmulModel.h"

namespace mlir::prof {

/// Estimates kernels that a device has not run. See docs/predicting.md.
class DeviceModel {
public:
  struct Estimate {
    double timeUs;
    CostSource source;
    /// What it rests on, in a few words.
    std::string basis;
    /// The keys of the stored kernels that it used, or else the type whose
    /// stored matmuls it used.
    std::vector<std::string> usedKernels;
    std::string usedMatmulType;
  };

  DeviceModel(Ceilings ceilings, const std::vector<CostRecord> &records,
              bool isGpu);

  /// None if nothing like it is known.
  std::optional<Estimate> estimate(const KernelKey &key) const;
  std::optional<Estimate> estimateCopy(Transfer transfer, int64_t bytes) const;
  /// The type that stands in for the kernel's own; empty if none does.
  std::string getComputeType(const KernelKey &key) const {
    return isGpu && key.allowsTf32 ? "tf32" : "";
  }

  const Ceilings &getCeilings() const { return ceilings; }

private:
  void inferCeilings(const std::vector<CostRecord> &records);
  void fitMatmuls(const std::vector<CostRecord> &records);
  /// The types whose figures can stand for this one's, the best first.
  std::vector<std::string> getStandIns(const std::string &type) const;
  double getUsPerFlop(const std::string &type) const;
  /// Zero if a limit that it needs is not known.
  double getPlainUs(const KernelKey &key, const std::string &computeType) const;
  std::optional<Estimate> estimateMatmul(const MatmulShape &shape) const;

  Ceilings ceilings;
  bool isGpu;
  double usPerByte = 0, launchUs;
  std::map<std::string, double> usPerFlop;
  std::string ceilingBasis;
  std::map<std::string, MatmulModel> matmuls;
  std::map<MatmulShape, CostRecord> imported;
  /// All but matmuls, by their kind.
  std::map<KernelKind, std::vector<CostRecord>> kernels;
};

} // namespace mlir::prof

#endif // PROF_COST_DEVICEMODEL_H
