#include "Cells.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"

namespace mlir::prof::trace {

static double getTotalMs(const PhaseTimes &times) {
  double totalMs = 0;
  for (const PhaseRow &phase : times.phases)
    totalMs += phase.totalMs;
  return totalMs;
}

static Json toJson(const PhaseTimes &times) {
  Json fields{{"total_ms", roundMs(getTotalMs(times))}};
  for (const PhaseRow &phase : times.phases)
    fields["phases"][phase.name] = roundMs(phase.totalMs);
  fields["steps"] = times.steps;
  for (const PhaseRow &phase : times.phases)
    fields["per_step_ms"][phase.name] =
        times.steps > 0 ? Json(roundMs(phase.inStepsMs)) : Json();
  return fields;
}

static void printPhases(std::ostream &out, const PhaseTimes &times) {
  out << makePrintable(times.run) << ": " << formatFixed(getTotalMs(times), 3)
      << " ms of work\n";
  Table table{{"phase", "share", "total ms", "ms a step"}};
  for (const PhaseRow &phase : times.phases)
    table.push_back({phase.name,
                     formatPercent(phase.totalMs, getTotalMs(times)),
                     formatFixed(phase.totalMs, 3),
                     times.steps > 0 ? formatFixed(phase.inStepsMs, 3) : "-"});
  printTable(out, "lrrr", table);
}

std::string showPhases(const std::vector<Run> &runs, Format format) {
  Json report = toJson(sumPhases(runs)), rows;
  PlainStream out;
  for (const Run &run : runs) {
    PhaseTimes times = sumPhases({&run, 1});
    Json own = toJson(times), row{{"run", run.name}};
    row.update(own["phases"]);
    row["total_ms"] = own["total_ms"];
    row["steps"] = times.steps;
    rows.push_back(row);
    own["name"] = run.name;
    own["warnings"] = Json::array();
    for (const Digest &rank : run.ranks)
      for (const std::string &warning : rank.warnings)
        own["warnings"].push_back(warning);
    report["runs"].push_back(own);
    printPhases(out << (rows.size() > 1 ? "\n" : ""), times);
  }
  return format == Format::Json  ? toJsonText(report)
         : format == Format::Csv ? toCsv(rows, "run")
                                 : out.str();
}

} // namespace mlir::prof::trace
