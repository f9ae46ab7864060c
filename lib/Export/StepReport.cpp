#include "prof/Export/StepReport.h"

#include "StepViews.h"
#include "prof/Providers/StepCosts.h"
#include "prof/Support/Json.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Text.h"
#include "prof/Trace/Views.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {

using Json = nlohmann::ordered_json;

FailureOr<Prediction> Prediction::make(ModuleOp module,
                                       const StepOptions &options,
                                       const LoweringOptions &lowering,
                                       LoweringCache *cache) {
  std::unique_ptr<CostUpdate> costs =
      CostUpdate::begin(module, lowering, cache);
  if (!costs)
    return failure();
  costs->recount();
  StepHardware hardware = StepHardware::read(module);
  FailureOr<StepEstimate> step =
      simulateStep(*costs, costs->table, hardware, options);
  if (failed(step))
    return failure();
  if (step->unknownOps > 0 && !module->hasAttr(kDeviceAttr) &&
      llvm::none_of(costs->table.costs,
                    [](const OpCost &cost) { return cost.timeUs; }))
    return emitError(UnknownLoc::get(module.getContext()),
                     "the module has no costs; run --measure-op-cost or "
                     "--import-trace first");
  return Prediction{std::move(costs), std::move(*step)};
}

std::string formatBytes(int64_t bytes) {
  constexpr std::array kUnits{" KiB", " MiB", " GiB", " TiB"};
  auto size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit)
    size /= 1024;
  return bytes < 1024 ? std::to_string(bytes) + " B"
                      : formatFixed(size, 2) + kUnits[unit];
}

/// A traced time would only be compared with itself, so the one before it
/// counts.
static std::string compare(const Prediction &prediction,
                           const trace::Run &recording, trace::Format format) {
  CostTable table = prediction.costs->table;
  for (OpCost &cost : table.costs)
    if (cost.untracedUs)
      cost.timeUs = cost.untracedUs;
  StepOptions options = prediction.step.options;
  options.allowMixed = true;
  trace::PhaseRules rules;
  FailureOr<StepEstimate> step =
      simulateStep(*prediction.costs, table, prediction.step.hardware, options);
  if (failed(step))
    return "";
  trace::Run predicted = makeRun(*step, &rules);
  // A trace counts a CPU's kernels as the host's work.
  for (trace::Digest &rank : predicted.ranks)
    if (auto &columns = rank.steps[0].columns;
        recording.ranks[0].origin.hardware == "CPU")
      std::swap(columns[static_cast<size_t>(trace::Column::DeviceCompute)],
                columns[static_cast<size_t>(trace::Column::HostCompute)]);
  return trace::showMisprediction(predicted, recording, format, /*top=*/10);
}

std::string showStep(const Prediction &prediction, const trace::Run *recording,
                     bool asJson) {
  if (asJson) {
    Json report = StepView(prediction).toJson();
    if (recording)
      report["against_recording"] =
          Json::parse(compare(prediction, *recording, trace::Format::Json));
    return formatJsonDocument(report);
  }
  PlainStream out;
  StepView(prediction).print(out);
  if (recording)
    out << "\nFrom the prediction to the recording\n"
        << compare(prediction, *recording, trace::Format::Text);
  return out.str();
}

} // namespace mlir::prof
