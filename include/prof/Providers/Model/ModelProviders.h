// The providers of last resort, for what was never timed. See
// docs/predicting.md.

#ifndef PROF_PROVIDERS_MODEL_MODELPROVIDERS_H
#define PROF_PROVIDERS_MODEL_MODELPROVIDERS_H

#include "prof/Cost/DeviceModel.h"
#include "prof/Providers/CostProvider.h"

#include <set>

namespace mlir::prof {

/// Estimates kernels, and ops that have given their work.
class DeviceModelProvider : public CostProvider {
public:
  /// Fitting a model takes time, so `getModel` is called only if one is needed.
  DeviceModelProvider(std::function<const DeviceModel &()> getModel,
                      bool estimatesKernels)
      : CostProvider(Precedence::Modelled), getModel(std::move(getModel)),
        estimatesKernels(estimatesKernels) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

  /// The stored records that its answers rest on.
  std::set<std::string> usedKernels, usedMatmulTypes;

private:
  std::function<const DeviceModel &()> getModel;
  bool estimatesKernels;
};

/// Transfers to and from the host are never run, but the device's curves are
/// known.
class TransferProvider : public CostProvider {
public:
  TransferProvider(const LoweredProgram &program, const TransferCurves &curves)
      : CostProvider(Precedence::Modelled), program(program), curves(curves) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  const LoweredProgram &program;
  const TransferCurves &curves;
};

} // namespace mlir::prof

#endif // PROF_PROVIDERS_MODEL_MODELPROVIDERS_H
