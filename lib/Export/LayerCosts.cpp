// The ops' times, summed by name scope.

#include "prof/Export/OpCosts.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"
#include "prof/Trace/Places.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <nlohmann/json.hpp>
#include <sstream>

using Json = nlohmann::ordered_json;

namespace mlir::prof {
namespace {

struct Layer {
  std::string name;
  double timeUs = 0;
  int64_t unknownOps = 0;
};

} // namespace

static std::string getLayerName(StringRef scope, unsigned depth) {
  trace::Place place;
  place.addPath(scope, /*hasDepths=*/false);
  // The last of several names is the op's own.
  auto scopes = ArrayRef(place.scopes).drop_back(place.scopes.size() > 1);
  return llvm::join(
      llvm::map_range(scopes.take_front(depth ? depth : scopes.size()),
                      [](const auto &part) { return StringRef(part.name); }),
      "/");
}

/// Slowest first.
static std::vector<Layer> sumLayers(const CostTable &table, unsigned depth) {
  std::vector<Layer> layers;
  llvm::StringMap<size_t> positions;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (!table.hasRow(id) || cost.executions == 0)
      continue;
    std::string name = getLayerName(getScope(table.sites, id), depth);
    auto [position, isNew] = positions.try_emplace(name, layers.size());
    if (isNew)
      layers.push_back({std::move(name)});
    Layer &layer = layers[position->second];
    layer.timeUs += cost.executions ? cost.getStepUs() : 0;
    layer.unknownOps += !cost.isInTotal() || !cost.executions;
  }
  // Equal ones stay in program order.
  llvm::sort(layers, [&](const Layer &a, const Layer &b) {
    if (a.timeUs != b.timeUs)
      return a.timeUs > b.timeUs;
    return positions.lookup(a.name) < positions.lookup(b.name);
  });
  return layers;
}

static bool isLowerBound(const CostTable::Total &total) {
  return total.unknownOps + total.uncountedLoops > 0;
}

static void writeJson(ArrayRef<Layer> layers, const CostTable::Total &total,
                      raw_ostream &os) {
  Json rows = Json::array();
  for (const Layer &layer : layers)
    rows.push_back({{"layer", layer.name},
                    {"time_us", layer.timeUs},
                    {"unknown_ops", layer.unknownOps}});
  Json report{{"total_us", total.timeUs},
              {"lower_bound", isLowerBound(total)},
              {"layers", std::move(rows)}};
  os << formatJsonDocument(report);
}

static void writeCsv(ArrayRef<Layer> layers, raw_ostream &os) {
  os << "layer,time_us,unknown_ops\n";
  for (const Layer &layer : layers)
    os << quoteCsv(layer.name) << "," << Json(layer.timeUs).dump() << ","
       << layer.unknownOps << "\n";
}

static void writeText(ArrayRef<Layer> layers, const CostTable::Total &total,
                      unsigned top, raw_ostream &os) {
  std::vector<std::vector<std::string>> rows{
      {"share", "time (us)", "unknown ops", "layer"}};
  for (const Layer &layer : layers.take_front(top ? top : layers.size()))
    rows.push_back(
        {total.timeUs > 0
             ? formatFixed(100 * layer.timeUs / total.timeUs, 1) + "%"
             : "-",
         formatFixed(layer.timeUs, 2), std::to_string(layer.unknownOps),
         layer.name.empty() ? "(no name)" : layer.name});
  std::ostringstream table;
  printTable(table, "rrrl", rows);
  os << "Total: " << (isLowerBound(total) ? "at least " : "")
     << formatFixed(total.timeUs / 1e3, 3) << " ms\n\n"
     << table.str();
  if (top && layers.size() > top)
    os << "... and " << layers.size() - top << " more (top=0 shows all)\n";
  if (layers.size() == 1 && layers[0].name.empty())
    os << "\nThe ops have no names. Export the module with its locations, as "
          "JAX's as_text(debug_info=True) does.\n";
}

LogicalResult exportLayerCosts(ModuleOp module, TableFormat format,
                               unsigned depth, unsigned top, raw_ostream &os) {
  std::unique_ptr<StoredCosts> stored = readCostsOrWarn(module);
  if (!stored)
    return failure();
  std::vector<Layer> layers = sumLayers(stored->table, depth);
  CostTable::Total total = stored->table.getTotals()[0];
  if (format == TableFormat::Json)
    writeJson(layers, total, os);
  else if (format == TableFormat::Csv)
    writeCsv(layers, os);
  else
    writeText(layers, total, top, os);
  return success();
}

} // namespace mlir::prof
