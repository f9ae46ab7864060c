#include "prof/Export/Backends.h"

#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Analysis/StepEstimate.h"
#include "prof/Cost/DeviceDescription.h"
#include "prof/Export/Breakdowns.h"
#include "prof/Support/Json.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <nlohmann/json.hpp>
#include <set>

namespace mlir::prof {

using Json = nlohmann::ordered_json;

/// What a reader must know before trusting a row.
static std::string listCaveats(const CostTable &table) {
  std::set<std::string> notes;
  double totalUs = 0, estimatedUs = 0;
  for (const OpCost &cost : table.costs) {
    double timeUs = cost.getStepUs();
    totalUs += timeUs;
    estimatedUs += cost.source == CostSource::Interpolated ||
                           cost.source == CostSource::Modelled
                       ? timeUs
                       : 0;
    if (!cost.computeType.empty())
      notes.insert("computes in " + cost.computeType);
  }
  if (estimatedUs > 0)
    notes.insert(formatFixed(100 * estimatedUs / totalUs, 0) + "% estimated");
  if (CostTable::Total total = table.getTotals()[0];
      total.unknownOps + total.uncountedLoops > 0)
    notes.insert("a lower bound, with " + std::to_string(total.unknownOps) +
                 " unknown ops");
  return llvm::join(notes, "; ");
}

static Json measureOne(ModuleOp module, const MeasureOptions &options) {
  Json row{
      {"device", options.device},
      {"type", llvm::formatv("{0}", Type(options.lowering.elementType)).str()},
      {"libraries", options.libraries},
      {"forward_ms", nullptr},
      {"backward_ms", nullptr},
      {"total_ms", nullptr},
      {"note", ""}};
  if (!options.libraries && DeviceDescription::isNamedBy(options.device)) {
    row["note"] = "skipped: a description says nothing of generated matmuls";
    return row;
  }
  OwningOpRef<ModuleOp> copy = module.clone();
  stripCosts(*copy);
  ErrorCatcher errors(module.getContext());
  FailureOr<std::vector<trace::Run>> runs = failure();
  if (succeeded(measureOpCosts(*copy, options)))
    runs = getPhases(*copy, TimelineSource::Predicted, trace::PhaseRules());
  std::unique_ptr<StoredCosts> costs =
      succeeded(runs) ? StoredCosts::read(*copy) : nullptr;
  if (!costs) {
    row["note"] = "skipped: " + errors.message;
    return row;
  }
  double totalMs = 0;
  for (const trace::PhaseRow &phase : runs->front().ranks[0].phases) {
    totalMs += phase.totalMs;
    if (row.contains(phase.name + "_ms"))
      row[phase.name + "_ms"] = roundToDigits(phase.totalMs, 6);
  }
  row.update({{"total_ms", roundToDigits(totalMs, 6)},
              {"note", listCaveats(costs->table)}});
  return row;
}

FailureOr<std::string> compareBackends(ModuleOp module,
                                       ArrayRef<std::string> devices,
                                       ArrayRef<FloatType> types,
                                       MeasureOptions options,
                                       TableFormat format) {
  Location nowhere = UnknownLoc::get(module.getContext());
  std::unique_ptr<StoredCosts> stored = StoredCosts::read(module);
  if (!stored)
    return failure();
  if (llvm::all_of(llvm::seq(stored->sites.size()), [&](CallSiteId id) {
        return id == 0 || getScope(stored->sites, id).empty();
      }))
    return emitError(nowhere, "forward and backward are found by name scopes, "
                              "and no op has one; ")
           << kHowToExportLocations;
  Json rows = Json::array();
  for (const std::string &device : devices)
    for (FloatType type : types)
      for (bool libraries : {true, false}) {
        std::tie(options.device, options.lowering.elementType,
                 options.libraries) = std::tuple(device, type, libraries);
        rows.push_back(measureOne(module, options));
      }
  if (llvm::all_of(rows,
                   [](const Json &row) { return row["total_ms"].is_null(); }))
    return emitError(nowhere, "every back end was ")
           << rows[0]["note"].get<std::string>();
  if (format == TableFormat::Json)
    return formatJsonDocument(Json{{"backends", rows}});
  std::vector<std::vector<std::string>> table(1);
  for (const auto &column : rows[0].items())
    table[0].push_back(column.key());
  for (const Json &row : rows) {
    std::vector<std::string> &cells = table.emplace_back();
    for (const Json &cell : row)
      cells.push_back(cell.is_string()    ? cell.get<std::string>()
                      : cell.is_boolean() ? (cell ? "on" : "off")
                      : cell.is_null()    ? ""
                                          : formatFixed(cell, 3));
  }
  PlainStream out;
  if (format == TableFormat::Text)
    printTable(out, "lllrrrl", table);
  else
    for (const std::vector<std::string> &cells : table)
      out << llvm::join(llvm::map_range(cells, quoteCsv), ",") << "\n";
  return out.str();
}

} // namespace mlir::prof
