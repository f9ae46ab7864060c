#include "prof/Transforms/Passes.h"

#include "Options.h"
#include "prof/Export/StepReport.h"
#include "prof/Providers/TracedCosts.h"
#include "prof/Support/Files.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

#define GEN_PASS_DEF_ESTIMATESTEP
#include "prof/Transforms/Passes.h.inc"

namespace {

struct EstimateStep : LoweringPass<impl::EstimateStepBase<EstimateStep>>,
                      Exporter {
  using LoweringPass::LoweringPass;

  std::string getOutputFile() const override { return file; }

  StepOptions getStepOptions(OptionChecker &check) const {
    StepOptions options{.allowMixed = allowMixed};
    if (int policy = check.choose<int>(
            "overlap", overlap,
            {"auto", "none", "program-order", "latency-hiding"}))
      options.overlap = static_cast<sim::Overlap>(policy - 1);
    for (auto [given, field] :
         {std::pair(&launchUs, &options.launchUs), {&gapUs, &options.gapUs}}) {
      check.require(std::isfinite(*given) && (*given >= 0 || *given == -1),
                    "launch-us and gap-us cannot be negative");
      if (*given >= 0)
        *field = *given;
    }
    check.require(deviceMemory >= 0 && deviceMemory < 1e9,
                  "device-memory-gib is out of range");
    return options;
  }

  void warn(const StepEstimate &step, Location location) {
    if (step.isLowerBound())
      emitWarning(location) << "the step is a lower bound: " << step.unknownOps
                            << " ops have no cost, and " << step.uncountedLoops
                            << " loops no trip count";
    if (int64_t needed = step.schedule.peakBytes,
        held = step.hardware.memoryBytes;
        held > 0 && needed > held)
      emitWarning(location)
          << "the step exceeds device memory: it needs " << formatBytes(needed)
          << " (" << needed << " bytes), and the device has "
          << formatBytes(held);
    if (step.unsizedTensors > 0)
      emitWarning(location)
          << "the peak memory is a lower bound: the types of "
          << step.unsizedTensors << " tensors do not give their sizes";
    if (isUnpartitioned(getOperation()))
      emitWarning(location, "the module is unpartitioned, so this is a step of "
                            "one device at global shapes");
  }

  std::string report(const Prediction &prediction, OptionChecker &check) {
    std::optional<ImportedTraces> recorded;
    try {
      recorded = traces.empty()
                     ? ImportedTraces::find(getOperation())
                     : ImportedTraces{{traces.begin(), traces.end()}};
    } catch (const Error &error) {
      emitWarning(check.location)
          << "the step is compared with no recording: " << error.what();
    }
    std::vector<trace::Run> runs;
    if (trace::PhaseRules rules; recorded)
      runs = trace::readRuns(recorded->files, recorded->options, &rules,
                             [&](const std::string &text) {
                               if (!traces.empty())
                                 emitWarning(check.location, text);
                             });
    if (runs.size() > 1)
      emitWarning(check.location)
          << "of " << runs.size()
          << " recorded runs, the step is compared with " << runs[0].name;
    bool asJson = format.empty()
                      ? StringRef(file).ends_with(".json")
                      : check.choose<bool>("format", format, {"text", "json"});
    return showStep(prediction, runs.empty() ? nullptr : runs.data(), asJson);
  }

  void runOnOperation() override {
    OptionChecker check(&getContext());
    LoweringOptions lowering = getLoweringOptions(check);
    StepOptions options = getStepOptions(check);
    if (failed(check.result))
      return signalPassFailure();
    FailureOr<Prediction> prediction =
        Prediction::make(getOperation(), options, lowering, getCache());
    if (failed(prediction))
      return signalPassFailure();
    if (deviceMemory > 0)
      prediction->step.hardware.memoryBytes =
          std::llround(deviceMemory * (1 << 30));
    warn(prediction->step, check.location);
    check.attempt([&] {
      if (quiet && file.empty())
        return;
      std::string text = report(*prediction, check);
      if (!file.empty() && succeeded(check.result))
        writeOutput(file, text);
      else if (!quiet)
        llvm::errs() << text;
    });
    if (failed(check.result))
      return signalPassFailure();
    if (prediction->costs->isOutOfDate || lowering.tripCount >= 0)
      prediction->costs->commit();
    prediction->step.write();
  }
};

} // namespace
} // namespace mlir::prof
