#include "Overview.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace mlir::prof {

Work getTimedWork(const OpCost &cost) {
  return cost.kernelWork.bytes > 0 || cost.timer == "xla"
             ? cost.kernelWork
             : cost.work.value_or(Work());
}

std::vector<std::string> readNotes(const CostTable &table) {
  auto fields = getCostedModule(table.sites[0].op)
                    ->getAttrOfType<DictionaryAttr>(kMeasurementAttr);
  return fields && table.program == CostTable::Program::Same
             ? readTexts(fields.get("notes"))
             : std::vector<std::string>();
}

/// Such as "layer*/attention/{q, out}".
static std::string describeLayers(const LayerTree &tree,
                                  const std::map<size_t, double> &usByLayer) {
  constexpr size_t kMostNames = 3;
  std::vector<std::pair<double, size_t>> order;
  order.reserve(usByLayer.size());
  for (auto [layer, timeUs] : usByLayer)
    order.emplace_back(-timeUs, layer);
  llvm::sort(order);
  size_t first = order[0].second, parent = tree.layers[first].parent;
  SmallVector<StringRef> siblings;
  for (size_t layer : llvm::make_second_range(order))
    if (layer != 0 && tree.layers[layer].parent == parent &&
        siblings.size() < kMostNames)
      siblings.push_back(tree.layers[layer].name);
  bool isListed = first != 0 && siblings.size() > 1;
  std::string text = !isListed
                         ? tree.getPath(first)
                         : tree.getPath(parent) + (parent == 0 ? "{" : "/{") +
                               llvm::join(siblings, ", ") + "}";
  if (size_t more = order.size() - (isListed ? siblings.size() : 1);
      more > 0 && !text.empty())
    text += " and " + std::to_string(more) + " more";
  return text;
}

static std::vector<KernelRow> mergeKernels(const CostTable &table,
                                           const LayerTree &tree) {
  // An op with no kernel, such as a collective, is told by its size and layer.
  using Key = std::tuple<StringRef, CostSource, StringRef, int64_t, size_t>;
  std::map<Key, size_t> positions;
  std::vector<KernelRow> rows;
  std::vector<std::map<size_t, double>> usByLayer;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (!table.hasRow(id) || !cost.executions || cost.getStepUs() <= 0)
      continue;
    const CallSite &site = table.sites[id];
    bool hasKernel = !cost.kernel.empty();
    auto [position, isNew] = positions.try_emplace(
        {site.op->getName().getStringRef(), cost.source, cost.kernel,
         getTimedWork(cost).bytes, hasKernel ? 0 : tree.layerOfSite[id]},
        rows.size());
    if (isNew) {
      rows.push_back({static_cast<CallSiteId>(id), getGroup(table, id)});
      rows.back().pass = tree.passOfSite[id];
      usByLayer.emplace_back();
    }
    KernelRow &row = rows[position->second];
    if (row.pass != tree.passOfSite[id])
      row.pass = trace::TrainingPass::None;
    if (cost.getStepUs() > table.costs[row.site].getStepUs())
      row.site = id;
    row.runs += static_cast<double>(*cost.executions);
    row.timeUs += cost.getStepUs();
    row.rooflineUs += cost.rooflineUs * static_cast<double>(*cost.executions);
    row.isNoisy |= cost.noisy;
    row.isThrottled |= cost.throttled;
    usByLayer[position->second][tree.layerOfSite[id]] += cost.getStepUs();
  }
  for (auto [row, layers] : llvm::zip(rows, usByLayer)) {
    row.place = describeLayers(tree, layers);
    if (row.place.empty())
      row.place = llvm::sys::path::filename(
          getSourcePosition(table.sites[row.site].op->getLoc()));
  }
  llvm::sort(rows, [](const KernelRow &a, const KernelRow &b) {
    return std::pair(-a.timeUs, a.site) < std::pair(-b.timeUs, b.site);
  });
  return rows;
}

static std::vector<std::pair<std::string, double>>
sumPasses(const CostTable &table, const LayerTree &tree) {
  if (tree.layers[0].whole.get(trace::TrainingPass::Backward) == 0)
    return {};
  std::vector<std::pair<std::string, double>> passes{{"update and the rest", 0},
                                                     {"forward", 0},
                                                     {"recomputation", 0},
                                                     {"backward", 0},
                                                     {"communication", 0}};
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (table.hasRow(id) && cost.executions)
      (isCollective(table.sites[id].op)
           ? passes.back()
           : passes[static_cast<size_t>(tree.passOfSite[id])])
          .second += cost.getStepUs();
  std::ranges::rotate(passes, std::next(passes.begin()));
  llvm::erase_if(passes, [](const auto &pass) { return pass.second == 0; });
  return passes;
}

Overview::Overview(const CostTable &table)
    : table(table), tree(table), kernels(mergeKernels(table, tree)),
      passes(sumPasses(table, tree)) {}

} // namespace mlir::prof
