#include "prof/Export/StepReport.h"

#include "prof/Providers/StepCosts.h"
#include "prof/Support/Json.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"
#include "prof/Trace/Views.h"

#include "llvm/ADT/StringExtras.h"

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

static trace::Run toRun(const StepEstimate &step,
                        const trace::PhaseRules *rules) {
  trace::Digest digest = trace::makeDigest(step.makeTimeline(), rules);
  return {digest.origin.file, {digest}};
}

trace::Run Prediction::makeRun(const trace::PhaseRules *rules) const {
  return toRun(step, rules);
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
  trace::Run predicted = toRun(*step, &rules);
  // A trace counts a CPU's kernels as the host's work.
  if (auto &columns = predicted.ranks[0].steps[0].columns;
      recording.ranks[0].origin.hardware == "CPU")
    std::swap(columns[static_cast<size_t>(trace::Column::DeviceCompute)],
              columns[static_cast<size_t>(trace::Column::HostCompute)]);
  return trace::showMisprediction(predicted, recording, format, /*top=*/10);
}

static Json toJson(const StepEstimate &step) {
  const sim::Schedule &schedule = step.schedule;
  Json report{
      {"step_time_us", schedule.timeUs},
      {"lower_bound", step.isLowerBound()},
      {"unknown_ops", step.unknownOps},
      {"uncounted_loops", step.uncountedLoops},
      {"overlap",
       getName(step.options.overlap.value_or(sim::Overlap::None)).str()},
      {"serial_us", schedule.serialUs},
      {"compute_us", schedule.busyUs[0]},
      {"communication_us", schedule.busyUs[1]},
      {"copy_us", schedule.busyUs[2]},
      {"exposed_communication_us", schedule.exposedCommunicationUs},
      {"peak_memory_bytes", schedule.peakBytes},
      {"unsized_tensors", step.unsizedTensors},
      {"device_memory_bytes", step.hardware.memoryBytes > 0
                                  ? Json(step.hardware.memoryBytes)
                                  : Json()},
      {"us_by_source", Json::object()},
      {"critical_path_us", schedule.criticalPathUs},
      {"critical_path", Json::array()}};
  for (auto [source, timeUs] : step.timesUs)
    report["us_by_source"][getName(source).str()] = timeUs;
  for (auto [id, timeUs] : step.getCriticalPath())
    report["critical_path"].push_back(
        {{"op", (*step.sites)[id].op->getName().getStringRef().str()},
         {"scope", getScope(*step.sites, id)},
         {"loc", getSourcePosition((*step.sites)[id].op->getLoc())},
         {"time_us", timeUs}});
  return report;
}

static void printStep(std::ostream &out, const StepEstimate &step) {
  const sim::Schedule &schedule = step.schedule;
  auto ms = [](double timeUs) { return formatFixed(timeUs / 1e3, 3) + " ms"; };
  out << "Step: " << (step.isLowerBound() ? "at least " : "")
      << ms(schedule.timeUs) << (step.hardware.deviceName.empty() ? "" : " on ")
      << makePrintable(step.hardware.deviceName) << ", with overlap="
      << getName(step.options.overlap.value_or(sim::Overlap::None)).str()
      << "\nCompute: " << ms(schedule.busyUs[0]);
  if (schedule.busyUs[1] > 0)
    out << "\nCommunication: " << ms(schedule.busyUs[1]) << ", of which "
        << ms(schedule.exposedCommunicationUs) << " is exposed";
  if (schedule.busyUs[2] > 0)
    out << "\nCopies: " << ms(schedule.busyUs[2]);
  out << "\nPeak memory: " << (step.unsizedTensors > 0 ? "at least " : "")
      << formatBytes(schedule.peakBytes)
      << (step.hardware.memoryBytes > 0
              ? " of " + formatBytes(step.hardware.memoryBytes)
              : "")
      << "\nOp times:";
  llvm::ListSeparator comma(",");
  for (auto [source, timeUs] : step.timesUs)
    out << StringRef(comma).str() << " " << ms(timeUs) << " "
        << getName(source).str();
  std::vector<std::pair<CallSiteId, double>> path = step.getCriticalPath();
  out << "\nCritical path: " << ms(schedule.criticalPathUs) << " in "
      << path.size() << " ops\n";
  std::ranges::sort(path, {}, [](auto entry) {
    return std::pair(-entry.second, entry.first);
  });
  std::vector<std::vector<std::string>> rows;
  for (auto [id, timeUs] : ArrayRef(path).take_front(5))
    rows.push_back({"  " + ms(timeUs),
                    (*step.sites)[id].op->getName().getStringRef().str(),
                    getScope(*step.sites, id)});
  printTable(out, "rll", rows);
}

std::string showStep(const Prediction &prediction, const trace::Run *recording,
                     bool asJson) {
  if (asJson) {
    Json report = toJson(prediction.step);
    if (recording)
      report["against_recording"] =
          Json::parse(compare(prediction, *recording, trace::Format::Json));
    return formatJsonDocument(report);
  }
  PlainStream out;
  printStep(out, prediction.step);
  if (recording)
    out << "\nFrom the prediction to the recording\n"
        << compare(prediction, *recording, trace::Format::Text);
  return out.str();
}

} // namespace mlir::prof
