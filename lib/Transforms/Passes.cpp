// The passes that write costs. They only check options and call the libraries.

#include "prof/Transforms/Passes.h"

#include "Options.h"
#include "prof/Export/OpCosts.h"
#include "prof/Providers/CommCosts.h"
#include "prof/Providers/Measure.h"
#include "prof/Providers/TracedCosts.h"
#include "prof/Support/Files.h"

namespace mlir::prof {

#define GEN_PASS_DEF_CONVERTTOPROF
#define GEN_PASS_DEF_FITCOMMCOST
#define GEN_PASS_DEF_IMPORTTRACE
#define GEN_PASS_DEF_MEASUREOPCOST
#define GEN_PASS_DEF_STRIPOPCOST
#include "prof/Transforms/Passes.h.inc"

namespace {

struct MeasureOpCost : LoweringPass<impl::MeasureOpCostBase<MeasureOpCost>>,
                       Exporter {
  using LoweringPass::LoweringPass;

  std::string getOutputFile() const override { return jobFile; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registerMeasuringDialects(registry);
  }

  void runOnOperation() override {
    OptionChecker check(&getContext());
    check.require(runIters >= 1, "run-iters must be at least 1");
    check.require(timeBudget > 0 && timeout > 0 && memoryBudget >= 0,
                  "time-budget, memory-budget and timeout must be above 0");
    check.require(jobFile.empty() || execute != "in-graph",
                  "a job file holds isolated kernels, so execute=in-graph does "
                  "not apply");
    check.require(gpuArch.empty() || !jobFile.empty(),
                  "gpu-arch applies only to a job file");
    MeasureOptions options{
        getLoweringOptions(check),
        device,
        check.choose<ExecuteMode>("execute", execute,
                                  {"isolated", "in-graph", "never"}),
        runIters,
        db,
        refresh,
        worker,
        timeBudget,
        memoryBudget,
        timeout,
        seed,
        strict,
        verbose >= 2,
        check.choose<CacheMode>("cache", cache, {"program", "cold", "warm"}),
        ceilings,
        jobFile,
        gpuArch,
        estimate,
        libraries,
        kernels};
    if (runIters == 1)
      emitWarning(check.location, "run-iters=1 takes a single sample, so noise "
                                  "cannot be seen; use 8 or more");
    if (failed(check.result) ||
        failed(measureOpCosts(getOperation(), options, getCache())) ||
        (verbose >= 1 && failed(exportOpCosts(getOperation(), TableFormat::Text,
                                              /*top=*/0, llvm::errs()))))
      signalPassFailure();
  }
};

struct FitCommCost : LoweringPass<impl::FitCommCostBase<FitCommCost>> {
  using LoweringPass::LoweringPass;

  /// An earlier pass must not overwrite what this one will read.
  LogicalResult initialize(MLIRContext *) override {
    protectInput(cluster);
    llvm::for_each(sweeps, protectInput);
    return success();
  }

  comm::Cluster getCluster(Location location) const {
    if (!cluster.empty() && sweeps.empty())
      return comm::Cluster::read(cluster);
    comm::Warn warn = [&](const std::string &text) {
      emitWarning(location, text);
    };
    comm::LogOptions options;
    if (!collective.empty())
      options.collective = comm::parseCollective(collective);
    std::vector<comm::Sweep> all;
    for (const std::string &log : sweeps)
      llvm::append_range(all, comm::readSweeps(log, options, warn));
    comm::Cluster fitted =
        comm::Cluster::fit(sweeps.empty() ? sweepLocalHost(warn) : all, warn);
    if (!cluster.empty())
      fitted.setBase(cluster);
    return fitted;
  }

  void runOnOperation() override {
    OptionChecker check(&getContext());
    LoweringOptions options = getLoweringOptions(check);
    check.require(cluster.empty() || sweeps.empty() ||
                      comm::Fabric::find(cluster),
                  "give cluster= or sweeps=, not both, unless the cluster is a "
                  "built-in one");
    check.require(ranksPerHost >= 0, "ranks-per-host must be at least 1");
    check.require((linkLatency >= 0) == (linkBandwidth > 0) &&
                      linkBandwidth >= 0,
                  "link-latency-us and link-gbytes-per-s go together, and the "
                  "bandwidth must be above 0");
    if (failed(check.result))
      return signalPassFailure();
    comm::Cluster fitted;
    check.attempt([&] { fitted = getCluster(check.location); });
    if (linkBandwidth > 0)
      fitted.link = {linkLatency, 1e9 * linkBandwidth};
    if (failed(check.result) ||
        failed(
            addCommCosts(getOperation(), fitted,
                         {ranksPerHost, {deviceMap.begin(), deviceMap.end()}},
                         options, getCache())))
      signalPassFailure();
  }
};

struct ImportTrace : LoweringPass<impl::ImportTraceBase<ImportTrace>> {
  using LoweringPass::LoweringPass;

  LogicalResult initialize(MLIRContext *) override {
    llvm::for_each(files, protectInput);
    return success();
  }

  void runOnOperation() override {
    OptionChecker check(&getContext());
    LoweringOptions options = getLoweringOptions(check);
    check.require(!files.empty(), "give the traces with files=TRACE,TRACE");
    if (failed(check.result) ||
        failed(addTracedCosts(
            getOperation(),
            {{files.begin(), files.end()},
             {collectiveKernels, inputEvents, stepMarker, perDevice}},
            db, options)))
      signalPassFailure();
  }
};

struct ConvertToProf : LoweringPass<impl::ConvertToProfBase<ConvertToProf>> {
  using LoweringPass::LoweringPass;

  void runOnOperation() override {
    OptionChecker check(&getContext());
    LoweringOptions options = getLoweringOptions(check);
    if (failed(check.result))
      return signalPassFailure();
    options.optimizes = optimize;
    FailureOr<LoweredProgram> program = lowerToProf(getOperation(), options);
    if (failed(program))
      return signalPassFailure();
    replaceWithLowered(getOperation(), std::move(*program),
                       /*keepsOrigins=*/!optimize);
    stripCosts(getOperation());
  }
};

struct StripOpCost : impl::StripOpCostBase<StripOpCost> {
  void runOnOperation() override { stripCosts(getOperation()); }
};

} // namespace
} // namespace mlir::prof
