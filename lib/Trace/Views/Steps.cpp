#include "Cells.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"

namespace mlir::prof::trace {

static Json listSteps(const std::vector<Run> &runs) {
  Json rows = Json::array();
  for (const Run &run : runs)
    for (const Digest &rank : run.ranks)
      for (const StepRow &step : rank.steps) {
        Json row{{"name", step.name},
                 {"run", run.name},
                 {"rank", rank.origin.rank.value_or(0)},
                 {"step_ms", toMs(step.getLength())}};
        for (size_t i = 0; i < kColumns.size(); ++i)
          row[kColumns[i].key + std::string("_ms")] = toMs(step.columns[i]);
        row["device"] = orNull(rank.origin.device);
        row["flag"] = step.flag.empty() ? Json() : Json(step.flag);
        rows.push_back(std::move(row));
      }
  return rows;
}

static Json toJson(const DeviceUse &use) {
  auto percent = [](Nanoseconds part, Nanoseconds whole) {
    return whole > 0 ? Json(roundMs(100 * toMs(part) / toMs(whole))) : Json();
  };
  return {{"device_span_ms", toMs(use.span)},
          {"idle_ms", toMs(use.idle)},
          {"idle_percent", percent(use.idle, use.span)},
          {"compute_ms", toMs(use.compute)},
          {"communication_ms", toMs(use.communication)},
          {"overlap_percent", percent(use.overlapped, use.communication)}};
}

static Json toJson(const Summary &summary) {
  auto describe = [&](const Statistics &times) {
    return summary.steps == 0 ? Json()
                              : Json{{"mean", roundMs(times.mean)},
                                     {"stddev", roundMs(times.deviation)},
                                     {"min", times.min},
                                     {"max", times.max},
                                     {"median", roundMs(times.median)}};
  };
  Json fields{{"steps", summary.steps}, {"step_ms", describe(summary.step)}};
  for (size_t i = 0; i < kColumns.size(); ++i)
    fields[kColumns[i].key + std::string("_ms")] = describe(summary.columns[i]);
  fields.update(toJson(summary.use));
  fields["incomplete"] = summary.isIncomplete;
  fields["missing_ranks"] = summary.missingRanks;
  fields["straggler"] = nullptr;
  if (const auto &late = summary.straggler)
    fields["straggler"] = {{"rank", late->origin->rank.value_or(0)},
                           {"device", orNull(late->origin->device)},
                           {"own_ms", roundMs(late->ownMs)},
                           {"others_ms", roundMs(late->othersMs)},
                           {"matters", late->matters}};
  return fields;
}

static Json toJson(const Bottlenecks &found) {
  Json fields, advice = Json::object();
  for (const Verdict &verdict : found.verdicts) {
    fields[verdict.topic] = verdict.level;
    if (!verdict.advice.empty())
      advice[verdict.topic] = verdict.advice;
  }
  fields["advice"] = advice;
  fields["next_step"] = found.nextStep;
  return fields;
}

static Json toJson(const Digest &rank) {
  const Origin &origin = rank.origin;
  Json fields{{"file", origin.file},
              {"rank", origin.rank.value_or(0)},
              {"device", orNull(origin.device)},
              {"producer", getName(origin.producer)},
              {"hardware", origin.hardware},
              {"device_model", origin.deviceModel},
              {"step_basis", rank.stepBasis},
              {"excluded_events", rank.excludedEvents},
              {"excluded_ms", toMs(rank.excludedTime)},
              {"warnings", rank.warnings}};
  fields.update(toJson(rank.use));
  return fields;
}

static Json makeJson(const std::vector<Run> &runs) {
  Summary whole = summarize(runs);
  Bottlenecks pooled = findBottlenecks(whole, runs);
  Json report{{"steps", listSteps(runs)},
              {"summary", toJson(whole)},
              {"bottlenecks", toJson(pooled)},
              {"advice", toJson(pooled.changes)}};
  for (const Run &run : runs) {
    Summary summary = summarize({&run, 1});
    Bottlenecks found =
        runs.size() == 1 ? pooled : findBottlenecks(summary, {&run, 1});
    Json ranks;
    for (const Digest &rank : run.ranks)
      ranks.push_back(toJson(rank));
    report["runs"].push_back({{"name", run.name},
                              {"summary", toJson(summary)},
                              {"bottlenecks", toJson(found)},
                              {"advice", toJson(found.changes)},
                              {"ranks", ranks}});
  }
  return report;
}

static Json makeChartProperties(const std::vector<Run> &runs) {
  Summary summary = summarize(runs);
  Bottlenecks found = findBottlenecks(summary, runs);
  Json properties{{"hardware_type",
                   summary.hardware == "CPU" ? "CPU_ONLY" : summary.hardware},
                  {"input_conclusion", found.get("input").advice},
                  {"summary_nextstep", found.nextStep},
                  {"steptime_ms_average", formatFixed(summary.step.mean, 1)},
                  {"steptime_ms_standard_deviation",
                   formatFixed(summary.step.deviation, 1)},
                  {"steptime_ms_minimum", formatFixed(summary.step.min, 1)},
                  {"steptime_ms_maximum", formatFixed(summary.step.max, 1)}};
  for (size_t i = 0; i < kColumns.size(); ++i) {
    std::string name = kColumns[i].chartProperty;
    properties[name + "_time_ms_avg"] = formatFixed(summary.columns[i].mean, 1);
    properties[name + "_time_ms_sdv"] =
        formatFixed(summary.columns[i].deviation, 1);
  }
  for (std::string topic :
       {"device_collectives", "kernel_launch", "all_other"}) {
    properties[topic + "_bottleneck"] = found.get(topic).level;
    properties[topic + "_statement"] = found.get(topic).advice;
  }
  return properties;
}

/// A Google Charts `DataTable`.
static Json makeChart(const std::vector<Run> &runs) {
  Json columns{{{"id", "stepnum"}, {"label", "Step"}, {"type", "string"}}};
  for (const ColumnNames &column : kColumns)
    columns.push_back({{"id", column.chartColumn},
                       {"label", column.title},
                       {"type", "number"}});
  columns.push_back({{"id", "tooltip"},
                     {"label", "tooltip"},
                     {"type", "string"},
                     {"p", {{"role", "tooltip"}}}});
  Json rows = Json::array();
  for (const Run &run : runs)
    for (const Digest &rank : run.ranks)
      for (const StepRow &step : rank.steps) {
        std::string name =
            (runs.size() > 1 ? run.name + ", " : "") +
            (run.ranks.size() > 1 ? getRankName(rank.origin) + ", " : "") +
            step.name;
        std::string tooltip =
            name + ": " + formatFixed(toMs(step.getLength()), 2) + " ms";
        Json cells{{{"v", name}}};
        for (size_t i = 0; i < kColumns.size(); ++i) {
          cells.push_back({{"v", toMs(step.columns[i])}});
          tooltip += "\n" +
                     (kColumns[i].title +
                      (": " + formatFixed(toMs(step.columns[i]), 2))) +
                     " ms";
        }
        cells.push_back(
            {{"v", step.flag.empty() ? tooltip
                                     : tooltip + "\nFlagged: " + step.flag}});
        rows.push_back({{"c", cells}});
      }
  return {{"cols", columns}, {"rows", rows}, {"p", makeChartProperties(runs)}};
}

static void printSteps(std::ostream &out, const Run &run,
                       const Summary &summary) {
  constexpr size_t kMostRows = 40;
  Table table{{"ms", "step", "compute", "d2d", "collectives", "host", "launch",
               "input", "output", "compile", "other", ""}};
  size_t hidden = 0;
  for (const Digest &rank : run.ranks)
    for (const StepRow &step : rank.steps) {
      if (table.size() > kMostRows) {
        ++hidden;
        continue;
      }
      auto &row = table.emplace_back();
      row = {(run.ranks.size() > 1 ? getRankName(rank.origin) + ": " : "") +
                 shorten(step.name, 40),
             formatFixed(toMs(step.getLength()), 3)};
      for (Nanoseconds time : step.columns)
        row.push_back(formatFixed(toMs(time), 3));
      row.push_back(step.flag.empty()
                        ? ""
                        : (rank.counts(step) ? "flagged: " : "left out: ") +
                              step.flag);
    }
  if (hidden > 0)
    table.push_back({"(" + std::to_string(hidden) + " more in CSV)"});
  for (auto [title, field] : {std::pair("mean", &Statistics::mean),
                              {"median", &Statistics::median},
                              {"deviation", &Statistics::deviation},
                              {"minimum", &Statistics::min},
                              {"maximum", &Statistics::max}}) {
    table.push_back({title, formatFixed(summary.step.*field, 3)});
    for (const Statistics &column : summary.columns)
      table.back().push_back(formatFixed(column.*field, 3));
  }
  table.push_back({"share", ""});
  for (const Statistics &column : summary.columns)
    table.back().push_back(formatPercent(column.mean, summary.step.mean));
  printTable(out, "lrrrrrrrrrrl", table);
}

static void printRun(std::ostream &out, const Run &run) {
  Summary summary = summarize({&run, 1});
  const Origin &origin = run.ranks[0].origin;
  out << makePrintable(run.name) << ": " << getName(origin.producer) << " on "
      << makePrintable(origin.deviceModel.empty() ? origin.hardware
                                                  : origin.deviceModel)
      << "\nSteps: " << makePrintable(run.ranks[0].stepBasis) << "\n\n";
  if (summary.steps > 0)
    printSteps(out, run, summary);
  out << "\n";
  const DeviceUse &use = summary.use;
  if (use.span > 0)
    out << "Idle: " << formatPercent(toMs(use.idle), toMs(use.span))
        << " of the time from the first device op to the last\n";
  if (use.communication > 0)
    out << "Overlap: compute hides "
        << formatPercent(toMs(use.overlapped), toMs(use.communication))
        << " of the communication\n";
  if (const auto &late = summary.straggler)
    out << "Straggler: "
        << (summary.missingRanks > 0
                ? "unknown, as ranks are missing; the slowest here is "
            : late->matters ? ""
                            : "none; the slowest is ")
        << late->name << ", with " << formatFixed(late->ownMs, 3)
        << " ms a step outside collectives against "
        << formatFixed(late->othersMs, 3) << " ms for the others\n";
  Bottlenecks found = findBottlenecks(summary, {&run, 1});
  Table table;
  for (const Verdict &verdict : found.verdicts)
    table.push_back({"  " + verdict.topic, verdict.level, verdict.advice});
  out << "Bottlenecks:\n";
  printTable(out, "lll", table);
  out << "Next step: " << makePrintable(found.nextStep) << "\n";
  printAdvice(out, found.changes);
}

std::string showSteps(const std::vector<Run> &runs, Format format) {
  if (format == Format::Csv)
    return toCsv(listSteps(runs), "name,run,rank,step_ms");
  if (format != Format::Text)
    return toJsonText(format == Format::Json ? makeJson(runs)
                                             : makeChart(runs));
  PlainStream out;
  Table overview{{"run", "timelines", "steps", "mean ms", "largest column"}};
  for (const Run &run : runs) {
    printRun(out << (overview.size() > 1 ? "\n" : ""), run);
    Summary summary = summarize({&run, 1});
    auto *largest =
        std::ranges::max_element(summary.columns, {}, &Statistics::mean);
    overview.push_back(
        {run.name, std::to_string(run.ranks.size()),
         std::to_string(summary.steps), formatFixed(summary.step.mean, 3),
         kColumns[largest - summary.columns.data()].key +
             (" " + formatPercent(largest->mean, summary.step.mean))});
  }
  if (runs.size() > 1)
    printTable(out << "\n", "lrrrl", overview);
  return out.str();
}

} // namespace mlir::prof::trace
