// An mlir-opt with one pass. It shards a training step over as many devices as
// pay for themselves, which is a policy of its own on top of prof's search.

#include "prof/AutoShard/AutoShard.h"
#include "prof/Frontend/Dialects.h"

#include "mlir/InitAllDialects.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace {

struct AutoParallel : PassWrapper<AutoParallel, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AutoParallel)

  AutoParallel() = default;
  AutoParallel(const AutoParallel &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "auto-parallel"; }
  StringRef getDescription() const override {
    return "Shard a step over as many devices as pay for themselves";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    prof::CostModel::registerDialects(registry);
    prof::registerFrontendDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    prof::ShardingSearchOptions options{
        .costs = {.device = device, .cluster = cluster}};
    OwningOpRef<ModuleOp> best;
    std::string report, problem = "devices must be at least 1";
    double bestUs = 0;
    for (options.devices = 1; options.devices <= devices;
         options.devices *= 2) {
      OwningOpRef<ModuleOp> copy = module.clone();
      llvm::Expected<prof::AutoShardResult> found =
          prof::autoShard(*copy, options);
      // What does not fit on these may fit on more.
      if (!found) {
        problem = toString(found.takeError());
        continue;
      }
      double stepUs = found->plans.front().stepUs;
      llvm::errs() << llvm::formatv("{0,3} devices: {1:f1} us\n",
                                    options.devices, stepUs);
      if (best && bestUs / stepUs < leastGain)
        break;
      best = std::move(copy);
      bestUs = stepUs;
      report = prof::showPlans(*found, /*asJson=*/false);
    }
    if (!best) {
      emitError(module.getLoc(), problem);
      return signalPassFailure();
    }
    llvm::errs() << report;
    module.getBodyRegion().takeBody(best->getBodyRegion());
    module->setAttrs(best.get()->getAttrDictionary());
  }

  Option<std::string> device{*this, "device",
                             llvm::cl::desc("A built-in or stored device"),
                             llvm::cl::init("h100")};
  Option<std::string> cluster{*this, "cluster",
                              llvm::cl::desc("A built-in cluster, or a file"),
                              llvm::cl::init("dgx-h100")};
  Option<int> devices{*this, "devices",
                      llvm::cl::desc("The most devices to use"),
                      llvm::cl::init(64)};
  Option<double> leastGain{
      *this, "least-gain",
      llvm::cl::desc("How many times faster twice the devices must be"),
      llvm::cl::init(1.6)};
};

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  prof::registerFrontendDialects(registry);
  PassRegistration<AutoParallel>();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "Shards a training step\n", registry));
}
