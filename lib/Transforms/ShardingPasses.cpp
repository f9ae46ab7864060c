#include "prof/Transforms/Passes.h"

#include "Options.h"
#include "prof/AutoShard/AutoShard.h"
#include "prof/Sharding/ShardingRule.h"
#include "prof/Support/Files.h"

namespace mlir::prof {

#define GEN_PASS_DEF_ANNOTATESHARDINGRULES
#define GEN_PASS_DEF_AUTOSHARD
#include "prof/Transforms/Passes.h.inc"

namespace {

struct AutoShard : impl::AutoShardBase<AutoShard>, Exporter {
  using AutoShardBase::AutoShardBase;

  std::string getOutputFile() const override { return file; }

  void getDependentDialects(DialectRegistry &registry) const override {
    CostModel::registerDialects(registry);
  }

  LogicalResult initialize(MLIRContext *context) override {
    context->getOrLoadDialect("sdy");
    protectInput(cluster);
    return success();
  }

  void runOnOperation() override {
    OptionChecker check(&getContext());
    check.require(deviceMemory >= 0 && deviceMemory < 1e9,
                  "device-memory-gib is out of range");
    check.require(tripCount >= -1, "trip-count cannot be negative");
    bool asJson = format.empty()
                      ? StringRef(file).ends_with(".json")
                      : check.choose<bool>("format", format, {"text", "json"});
    check.attempt([&] { requireDistinctOutputs({file, problemFile}); });
    if (failed(check.result))
      return signalPassFailure();
    ShardingSearchOptions options{
        .costs = {.device = device,
                  .database = db,
                  .cluster = cluster,
                  .ranksPerHost = ranksPerHost,
                  .lowering = {.entry = entry, .tripCount = tripCount}},
        .devices = devices,
        .memoryBytes =
            static_cast<int64_t>(std::ceil(deviceMemory * (1 << 30))),
        .runnerUp = runnerUp,
        .keepsProblem = !problemFile.empty()};
    AutoShardResult result;
    llvm::Error error = mesh.empty() ? llvm::Error::success()
                                     : parseMesh(mesh).moveInto(options.mesh);
    if (!error)
      error = autoShard(getOperation(), options).moveInto(result);
    if (error) {
      emitError(check.location, toString(std::move(error)));
      return signalPassFailure();
    }
    for (const std::string &warning : result.warnings)
      emitWarning(check.location, warning);
    check.attempt([&] {
      if (!problemFile.empty())
        writeOutput(problemFile, showProblem(result));
      if (!file.empty())
        writeOutput(file, showPlans(result, asJson));
      else if (!quiet)
        llvm::errs() << showPlans(result, asJson);
    });
    if (failed(check.result))
      signalPassFailure();
  }
};

struct AnnotateShardingRules
    : impl::AnnotateShardingRulesBase<AnnotateShardingRules> {
  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      if (std::optional<ShardingRule> rule = ShardingRule::find(op);
          rule && !rule->factors.empty())
        op->setDiscardableAttr("prof.sharding_rule",
                               StringAttr::get(&getContext(), rule->format()));
    });
  }
};

} // namespace
} // namespace mlir::prof
