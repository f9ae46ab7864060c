// What a device would take for a kernel that it has not run. The nearer the
// evidence, the better: the same matmul from a table, then the user's own times
// of kernels like it, and last the device's description, or its ceilings.

#ifndef PROF_COST_DEVICEMODEL_H
#define PROF_COST_DEVICEMODEL_H

#include "prof/Cost/DeviceDescription.h"
#include "prof/Cost/KernelCost.h"
#include "prof/Cost/MatmulModel.h"

namespace mlir::prof {

/// Estimates kernels that a device has not run. See docs/predicting.md.
class DeviceModel {
public:
  struct Estimate : KernelEstimate {
    CostSource source;
    /// The keys of the stored kernels that it used, or else the type whose
    /// stored matmuls it used.
    std::vector<std::string> usedKernels;
    std::string usedMatmulType;
  };

  /// `description` may be null. `kernels` is one of its sets, or empty.
  DeviceModel(Ceilings ceilings, const std::vector<CostRecord> &records,
              const Environment &environment,
              DeviceDescription::Pointer description = nullptr,
              std::string kernels = "");

  /// None if nothing like it is known.
  std::optional<Estimate> estimate(const KernelKey &key) const;
  std::optional<Estimate> estimateCopy(Transfer transfer, int64_t bytes) const;

  /// Whether a table or a trace has a matmul of the kernel's type and sizes.
  bool hasImported(const KernelKey &key) const;

  /// The type that stands in for the kernel's own; empty if none does.
  std::string getComputeType(const KernelKey &key) const;
  const Ceilings &getCeilings() const { return ceilings; }

private:
  void fitMatmuls(const std::vector<CostRecord> &records, bool isDescribed);
  /// The types whose times can stand for this one's, the best first.
  std::vector<std::string> getStandIns(const std::string &type) const;
  /// With the type that it runs in.
  MatmulShape getShapeAsRun(const KernelKey &key) const;
  std::optional<Estimate> estimateFromMatmuls(const KernelKey &key) const;
  std::optional<Estimate> estimateFromNeighbours(const KernelKey &key) const;
  /// The logarithm of how many times longer the one takes than the other.
  double compare(const KernelKey &key, const KernelKey &other) const;

  Ceilings ceilings;
  /// Without a real one, it has the ceilings and no fitted models.
  DeviceDescription::Pointer description;
  std::string kernels;
  std::map<std::string, MatmulModel> matmuls;
  std::map<MatmulShape, CostRecord> imported;
  /// All but matmuls, by their kind.
  std::map<KernelKind, std::vector<CostRecord>> neighbours;
};

} // namespace mlir::prof

#endif // PROF_COST_DEVICEMODEL_H
