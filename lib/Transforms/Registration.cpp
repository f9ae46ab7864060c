#include "prof/Transforms/Registration.h"

#include "prof/Providers/Measure.h"
#include "prof/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

#include <mutex>

namespace mlir::prof {

void registerDialects(DialectRegistry &registry) {
  registerMeasuringDialects(registry);
}

void buildPredictPipeline(OpPassManager &passes,
                          const PredictOptions &options) {
  passes.addPass(createMeasureOpCost({.device = options.device,
                                      .execute = options.execute,
                                      .db = options.database}));
  if (!options.cluster.empty())
    passes.addPass(createFitCommCost({.cluster = options.cluster}));
  passes.addPass(
      createEstimateStep({.overlap = options.overlap, .quiet = true}));
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerProfPasses();
    PassPipelineRegistration<PredictOptions>(
        "prof-predict",
        "Cost the ops and the collectives, and estimate the step",
        buildPredictPipeline);
  });
}

} // namespace mlir::prof
