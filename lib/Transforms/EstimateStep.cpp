#include "prof/Cost/RuntimeDescription.h"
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

  sim::PipelineShape getPipeline(OptionChecker &check) const {
    sim::PipelineShape shape{
        check.choose<sim::PipelineSchedule>(
            "schedule", schedule,
            llvm::to_vector_of<StringRef>(sim::kPipelineScheduleNames)),
        pipelineStages, microbatches, virtualStages};
    if (microbatches == -1)
      shape.microbatches = shape.stages;
    if (virtualStages == -1)
      shape.chunksPerStage =
          shape.schedule == sim::PipelineSchedule::Interleaved &&
                  shape.stages > 1
              ? 2
              : 1;
    return shape;
  }

  static std::map<int64_t, double>
  getFactors(const std::vector<std::string> &given, OptionChecker &check) {
    std::map<int64_t, double> factors;
    for (StringRef text : given) {
      auto [number, factor] = text.split(':');
      int64_t rank = 0;
      check.require(!number.getAsInteger(10, rank) &&
                        !factor.getAsDouble(factors[rank]),
                    "'" + text + "' is not RANK:FACTOR, such as 3:1.5");
    }
    return factors;
  }

  StepOptions getStepOptions(OptionChecker &check) const {
    StepOptions options{
        .allowMixed = allowMixed,
        .rewritesCollectives = rewriteCollectives,
        .pipeline = getPipeline(check),
        .cuts = {pipelineCuts.begin(), pipelineCuts.end()},
        .slowRanks = getFactors({slowRanks.begin(), slowRanks.end()}, check),
        .slowLinks = getFactors({slowLinks.begin(), slowLinks.end()}, check)};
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
    if (check.choose<int>("framework", framework, {"none", "megatron"}) &&
        !options.launchUs)
      options.launchUs = getMegatronLaunchUs();
    check.require(deviceMemory >= 0 && deviceMemory < 1e9,
                  "device-memory-gib is out of range");
    if (succeeded(check.result) && deviceMemory > 0)
      options.memoryBytes =
          std::max<int64_t>(std::llround(deviceMemory * (1 << 30)), 1);
    return options;
  }

  void warn(const StepEstimate &step, Location location) {
    if (step.isLowerBound())
      emitWarning(location)
          << "the step is a lower bound: " << step.explainLowerBound();
    if (int64_t needed = step.schedule.peakBytes;
        !step.fits().value_or(true) &&
        step.getNeededBytes() > step.hardware.memoryBytes)
      emitWarning(location)
          << "the step exceeds device memory: it needs " << formatBytes(needed)
          << " (" << needed << " bytes)"
          << (step.communicatorBytes > 0
                  ? " and about " + formatBytes(step.communicatorBytes) +
                        " for NCCL"
                  : "")
          << (step.libraryBytes > 0
                  ? " and " + formatBytes(step.libraryBytes) + " for cuBLAS"
                  : "")
          << ", and the device has " << formatBytes(step.hardware.memoryBytes);
    if (std::optional<int64_t> startup = step.getStartupBytes();
        startup && !step.fits().value_or(true))
      emitWarning(location)
          << "the job exceeds device memory before its step: it needs "
          << formatBytes(*startup) << ", and the device has "
          << formatBytes(step.hardware.memoryBytes);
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
