#include "prof/Export/OpCosts.h"

#include "CostText.h"
#include "Overview.h"
#include "prof/Analysis/StepOptions.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>

using Json = nlohmann::ordered_json;

namespace mlir::prof {
namespace {

struct Row {
  Operation *op;
  std::string scope;
  const OpCost *cost;
};

struct Report {
  std::string device, runtime;
  std::vector<Row> rows;
  std::vector<std::string> notes;
  double totalUs = 0;
  int64_t unknownOps = 0, uncountedLoops = 0;
  bool unpartitioned = false;
  /// From XLA: the whole step, and the kernels that belong to no op.
  std::optional<double> wallUs, profiledUs;
  double unattributedUs = 0, dispatchUs = 0;
};

} // namespace

static std::optional<double> getRooflineShare(const OpCost &cost) {
  if (cost.rooflineUs <= 0 || cost.timeUs.value_or(0) <= 0)
    return std::nullopt;
  return std::round(1e4 * cost.rooflineUs / cost.timeUs.value_or(0)) / 1e4;
}

static Json toJson(const Row &row) {
  const OpCost &cost = *row.cost;
  auto orNull = [](const auto &value) { return value ? Json(*value) : Json(); };
  auto ifSampled = [&](const auto &value) {
    return cost.samples > 0 ? Json(value) : Json();
  };
  auto ifAny = [](const std::string &text) {
    return text.empty() ? Json() : Json(text);
  };
  return {{"op", row.op->getName().getStringRef().str()},
          {"loc", getSourcePosition(row.op->getLoc())},
          {"scope", row.scope},
          {"run_time_us", orNull(cost.timeUs)},
          {"executions", orNull(cost.executions)},
          {"flops", cost.work ? Json(cost.work->flops) : Json()},
          {"bytes", cost.work ? Json(cost.work->bytes) : Json()},
          {"source", getName(cost.source).str()},
          {"kernel", ifAny(cost.kernel)},
          {"samples", ifSampled(cost.samples)},
          {"spread", ifSampled(cost.spread)},
          {"noisy", ifSampled(cost.noisy)},
          {"compute_type", ifAny(cost.computeType)},
          {"roofline_share", orNull(getRooflineShare(cost))},
          {"timer", ifAny(cost.timer)},
          {"launch_us", cost.launchUs > 0 ? Json(cost.launchUs) : Json()},
          {"throttled", cost.timer.empty() ? Json() : Json(cost.throttled)},
          {"kernel_names",
           cost.kernelNames.empty() ? Json() : Json(cost.kernelNames)},
          {"basis", ifAny(cost.basis)},
          {"low_us", cost.highUs > 0 ? Json(cost.lowUs) : Json()},
          {"high_us", cost.highUs > 0 ? Json(cost.highUs) : Json()},
          {"reason", ifAny(cost.reason)}};
}

static std::string dump(const Json &value) { return formatJsonLine(value); }

/// As `--estimate-step` takes them. Null if the step was never estimated.
static Json describeStepOptions(ModuleOp module) {
  StepOptions options = StepOptions::recall(module);
  if (!options.overlap)
    return nullptr;
  Json fields{
      {"overlap", getName(*options.overlap).str()},
      {"launch_us", options.launchUs ? Json(*options.launchUs) : Json()},
      {"gap_us", options.gapUs ? Json(*options.gapUs) : Json()},
      {"allow_mixed", options.allowMixed},
      {"rewrite_collectives", options.rewritesCollectives}};
  if (options.memoryBytes > 0)
    fields["device_memory_gib"] =
        static_cast<double>(options.memoryBytes) / (1 << 30);
  if (const sim::PipelineShape &shape = options.pipeline;
      options.isPipelined()) {
    fields["pipeline_stages"] = shape.stages;
    fields["microbatches"] = shape.microbatches;
    fields["schedule"] = getName(shape.schedule).str();
    if (shape.schedule == sim::PipelineSchedule::Interleaved)
      fields["virtual_stages"] = shape.chunksPerStage;
  }
  for (const std::string &cut : options.cuts)
    fields["pipeline_cuts"].push_back(cut);
  for (auto [name, factors] : {std::pair("slow_ranks", &options.slowRanks),
                               {"slow_links", &options.slowLinks}})
    for (auto [rank, factor] : *factors)
      fields[name].push_back(std::to_string(rank) + ":" + dump(factor));
  return fields;
}

static void writeJson(const Report &report, ModuleOp module, raw_ostream &os) {
  std::string head = dump(
      {{"total_us", report.totalUs},
       {"unknown_ops", report.unknownOps},
       {"uncounted_loops", report.uncountedLoops},
       {"lower_bound", report.unknownOps + report.uncountedLoops > 0},
       {"unpartitioned", report.unpartitioned},
       {"device", report.device},
       {"runtime", report.runtime},
       {"unattributed_us", report.unattributedUs},
       {"dispatch_us", report.dispatchUs},
       {"profiled_us", report.profiledUs ? Json(*report.profiledUs) : Json()},
       {"wall_us", report.wallUs ? Json(*report.wallUs) : Json()},
       {"step_options", describeStepOptions(module)},
       {"notes", report.notes}});
  // One row per line, for diff and grep.
  os << StringRef(head).drop_back() << ",\"ops\":[";
  llvm::ListSeparator comma(",");
  for (const Row &row : report.rows)
    os << comma << "\n" << dump(toJson(row));
  os << "\n]}\n";
}

static void writeCsv(const Report &report, Operation *anyOp, raw_ostream &os) {
  OpCost blank;
  Json columns = toJson({anyOp, "", &blank});
  llvm::ListSeparator comma(",");
  for (const auto &column : columns.items())
    os << comma << column.key();
  os << "\n";
  for (const Row &row : report.rows) {
    llvm::interleave(
        toJson(row), os,
        [&](const Json &cell) {
          if (!cell.is_null())
            os << (cell.is_number()
                       ? dump(cell)
                       : quoteCsv(cell.is_string() ? cell.get<std::string>()
                                                   : dump(cell)));
        },
        ",");
    os << "\n";
  }
}

std::unique_ptr<StoredCosts> readCostsOrWarn(ModuleOp module) {
  std::unique_ptr<StoredCosts> stored = StoredCosts::read(module);
  if (stored && !module->hasAttr(kMeasurementAttr) &&
      stored->table.getTotals()[0].unknownOps > 0)
    emitWarning(module.getLoc(),
                "the module has no costs; run --measure-op-cost first");
  return stored;
}

LogicalResult exportOpCosts(ModuleOp module, TableFormat format, unsigned top,
                            raw_ostream &os) {
  std::unique_ptr<StoredCosts> stored = readCostsOrWarn(module);
  if (!stored)
    return failure();
  const auto &[sites, table] = *stored;
  if (format == TableFormat::Text) {
    os << showCosts(module, table, top);
    return success();
  }

  Report report{.runtime = StepHardware::read(module).runtime};
  if (auto device = module->getAttrOfType<DictionaryAttr>(kDeviceAttr)) {
    if (auto deviceName = device.getAs<StringAttr>("name"))
      report.device = deviceName.str();
    report.wallUs = readTime(device.get("wall_us"));
    report.profiledUs = readTime(device.get("profiled_us"));
    StepHardware hardware = StepHardware::read(module);
    report.unattributedUs = hardware.unattributedUs;
    report.dispatchUs = hardware.dispatchUs;
  }
  report.notes = readNotes(table);
  report.unpartitioned =
      module->hasAttr(kMeasurementAttr) && isUnpartitioned(module);
  report.uncountedLoops = table.getTotals()[0].uncountedLoops;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (!table.hasRow(id))
      continue;
    report.rows.push_back({sites[id].op, getScope(sites, id), &cost});
    report.totalUs += cost.executions ? cost.getStepUs() : 0;
    report.unknownOps += !cost.isInTotal() || !cost.executions;
  }
  // The entry function's own row is what its ops leave over.
  if (table.hasRow(0))
    std::ranges::rotate(report.rows, std::next(report.rows.begin()));
  if (format == TableFormat::Json)
    writeJson(report, module, os);
  else
    writeCsv(report, module, os);
  return success();
}

} // namespace mlir::prof
