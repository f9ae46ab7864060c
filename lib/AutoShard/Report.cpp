#include "prof/AutoShard/AutoShard.h"

#include "prof/Export/StepReport.h"
#include "prof/Support/Json.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

#include "prof/Support/Locale.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

using Json = nlohmann::ordered_json;

static Json toJson(const Sharding &sharding) {
  Json dims = Json::array();
  for (const MeshAxes &axes : sharding.dims) {
    Json &names = dims.emplace_back(Json::array());
    for (int axis : axes)
      names.push_back(sharding.mesh.axes[axis].name);
  }
  return dims;
}

static Json toJson(const ShardingPlan &plan) {
  Json own{{"mesh", Json::object()},
           {"step_time_us", plan.stepUs},
           {"step_time_range_us", {plan.lowUs, plan.highUs}},
           {"exposed_communication_us", plan.exposedCommunicationUs},
           {"peak_memory_bytes", plan.peakBytes},
           {"available_memory_bytes",
            plan.roomBytes > 0 ? Json(plan.roomBytes) : Json()},
           {"fits", plan.fits ? Json(*plan.fits) : Json()},
           {"lower_bound", !plan.lowerBound.empty()}};
  for (const Mesh::Axis &axis : plan.mesh.axes)
    own["mesh"][axis.name] = axis.size;
  for (auto [name, shardings] :
       {std::pair("arguments", &plan.arguments), {"results", &plan.results}}) {
    Json &list = own[name] = Json::array();
    for (const Sharding &sharding : *shardings)
      list.push_back(toJson(sharding));
  }
  Json &layers = own["layers"] = Json::array();
  for (const ShardedLayer &layer : plan.layers) {
    Json parallelisms;
    for (auto [axis, name] : llvm::zip(plan.mesh.axes, layer.parallelisms))
      parallelisms[axis.name] = name;
    layers.push_back(
        {{"name", layer.name},
         {"count", layer.count},
         {"shape", std::vector(layer.shape.begin(), layer.shape.end())},
         {"sharding", toJson(layer.sharding)},
         {"parallelism", parallelisms}});
  }
  return own;
}

/// For each axis, what it does to most of the weights' elements.
static std::string summarize(const ShardingPlan &plan) {
  std::vector<std::string> parts;
  for (auto [number, axis] : llvm::enumerate(plan.mesh.axes)) {
    std::map<std::string, double> elements;
    for (const ShardedLayer &layer : plan.layers)
      elements[layer.parallelisms[number]] +=
          layer.count * static_cast<double>(llvm::product_of(layer.shape));
    parts.push_back(axis.name + "=" + std::to_string(axis.size));
    if (!elements.empty() && axis.size > 1)
      parts.back() +=
          " (" + llvm::max_element(elements, llvm::less_second())->first + ")";
  }
  return llvm::join(parts, ", ");
}

static std::string formatMs(double timeUs) {
  return formatFixed(timeUs / 1e3, timeUs < 1e4 ? 3 : 1);
}

static std::string describe(const AutoShardResult &result) {
  const ShardingPlan &best = result.plans.front();
  PlainStream out;
  out << "Plan:   " << summarize(best)
      << "\nStep:   " << (best.lowerBound.empty() ? "" : "at least ")
      << formatMs(best.stepUs) << " ms, likely " << formatMs(best.lowUs)
      << " to " << formatMs(best.highUs) << ", with "
      << formatMs(best.exposedCommunicationUs)
      << " of exposed communication\nMemory: " << formatBytes(best.peakBytes)
      << " on each device\n";
  if (!best.fits && best.roomBytes > 0)
    out << "Fits:   unknown, as under a tenth is left and XLA's peak can be "
           "that much higher; partition it to see\n";
  std::vector<std::vector<std::string>> rows{
      {"weights", "count", "shape", "stored as"}};
  for (const Mesh::Axis &axis : best.mesh.axes)
    rows[0].push_back("along " + axis.name);
  for (const ShardedLayer &layer : best.layers) {
    auto sizes = llvm::map_range(
        layer.shape, [](int64_t size) { return std::to_string(size); });
    rows.push_back({makePrintable(layer.name), std::to_string(layer.count),
                    llvm::join(sizes, "x"), layer.sharding.formatDims()});
    llvm::append_range(rows.back(), layer.parallelisms);
  }
  if (rows.size() > 1)
    printTable(out << "\n", "lr" + std::string(rows[0].size() - 2, 'l'), rows);
  rows = {{"runners-up", "step ms", "exposed ms", "memory", ""}};
  for (const ShardingPlan &plan : llvm::drop_begin(result.plans))
    rows.push_back({summarize(plan), formatMs(plan.stepUs),
                    formatMs(plan.exposedCommunicationUs),
                    formatBytes(plan.peakBytes),
                    plan.fits == false                 ? "does not fit"
                    : !plan.fits && plan.roomBytes > 0 ? "may not fit"
                                                       : ""});
  if (rows.size() > 1)
    printTable(out << "\n", "lrrrl", rows);
  return makePrintable(out.str(), /*keepsLines=*/true);
}

std::string showPlans(const AutoShardResult &result, bool asJson) {
  if (!asJson)
    return describe(result);
  Json all = toJson(result.plans.front());
  Json &others = all["runners_up"] = Json::array();
  for (const ShardingPlan &plan : llvm::drop_begin(result.plans))
    others.push_back(toJson(plan));
  all["search"] = {{"cost_us", result.solution.timeUs},
                   {"bound_us", result.solution.boundUs}};
  all["explanation"] = describe(result);
  return formatJsonDocument(all);
}

std::string showProblem(const AutoShardResult &result) {
  auto toCosts = [](const ChoiceProblem::Costs &costs) {
    return Json{{"time_us", costs.timeUs}, {"bytes", costs.bytes}};
  };
  Json nodes = Json::array(), edges = Json::array();
  for (const ChoiceProblem::Costs &node : result.problem.nodes)
    nodes.push_back(toCosts(node));
  for (const ChoiceProblem::Edge &edge : result.problem.edges)
    edges.emplace_back(toCosts(edge.costs))["nodes"] = {edge.from, edge.to};
  return formatJsonLine(Json{{"nodes", nodes},
                             {"edges", edges},
                             {"budget_bytes", result.budgetBytes},
                             {"choices", result.solution.choices}}) +
         "\n";
}

} // namespace mlir::prof
