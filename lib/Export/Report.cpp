#include "prof/Export/Report.h"

#include "StepViews.h"
#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Export/Breakdowns.h"
#include "prof/Export/StepReport.h"
#include "prof/Export/WorkflowGraph.h"
#include "prof/Providers/CommCosts.h"
#include "prof/Support/Text.h"
#include "prof/Trace/Report.h"

#include "llvm/Support/Path.h"

#include <set>

namespace mlir::prof {

using Json = nlohmann::ordered_json;

static Json listOps(const CostTable &table) {
  Json rows = Json::array();
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    Operation *op = table.sites[id].op;
    if (!table.hasRow(id))
      continue;
    int64_t executions = cost.executions.value_or(1);
    auto path = trace::ScopePath::parse(getScope(table.sites, id));
    std::optional<Work> work =
        cost.work ? std::optional(getTimedWork(cost)) : std::nullopt;
    rows.push_back(
        {getShownName(op), path.format(),
         llvm::sys::path::filename(getSourcePosition(op->getLoc())).str(),
         getName(cost.source).str(), cost.timeUs ? Json(*cost.timeUs) : Json(),
         executions,
         cost.isInTotal() ? Json(roundToDigits(cost.getStepUs(), 9)) : Json(),
         work ? Json(work->flops) : Json(), work ? Json(work->bytes) : Json(),
         getName(getGroup(table, id)).str(), getName(path.pass)});
  }
  return rows;
}

static Json listLayers(const Overview &overview) {
  using trace::TrainingPass;
  Json rows = Json::array();
  for (const LayerTree::Row &row :
       overview.tree.outline(/*rows=*/24, /*leastShare=*/0.005))
    rows.push_back({{"name", row.name},
                    {"depth", row.depth},
                    {"time_us", row.cost.timeUs},
                    {"forward_us", row.cost.get(TrainingPass::Forward)},
                    {"recompute_us", row.cost.get(TrainingPass::Recompute)},
                    {"backward_us", row.cost.get(TrainingPass::Backward)}});
  return {{"total_us", overview.getTotalUs()}, {"rows", std::move(rows)}};
}

static Json listKernels(const Overview &overview) {
  Json rows = Json::array();
  for (const KernelRow &row : overview.kernels) {
    const OpCost &cost = overview.table.costs[row.site];
    Work work = getTimedWork(cost);
    rows.push_back({getShownName(overview.table.sites[row.site].op), row.place,
                    "", getName(cost.source).str(),
                    roundToDigits(row.timeUs / row.runs, 9), row.runs,
                    roundToDigits(row.timeUs, 9), work.flops, work.bytes,
                    getName(row.group).str(), getName(row.pass),
                    row.group == OpGroup::Communication ? cost.basis : ""});
  }
  return rows;
}

static Json describeCeilings(ModuleOp module) {
  auto device = module->getAttrOfType<DictionaryAttr>(kDeviceAttr);
  auto ceilings =
      device ? device.getAs<DictionaryAttr>("ceilings") : DictionaryAttr();
  auto matmuls = ceilings ? ceilings.getAs<DictionaryAttr>("gemm_flops_per_s")
                          : DictionaryAttr();
  if (!matmuls || !readTime(ceilings.get("copy_bytes_per_s")))
    return nullptr;
  Json fields{
      {"bytes_per_s", readTime(ceilings.get("copy_bytes_per_s")).value_or(0)},
      {"flops_per_s", Json::object()}};
  for (NamedAttribute rate : matmuls)
    fields["flops_per_s"][rate.getName().str()] =
        readTime(rate.getValue()).value_or(0);
  return fields;
}

static Json describeCurves(ModuleOp module, const CostTable &table) {
  DevicePlacement placement;
  Json panels = Json::array();
  comm::Cluster cluster =
      readCluster(module, placement).value_or(comm::Cluster());
  for (const comm::Curve &curve : cluster.curves) {
    std::string name =
        getName(curve.collective) + " on " + curve.shape.describe();
    Json panel{{"name", name}, {"used", Json::array()}};
    for (comm::Point point : curve.points)
      panel["points"].push_back({point.bytes, point.timeUs});
    std::map<int64_t, double> used;
    for (const OpCost &cost : table.costs)
      if (cost.timeUs && cost.work &&
          StringRef(cost.basis + ",").contains(" " + name + ","))
        used[cost.work->bytes] = *cost.timeUs;
    if (used.empty())
      continue;
    for (auto [bytes, timeUs] : used)
      panel["used"].push_back({bytes, timeUs});
    // As far as the module's own sizes reach, and through every point.
    std::set<int64_t> sizes;
    for (comm::Point point : curve.points)
      sizes.insert(point.bytes);
    for (const auto &[bytes, timeUs] : used)
      sizes.insert(bytes);
    for (int64_t bytes = std::max<int64_t>(*sizes.begin(), 1);
         bytes < *sizes.rbegin() / 2; bytes += bytes / 3 + 1)
      sizes.insert(bytes);
    for (int64_t bytes : sizes)
      panel["fit"].push_back(
          {bytes, roundToDigits(curve.predict(static_cast<double>(bytes)), 5)});
    panels.push_back(std::move(panel));
  }
  return panels;
}

/// Of many tasks, the fullest of each few, so that the peak stays.
static Json describeMemory(const StepEstimate &step) {
  std::vector<StepEstimate::MemorySample> samples = step.listMemory();
  constexpr size_t kMostPoints = 2000;
  Json points = Json::array();
  for (size_t first = 0, stride = samples.size() / kMostPoints + 1;
       first < samples.size(); first += stride) {
    auto [timeUs, bytes, id] =
        std::ranges::max(ArrayRef(samples).drop_front(first).take_front(stride),
                         {}, &StepEstimate::MemorySample::bytes);
    std::string scope =
        trace::ScopePath::parse(getScope(*step.sites, id)).format();
    points.push_back({roundToDigits(timeUs, 9), bytes,
                      scope.empty()
                          ? (*step.sites)[id].op->getName().getStringRef().str()
                          : scope});
  }
  return points;
}

static Json describeStep(const StepView &view) {
  constexpr size_t kMostTensors = 12;
  Json fields = view.toJson();
  fields.erase("critical_path");
  Json &largest = fields["peak_memory"]["largest"] = Json::array();
  std::vector<PeakMemory::Tensors> tensors =
      mergeRepeats(view.step.explainPeak());
  for (const PeakMemory::Tensors &own :
       ArrayRef(tensors).take_front(kMostTensors))
    largest.push_back(toJson(own));
  return fields;
}

static void addPrediction(trace::Report &report, ModuleOp module,
                          const trace::PhaseRules &rules) {
  ErrorCatcher errors(module.getContext());
  FailureOr<Prediction> prediction =
      Prediction::make(module, StepOptions::recall(module));
  if (failed(prediction))
    return report.data["notes"].push_back("There is no predicted step: " +
                                          errors.message);
  StepView view(*prediction);
  trace::Run run = view.makeRun(&rules);
  auto &sketch = run.ranks[0].sketch = trace::Sketch::make(view.makeTimeline());
  if (sketch)
    prediction->step.sumHostOps(*sketch);
  report.addView("predicted", {run});
  report.data["estimate"] = describeStep(view);
  report.data["memory"] = describeMemory(prediction->step);
}

FailureOr<std::string> renderReport(ModuleOp module) {
  trace::Report report(llvm::sys::path::filename(getSourceFile(module)).str());
  trace::PhaseRules rules;
  bool isRecorded = module->hasAttr(kTracesAttr);
  std::string device = StepHardware::read(module).deviceName;
  if (isRecorded) {
    std::optional<ErrorCatcher> errors(std::in_place, module.getContext());
    FailureOr<std::vector<trace::Run>> runs = getRuns(
        module, TimelineSource::Recorded, &rules, /*sketchesStep=*/true);
    std::string problem = "There is no recorded step: " + errors->message;
    errors.reset();
    if (succeeded(runs)) {
      report.addView("recorded", *runs);
      report.addKernels(*runs);
    } else {
      emitWarning(UnknownLoc::get(module.getContext()), problem);
      report.data["notes"].push_back(problem);
      isRecorded = false;
    }
  }
  report.data["subtitle"] =
      std::string(isRecorded ? "recorded and predicted" : "predicted") +
      (device.empty() ? "" : " on " + device);
  if (isRecorded && module.getOps<FunctionOpInterface>().empty())
    return report.render();

  std::unique_ptr<StoredCosts> stored = StoredCosts::read(module);
  FailureOr<WorkflowGraph> graph = stored ? WorkflowGraph::build(module, {})
                                          : FailureOr<WorkflowGraph>(failure());
  if (failed(graph))
    return failure();
  // A trace that matched no op has more to say than the module.
  if (graph->hasCosts || !isRecorded)
    report.data["ops"]["rows"] = listOps(stored->table);
  if (graph->hasCosts) {
    addPrediction(report, module, rules);
    Overview overview(stored->table);
    report.data["layers"] = listLayers(overview);
    report.data["kernels"] = listKernels(overview);
    for (const std::string &note : readNotes(stored->table))
      report.data["notes"].push_back(note);
  } else if (!isRecorded) {
    report.data["notes"].push_back(
        "The module has no costs; run --measure-op-cost or --import-trace "
        "first.");
  }
  report.data["ceilings"] = describeCeilings(module);
  report.data["communication"] = describeCurves(module, stored->table);
  try {
    std::string svg = drawGraph(*graph, {}, "svg", [](const std::string &) {});
    report.data["graph"] = svg.substr(std::min(svg.find("<svg"), svg.size()));
  } catch (const Error &error) {
    std::string note = std::string("the report has no graph: ") + error.what();
    emitWarning(UnknownLoc::get(module.getContext()), note);
    report.data["notes"].push_back(note);
  }
  return report.render();
}

LogicalResult PlanComparison::add(const std::string &name, ModuleOp module) {
  FailureOr<Prediction> prediction =
      Prediction::make(module, StepOptions::recall(module));
  if (failed(prediction))
    return failure();
  StepView view(*prediction);
  report.data["plans"].push_back({{"name", name},
                                  {"device", view.step.hardware.deviceName},
                                  {"estimate", describeStep(view)},
                                  {"layers", listLayers(view.overview)}});
  return success();
}

} // namespace mlir::prof
