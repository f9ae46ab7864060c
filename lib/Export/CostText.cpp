#include "CostText.h"

#include "StepViews.h"
#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

using Rows = std::vector<std::vector<std::string>>;

static std::string formatRate(int64_t amount, double timeUs, const char *unit) {
  if (amount == 0 || timeUs <= 0)
    return "-";
  double rate = static_cast<double>(amount) / timeUs / 1e3;
  return (rate < 1e3 ? formatFixed(rate, 1) + " G"
                     : formatFixed(rate / 1e3, 2) + " T") +
         unit;
}

static std::string formatShare(double timeUs, const Overview &overview) {
  return formatFixed(100 * timeUs / overview.getTotalUs(), 1) + "%";
}

/// Returns what the total is of, if that is not one device's step.
static std::string printStep(std::ostream &out, ModuleOp module) {
  ErrorCatcher errors(module.getContext());
  FailureOr<Prediction> prediction =
      Prediction::make(module, StepOptions::recall(module));
  if (failed(prediction)) {
    out << "Step: unknown, since " << makePrintable(errors.message) << "\n";
    return "";
  }
  StepView(*prediction).printHeadline(out);
  const StepEstimate &step = prediction->step;
  if (step.options.isPipelined())
    return step.options.pipeline.stages > 1
               ? ", for one microbatch and the update, on all stages"
               : ", for one microbatch and the update";
  return step.hardware.runtime == "pytorch" && step.ranks.size() > 1
             ? ", over " + std::to_string(step.ranks.size()) +
                   " ranks that differ"
             : "";
}

static void printTotal(std::ostream &out, ModuleOp module,
                       const Overview &overview, bool isLowerBound,
                       const std::string &extent) {
  StepHardware hardware = StepHardware::read(module);
  out << "Total: " << (isLowerBound ? "at least " : "")
      << formatFixed(overview.getTotalUs() / 1e3, 3)
      << " ms of ops before overlap" << extent
      << (module->hasAttr(kMeasurementAttr) && isUnpartitioned(module)
              ? ", at global shapes (unpartitioned)"
              : "")
      << "\n";
  auto device = module->getAttrOfType<DictionaryAttr>(kDeviceAttr);
  if (std::optional<double> wallUs =
          readTime(device ? device.get("wall_us") : Attribute()))
    out << "XLA's step took " << formatFixed(*wallUs / 1e3, 3)
        << " ms on the host's clock; the total includes "
        << formatFixed(hardware.dispatchUs / 1e3, 3) << " ms of dispatch, and "
        << formatFixed(hardware.unattributedUs / 1e3, 3)
        << " ms of kernels of no op\n";
  const char *separator = "Passes: ";
  for (const auto &[name, timeUs] : overview.passes)
    out << std::exchange(separator, ", ") << formatShare(timeUs, overview)
        << " " << name;
  out << (overview.passes.empty() ? "" : "\n");
  std::map<CostSource, int> sources;
  for (auto [id, cost] : llvm::enumerate(overview.table.costs))
    if (overview.table.hasRow(id))
      ++sources[cost.source];
  out << "Ops:";
  separator = " ";
  for (auto [source, count] : sources)
    out << std::exchange(separator, ", ") << count << " "
        << getName(source).str();
  out << "\n";
}

static void printLayers(std::ostream &out, const Overview &overview) {
  Rows rows{{"share", "time (ms)", "layer"}};
  for (const LayerTree::Row &row :
       overview.tree.outline(/*rows=*/12, /*leastShare=*/0.01))
    rows.push_back(
        {formatShare(row.cost.timeUs, overview),
         formatFixed(row.cost.timeUs / 1e3, 3),
         std::string(2 * static_cast<size_t>(row.depth), ' ') + row.name});
  if (rows.size() > 1)
    printTable(out << "\n", "rrl", rows);
}

static void printKernels(std::ostream &out, const Overview &overview,
                         unsigned top) {
  ArrayRef<KernelRow> kernels = overview.kernels;
  Rows rows{{"share", "time (us)", "runs", "FLOP/s", "bytes/s", "roofline",
             "source", "op", "scope"}};
  for (const KernelRow &row : kernels.take_front(top ? top : kernels.size())) {
    const OpCost &cost = overview.table.costs[row.site];
    double timeUs = row.timeUs / row.runs;
    Work work = getTimedWork(cost);
    rows.push_back(
        {formatShare(row.timeUs, overview), formatFixed(timeUs, 2),
         formatFixed(row.runs, 0), formatRate(work.flops, timeUs, "FLOP/s"),
         formatRate(work.bytes, timeUs, "B/s"),
         row.rooflineUs > 0
             ? formatFixed(100 * row.rooflineUs / row.timeUs, 0) + "%"
             : "-",
         getName(cost.source).str() + (row.isNoisy       ? ", noisy"
                                       : row.isThrottled ? ", throttled"
                                                         : ""),
         getShownName(overview.table.sites[row.site].op),
         row.place + (row.pass == trace::TrainingPass::None
                          ? ""
                          : std::string(" (") + getName(row.pass) + ")")});
  }
  printTable(out << "\n", "rrrrrrlll", rows);
  if (top == 0 || kernels.size() <= top)
    return;
  double restUs = 0;
  for (const KernelRow &row : kernels.drop_front(top))
    restUs += row.timeUs;
  out << "... and " << kernels.size() - top << " more, with "
      << formatShare(restUs, overview) << " (top=0 shows all)\n";
}

static void printGaps(std::ostream &out, const CostTable &table,
                      int64_t uncountedLoops) {
  std::map<std::string, int> gaps;
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (table.hasRow(id) && !cost.isInTotal())
      ++gaps[makePrintable(
          table.sites[id].op->getName().getStringRef().str() + ": " +
          (cost.timeUs ? "it was timed on another kind of hardware"
                       : cost.reason))];
  out << "\nThe total is a lower bound. It leaves out:\n";
  for (const auto &[gap, count] : gaps)
    out << "  " << count << " x " << gap << "\n";
  if (uncountedLoops > 0)
    out << "  all but one trip of " << uncountedLoops
        << " loops whose trip count is unknown\n";
}

std::string showCosts(ModuleOp module, const CostTable &table, unsigned top) {
  PlainStream out;
  std::string extent = printStep(out, module);
  Overview overview(table);
  int64_t uncountedLoops = table.getTotals()[0].uncountedLoops;
  bool isLowerBound =
      overview.tree.layers[0].whole.unknownOps + uncountedLoops > 0;
  printTotal(out << "\n", module, overview, isLowerBound, extent);
  printLayers(out, overview);
  printKernels(out, overview, top);
  if (isLowerBound)
    printGaps(out, table, uncountedLoops);
  const char *separator = "\n";
  for (const std::string &note : readNotes(table))
    out << std::exchange(separator, "") << "Note: " << makePrintable(note)
        << "\n";
  return out.str();
}

} // namespace mlir::prof
