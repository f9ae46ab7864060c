#include "prof/Export/OpCosts.h"

#include "prof/Analysis/StepOptions.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Support/Json.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <nlohmann/json.hpp>

using llvm::formatv;
using Json = nlohmann::ordered_json;

namespace mlir::prof {
namespace {

struct Row {
  Operation *op;
  std::string scope;
  const OpCost *cost;
  /// Per step.
  double totalUs;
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

static void writeJson(const Report &report, raw_ostream &os) {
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
  Json columns = toJson({anyOp, "", &blank, 0});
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

static std::string formatRate(int64_t amount, double timeUs, StringRef unit) {
  if (amount == 0 || timeUs <= 0)
    return "-";
  double rate = static_cast<double>(amount) / timeUs / 1e3;
  return rate < 1e3 ? formatv("{0:f1} G{1}", rate, unit).str()
                    : formatv("{0:f2} T{1}", rate / 1e3, unit).str();
}

static void writeText(const Report &report, unsigned top, raw_ostream &os) {
  os << formatv("Total: {0}{1:f3} ms",
                report.unknownOps + report.uncountedLoops > 0 ? "at least "
                                                              : "",
                report.totalUs / 1e3)
     << (report.device.empty() ? "" : " on ") << makePrintable(report.device)
     << (report.unpartitioned ? ", at global shapes (unpartitioned)" : "")
     << "\n";
  if (report.wallUs)
    os << formatv(
        "XLA's step took {0:f3} ms on the host's clock; the total includes "
        "{1:f3} ms of dispatch, and {2:f3} ms of kernels of no op\n",
        *report.wallUs / 1e3, report.dispatchUs / 1e3,
        report.unattributedUs / 1e3);
  std::map<CostSource, int> sources;
  std::map<std::string, int> gaps;
  std::vector<const Row *> ranked;
  for (const Row &row : report.rows) {
    ++sources[row.cost->source];
    if (!row.cost->isInTotal())
      ++gaps[makePrintable(row.op->getName().getStringRef().str() + ": " +
                           (row.cost->timeUs
                                ? "it was timed on another kind of hardware"
                                : row.cost->reason))];
    else if (row.totalUs > 0)
      ranked.push_back(&row);
  }
  os << "Ops:";
  llvm::ListSeparator comma(",");
  for (auto [source, count] : sources)
    os << comma << " " << count << " " << getName(source);
  os << "\n\n";

  std::ranges::sort(ranked, [](const Row *a, const Row *b) {
    return std::pair(-a->totalUs, a) < std::pair(-b->totalUs, b);
  });
  constexpr const char *kLine =
      "{0,7} {1,12} {2,6} {3,15} {4,11} {5,8}  {6,-19} {7,-28} {8}\n";
  os << formatv(kLine, "share", "time (us)", "runs", "FLOP/s", "bytes/s",
                "roofline", "source", "op", "scope");
  for (const Row *row :
       ArrayRef(ranked).take_front(top ? top : ranked.size())) {
    const OpCost &cost = *row->cost;
    double timeUs = cost.timeUs.value_or(0);
    std::optional<double> share = getRooflineShare(cost);
    // A fused kernel's time covers all of its ops, so its rates must too.
    Work work = cost.kernelWork.bytes > 0 || cost.timer == "xla"
                    ? cost.kernelWork
                    : cost.work.value_or(Work());
    os << formatv(
        kLine, formatv("{0:f1}%", 100 * row->totalUs / report.totalUs).str(),
        formatv("{0:f2}", timeUs).str(), cost.executions.value_or(0),
        formatRate(work.flops, timeUs, "FLOP/s"),
        formatRate(work.bytes, timeUs, "B/s"),
        share ? formatv("{0:f0}%", 100 * *share).str() : "-",
        (getName(cost.source) + (cost.noisy       ? ", noisy"
                                 : cost.throttled ? ", throttled"
                                                  : ""))
            .str(),
        makePrintable(row->op->getName().getStringRef()),
        makePrintable(row->scope.empty() ? getSourcePosition(row->op->getLoc())
                                         : row->scope));
  }
  if (top && ranked.size() > top)
    os << "... and " << ranked.size() - top << " more (top=0 shows all)\n";
  if (report.unknownOps + report.uncountedLoops > 0)
    os << "\nThe total is a lower bound. It leaves out:\n";
  for (const auto &[gap, count] : gaps)
    os << "  " << count << " x " << gap << "\n";
  if (report.uncountedLoops > 0)
    os << "  all but one trip of " << report.uncountedLoops
       << " loops whose trip count is unknown\n";
  for (const std::string &note : report.notes)
    os << "\nNote: " << makePrintable(note) << "\n";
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
  if (auto fields = module->getAttrOfType<DictionaryAttr>(kMeasurementAttr);
      fields && table.program == CostTable::Program::Same)
    report.notes = readTexts(fields.get("notes"));
  report.unpartitioned =
      module->hasAttr(kMeasurementAttr) && isUnpartitioned(module);
  report.uncountedLoops = table.getTotals()[0].uncountedLoops;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (!table.hasRow(id))
      continue;
    double totalUs = cost.executions ? cost.getStepUs() : 0;
    report.rows.push_back({sites[id].op, getScope(sites, id), &cost, totalUs});
    report.totalUs += totalUs;
    report.unknownOps += !cost.isInTotal() || !cost.executions;
  }
  // The entry function's own row is what its ops leave over.
  if (table.hasRow(0))
    std::ranges::rotate(report.rows, std::next(report.rows.begin()));
  if (format == TableFormat::Json)
    writeJson(report, os);
  else if (format == TableFormat::Csv)
    writeCsv(report, module, os);
  else
    writeText(report, top, os);
  return success();
}

} // namespace mlir::prof
