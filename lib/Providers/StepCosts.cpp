#include "prof/Providers/StepCosts.h"

#include "prof/Analysis/EmitDiagnostics.h"
#include "prof/Providers/CommCosts.h"
#include "prof/Providers/Model/ModelProviders.h"
#include "prof/Providers/ModuleProviders.h"
#include "prof/Support/Error.h"

namespace mlir::prof {

FailureOr<StepEstimate> simulateStep(CostUpdate &update, const CostTable &ops,
                                     const StepHardware &hardware,
                                     const StepOptions &options) {
  const LoweredProgram &program = update.program;
  KernelTable &kernels = update.getEmptyKernels();
  StoredKernelProvider stored(update.module);
  std::vector<CallSiteId> opTimes = stored.findOpTimes(kernels, ops);
  OpTimeProvider given(CostProvider::Precedence::Given, program, ops, opTimes);
  OpTimeProvider traced(CostProvider::Precedence::Traced, program, ops,
                        opTimes);
  TransferProvider transfers(program, hardware.transfers);
  Diagnostics diagnostics = emitDiagnosticsTo(update.module.getContext());
  provideCosts(kernels, {&given, &traced, &stored, &transfers}, diagnostics);
  std::optional<ClusterProvider> network;
  try {
    DevicePlacement placement;
    if (std::optional<comm::Cluster> cluster =
            readCluster(update.module, placement))
      network.emplace(std::move(*cluster), std::move(placement));
  } catch (const Error &error) {
    return emitError(UnknownLoc::get(update.module.getContext()), error.what());
  }
  return StepEstimate::make(program, kernels, ops, hardware,
                            network ? &*network : nullptr, options);
}

} // namespace mlir::prof
