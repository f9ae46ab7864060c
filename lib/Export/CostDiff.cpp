#include "prof/Export/CostDiff.h"

#include "prof/Support/Json.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Text.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {
namespace {

struct Sum {
  double timeUs = 0;
  /// The ops' interquartile ranges. They are added, not squared, since a busy
  /// machine slows all ops together.
  double noiseUs = 0;
  int64_t ops = 0, unknownOps = 0;
};
using Sums = std::map<std::pair<std::string, std::string>, Sum>;

} // namespace

/// The total is under empty names.
static Sums sumByName(const CostTable &table) {
  Sums sums;
  std::vector<CostTable::Total> totals = table.getTotals();
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    // A loop with no trip count hides time, as an op with no cost does.
    bool isUncounted = table.sites[id].kind == CallSite::Kind::Loop &&
                       totals[id].runs && !table.trips[id];
    if (!table.hasRow(id) && !isUncounted)
      continue;
    double timeUs = table.hasRow(id) ? cost.getStepUs() : 0;
    for (Sum *sum :
         {&sums[{}], &sums[{table.sites[id].op->getName().getStringRef().str(),
                            getScope(table.sites, id)}]})
      *sum = {sum->timeUs + timeUs, sum->noiseUs + timeUs * cost.spread,
              sum->ops + 1,
              sum->unknownOps + (isUncounted || !cost.isInTotal())};
  }
  return sums;
}

CostDiff::CostDiff(const CostTable &first, const CostTable &second,
                   const Limits &limits) {
  Sums before = sumByName(first), after = sumByName(second), all = before;
  all.insert(after.begin(), after.end());
  auto getStepUs = [](const CostTable &table) {
    return table.program == CostTable::Program::Edited
               ? std::nullopt
               : readTime(table.sites[0].op->getAttr(kStepTimeAttr));
  };
  if (std::optional<double> old = getStepUs(first), now = getStepUs(second);
      old && now) {
    std::pair<std::string, std::string> name("predicted step", "");
    all[name] =
        before[name] = {*old, before[{}].noiseUs, 1, before[{}].unknownOps};
    after[name] = {*now, after[{}].noiseUs, 1, after[{}].unknownOps};
  }
  double leastUs = limits.leastShare * before[{}].timeUs;
  for (const auto &[names, ignored] : all) {
    Sum old = before[names], now = after[names];
    Row row{names.first, names.second, old.timeUs, now.timeUs,
            old.noiseUs + now.noiseUs};
    if (std::abs(row.getChangeUs()) >
        std::max({row.noiseUs, limits.threshold * old.timeUs,
                  row.op.empty() ? 0 : leastUs}))
      row.verdict = old.ops == 0              ? "added"
                    : now.ops == 0            ? "removed"
                    : now.timeUs > old.timeUs ? "slower"
                                              : "faster";
    // A time that went missing is no gain, nor an op's first time a loss.
    if (now.unknownOps > old.unknownOps)
      row.verdict = "unknown";
    else if (now.unknownOps < old.unknownOps && now.ops > 0 &&
             (row.verdict != "slower" || old.timeUs == 0))
      row.verdict = "known";
    if (row.op.empty())
      total = row;
    else if (row.verdict != "same")
      rows.push_back(row);
  }
  llvm::sort(rows, [](const Row &a, const Row &b) {
    return std::tuple(-std::abs(a.getChangeUs()), a.scope, a.op) <
           std::tuple(-std::abs(b.getChangeUs()), b.scope, b.op);
  });
}

bool CostDiff::hasRegressed() const {
  auto isWorse = [](const Row &row) {
    return row.verdict == "slower" || row.verdict == "unknown";
  };
  return isWorse(total) || llvm::any_of(rows, isWorse);
}

std::string CostDiff::show(bool asJson) const {
  using Json = nlohmann::ordered_json;
  auto toJson = [](const Row &row) {
    return Json{{"op", row.op},
                {"scope", row.scope},
                {"before_us", row.beforeUs},
                {"after_us", row.afterUs},
                {"change_us", row.getChangeUs()},
                {"noise_us", row.noiseUs},
                {"verdict", row.verdict.str()}};
  };
  auto toCells = [](const Row &row) -> std::vector<std::string> {
    return {row.verdict.str(),
            formatFixed(row.beforeUs, 2),
            formatFixed(row.afterUs, 2),
            row.beforeUs > 0
                ? (row.getChangeUs() > 0 ? "+" : "") +
                      formatFixed(100 * row.getChangeUs() / row.beforeUs, 1) +
                      "%"
                : "-",
            formatFixed(row.noiseUs, 2),
            row.op.empty() ? "total" : row.op,
            row.scope};
  };
  Json report{{"regressed", hasRegressed()},
              {"total", toJson(total)},
              {"changes", Json::array()}};
  std::vector<std::vector<std::string>> table{
      {"", "before us", "after us", "change", "noise us", "op", "scope"},
      toCells(total)};
  for (const Row &row : rows) {
    report["changes"].push_back(toJson(row));
    table.push_back(toCells(row));
  }
  PlainStream out;
  printTable(out, "lrrrrll", table);
  return asJson ? formatJsonDocument(report) : out.str();
}

} // namespace mlir::prof
