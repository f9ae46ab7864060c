// The ops' times, summed by name scope.

#include "prof/Export/OpCosts.h"

#include "LayerTree.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <nlohmann/json.hpp>
#include <sstream>

namespace mlir::prof {

using Json = nlohmann::ordered_json;
using trace::TrainingPass;

namespace {
struct LayerRow : LayerCost {
  std::string name;
};
} // namespace

/// Slowest first.
static std::vector<LayerRow> sumLayers(const LayerTree &tree, unsigned depth) {
  std::vector<LayerRow> layers;
  llvm::StringMap<size_t> positions;
  for (auto [number, layer] : llvm::enumerate(tree.layers)) {
    if (layer.own.ops == 0)
      continue;
    std::string name = tree.getPath(number, depth);
    auto [position, isNew] = positions.try_emplace(name, layers.size());
    if (isNew)
      layers.push_back({{}, std::move(name)});
    layers[position->second] += layer.own;
  }
  // Equal ones stay in program order.
  llvm::sort(layers, [&](const LayerRow &a, const LayerRow &b) {
    if (a.timeUs != b.timeUs)
      return a.timeUs > b.timeUs;
    return positions.lookup(a.name) < positions.lookup(b.name);
  });
  return layers;
}

static bool isLowerBound(const CostTable::Total &total) {
  return total.unknownOps + total.uncountedLoops > 0;
}

static void writeJson(ArrayRef<LayerRow> layers, const CostTable::Total &total,
                      raw_ostream &os) {
  Json rows = Json::array();
  for (const LayerRow &layer : layers)
    rows.push_back({{"layer", layer.name},
                    {"time_us", layer.timeUs},
                    {"unknown_ops", layer.unknownOps},
                    {"forward_us", layer.get(TrainingPass::Forward)},
                    {"recompute_us", layer.get(TrainingPass::Recompute)},
                    {"backward_us", layer.get(TrainingPass::Backward)}});
  Json report{{"total_us", total.timeUs},
              {"lower_bound", isLowerBound(total)},
              {"layers", std::move(rows)}};
  os << formatJsonDocument(report);
}

static void writeCsv(ArrayRef<LayerRow> layers, raw_ostream &os) {
  os << "layer,time_us,unknown_ops,forward_us,recompute_us,backward_us\n";
  for (const LayerRow &layer : layers) {
    os << quoteCsv(layer.name) << "," << Json(layer.timeUs).dump() << ","
       << layer.unknownOps;
    for (double timeUs : llvm::drop_begin(layer.usByPass))
      os << "," << Json(timeUs).dump();
    os << "\n";
  }
}

static void writeText(ArrayRef<LayerRow> layers, const CostTable::Total &total,
                      unsigned top, raw_ostream &os) {
  std::vector<std::vector<std::string>> rows{
      {"share", "time (us)", "unknown ops", "layer"}};
  for (const LayerRow &layer : layers.take_front(top ? top : layers.size()))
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
                               unsigned depth, bool mergesRepeats, unsigned top,
                               raw_ostream &os) {
  std::unique_ptr<StoredCosts> stored = readCostsOrWarn(module);
  if (!stored)
    return failure();
  std::vector<LayerRow> layers =
      sumLayers(LayerTree(stored->table, mergesRepeats), depth);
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
