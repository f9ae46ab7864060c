// What is on the critical path, and why the devices were idle.

#include "prof/Trace/CriticalPath.h"
#include "Cells.h"

#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"

#include <set>

namespace mlir::prof::trace {

static Json toJson(const Graph &graph, const Naming &naming) {
  auto getText = [&](uint32_t text) {
    return text == 0 || text == naming.name ? Json() : Json(graph.texts[text]);
  };
  return {{"cause", getNames(naming.cause).key},
          {"name", showName(graph, naming)},
          {"op", getText(naming.op)},
          {"scope", getText(naming.scope)},
          {"source", getText(naming.source)}};
}

/// A row has the scope and the source that most of its time has.
static Json listPath(const Run &run, const CriticalPath &path) {
  auto dropPlace = [](Naming own) {
    // Each kernel has one, and they have no cause but their number.
    return own.cause == Cause::KernelGap ? Naming{own.cause}
                                         : Naming{own.cause, own.name, own.op};
  };
  std::map<Naming, Naming> places;
  for (auto [naming, timeMs] : path.sum([](Naming own) { return own; }))
    if (naming.cause != Cause::KernelGap)
      places.try_emplace(dropPlace(naming), naming);
  Json rows = Json::array();
  for (auto [naming, timeMs] : path.sum(dropPlace)) {
    rows.push_back({{"run", run.name}, {"ms", roundMs(timeMs)}});
    rows.back().update(
        toJson(*run.graph, places.try_emplace(naming, naming).first->second));
  }
  return rows;
}

static Json listSources(const Graph &graph, const CriticalPath &path) {
  Json rows = Json::array();
  for (auto [naming, timeMs] : path.sum([](Naming own) {
         return own.source == 0 ? std::nullopt
                                : std::optional(Naming{.source = own.source});
       }))
    rows.push_back(
        {{"ms", roundMs(timeMs)}, {"source", graph.texts[naming.source]}});
  return rows;
}

/// Gaps of one cause are a row, which says where the longest is.
static Json describeIdleTime(const Graph &graph, const CriticalPath &path) {
  struct Sum {
    double timeMs = 0;
    int64_t count = 0;
    const Graph::IdleGap *longest = nullptr;
  };
  std::vector<IdleCause> causes = explainIdleGaps(graph, path.namings);
  std::map<std::pair<Naming, std::string>, Sum> sums;
  std::array<double, kCauses.size()> byCause{};
  std::set<std::pair<uint32_t, int>> deviceSteps;
  for (size_t i = 0; i < causes.size(); ++i) {
    const Graph::IdleGap &gap = graph.idleGaps[i];
    const IdleCause &cause = causes[i];
    bool isPlain = cause.naming.cause == Cause::KernelGap;
    Sum &sum = sums[{isPlain ? Naming{Cause::KernelGap} : cause.naming,
                     cause.blockingCall == Label::kNone
                         ? ""
                         : showCall(graph, path.namings, cause.blockingCall)}];
    sum.timeMs += toMs(gap.end - gap.start);
    ++sum.count;
    if (!sum.longest ||
        gap.end - gap.start > sum.longest->end - sum.longest->start)
      sum.longest = &gap;
    std::ranges::transform(byCause, cause.byCauseMs, byCause.begin(),
                           std::plus());
    deviceSteps.emplace(graph.steps[gap.step].rank, gap.device);
  }
  double steps = 0, totalMs = 0;
  for (const Graph::StepNodes &step : graph.steps)
    if (step.counts)
      steps += static_cast<double>(
          std::distance(deviceSteps.lower_bound({step.rank, 0}),
                        deviceSteps.lower_bound({step.rank + 1, 0})));
  std::vector<Json> rows;
  for (const auto &[key, sum] : sums) {
    const Graph::StepNodes &step = graph.steps[sum.longest->step];
    Json &row = rows.emplace_back(Json{{"ms", roundMs(sum.timeMs / steps)}});
    row["gaps"] = roundMs(static_cast<double>(sum.count) / steps);
    row.update(toJson(graph, key.first));
    row["blocking_call"] = key.second.empty() ? Json() : Json(key.second);
    row["longest"] = {
        {"ms", toMs(sum.longest->end - sum.longest->start)},
        {"step", step.name},
        {"rank", graph.ranks[step.rank].rank.value_or(0)},
        {"device", sum.longest->device},
        {"start_ms", toMs(sum.longest->start - graph.getStart(step))}};
    totalMs += sum.timeMs / steps;
  }
  std::ranges::stable_sort(rows, std::greater(), [](const Json &row) {
    return row["ms"].get<double>();
  });
  Json idle{{"ms", roundMs(totalMs)}};
  for (size_t i = 0; i < byCause.size(); ++i)
    idle["causes_ms"][kCauses[i].key] =
        roundMs(byCause[i] / std::max(steps, 1.0));
  idle["gaps"] = rows;
  return idle;
}

static Json describePath(const Run &run) {
  const Graph &graph = requireGraph(run);
  CriticalPath path(graph);
  Json report{{"run", run.name},
              {"step_ms", roundMs(path.stepMs)},
              {"unexplained_ms", roundMs(path.getUnexplainedMs())}};
  for (size_t i = 0; i < kCauses.size(); ++i)
    report["causes_ms"][kCauses[i].key] = roundMs(path.byCause[i]);
  for (size_t i = 0; i < graph.ranks.size(); ++i)
    report["ranks"].push_back({{"rank", graph.ranks[i].rank.value_or(0)},
                               {"ms", roundMs(path.byRank[i])}});
  report["path"] = listPath(run, path);
  report["sources"] = listSources(graph, path);
  report["idle"] = describeIdleTime(graph, path);
  return report;
}

static std::string getCell(const Json &row, const char *key, size_t length) {
  return row[key].is_null() ? "" : shorten(row[key], length);
}

static std::string showPlace(const Json &row) {
  std::string text;
  for (const char *key : {"op", "scope", "source"})
    if (!row[key].is_null())
      text += (text.empty() ? "" : ", ") + getCell(row, key, 70);
  return text;
}

static void printCauses(std::ostream &out, const Json &causes, double stepMs) {
  Table table;
  for (const CauseNames &cause : kCauses)
    if (double timeMs = causes[cause.key]; timeMs > 0)
      table.push_back({"  " + formatPercent(timeMs, stepMs),
                       formatFixed(timeMs, 3) + " ms", cause.title});
  printTable(out, "rrl", table);
}

static void print(std::ostream &out, const Json &report, size_t top) {
  double stepMs = report["step_ms"];
  out << makePrintable(report["run"].get<std::string>())
      << ": the critical path of a mean step, " << formatFixed(stepMs, 3)
      << " ms\n";
  printCauses(out, report["causes_ms"], stepMs);
  for (const Json &rank : report["ranks"])
    if (double timeMs = rank["ms"];
        report["ranks"].size() > 1 && timeMs >= stepMs / 20)
      out << formatPercent(timeMs, stepMs) << " of it is on rank "
          << rank["rank"] << "\n";
  Table table{{"share", "ms", "cause", "what", "where"}};
  for (const Json &row : report["path"])
    if (top == 0 || table.size() <= top)
      table.push_back({formatPercent(row["ms"], stepMs),
                       formatFixed(row["ms"], 3), row["cause"],
                       getCell(row, "name", 60), showPlace(row)});
  printTable(out << "\n", "rrlll", table);
  printOmitted(out, report["path"].size(), top);

  table = {{"share", "ms", "source"}};
  for (const Json &row : report["sources"])
    if (top == 0 || table.size() <= top)
      table.push_back({formatPercent(row["ms"], stepMs),
                       formatFixed(row["ms"], 3), getCell(row, "source", 200)});
  if (table.size() > 1)
    printTable(out << "\n", "rrl", table);
  printOmitted(out, report["sources"].size(), top);

  const Json &idle = report["idle"];
  if (idle["gaps"].empty())
    return;
  out << "\nA device is idle for " << formatFixed(idle["ms"], 3)
      << " ms a step, waiting for\n";
  printCauses(out, idle["causes_ms"], stepMs);
  table = {
      {"ms", "gaps", "longest", "cause", "what", "where", "blocking call"}};
  for (const Json &row : idle["gaps"])
    if (top == 0 || table.size() <= top)
      table.push_back({formatFixed(row["ms"], 3), formatFixed(row["gaps"], 1),
                       formatFixed(row["longest"]["ms"], 3), row["cause"],
                       getCell(row, "name", 50), showPlace(row),
                       getCell(row, "blocking_call", 120)});
  printTable(out << "\n", "rrrllll", table);
  printOmitted(out, idle["gaps"].size(), top);
}

std::string showCriticalPath(const std::vector<Run> &runs, Format format,
                             size_t top) {
  if (format == Format::Json)
    return toJsonText(runs, describePath);
  PlainStream out;
  Json rows = Json::array();
  for (const Run &run : runs) {
    Json report = describePath(run);
    rows.insert(rows.end(), report["path"].begin(), report["path"].end());
    print(out << (&run == runs.data() ? "" : "\n"), report, top);
  }
  return format == Format::Csv ? toCsv(rows, "run,ms") : out.str();
}

} // namespace mlir::prof::trace
