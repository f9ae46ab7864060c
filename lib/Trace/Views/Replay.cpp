// A replay's figures, and the advice that replays give.

#include "Cells.h"

#include "prof/Support/Locale.h"
#include "prof/Support/Terminal.h"
#include "prof/Trace/CriticalPath.h"

namespace mlir::prof::trace {

Json toJson(const std::vector<Advice> &changes) {
  Json rows = Json::array();
  for (const Advice &advice : changes)
    rows.push_back({{"topic", advice.topic},
                    {"saves_ms", roundMs(advice.savesMs)},
                    {"finding", advice.finding},
                    {"change", advice.change},
                    {"replay_options", advice.whatIf.formatOptions()}});
  return rows;
}

void printAdvice(std::ostream &out, const std::vector<Advice> &changes) {
  if (!changes.empty())
    out << "\nChanges, by what a replay with each alone saves of a step:\n";
  for (const Advice &advice : changes) {
    std::string saved = formatFixed(advice.savesMs, 3) + " ms", indent(16, ' ');
    saved.insert(0, 14 - std::min<size_t>(saved.size(), 14), ' ');
    out << saved << "  " << makePrintable(advice.finding) << "\n"
        << indent << advice.change << "\n"
        << indent << "replay " << makePrintable(advice.whatIf.formatOptions())
        << "\n";
  }
}

static Json describe(const Run &run, const WhatIf &whatIf, const Warn &warn) {
  const Graph &graph = requireGraph(run);
  Replay result = replay(graph, whatIf);
  CriticalPath path(graph);
  Json steps = Json::array(), unexplained = Json::object();
  for (const Replay::StepTimes &own : result.steps) {
    const Graph::StepNodes &step = graph.steps[own.step];
    steps.push_back(
        {{"name", step.name},
         {"run", run.name},
         {"rank", graph.ranks[step.rank].rank.value_or(0)},
         {"recorded_ms", roundMs(own.recordedMs)},
         {"replayed_ms", roundMs(own.replayedMs)},
         {"predicted_ms", roundMs(own.predictedMs)},
         {"unexplained_ms", roundMs(path.unexplainedMs[own.step])}});
  }
  for (auto cause = static_cast<size_t>(Cause::Peers); cause < kCauses.size();
       ++cause)
    unexplained[kCauses[cause].key] = roundMs(path.byCause[cause]);
  if (!whatIf.formatOptions().empty() &&
      path.getUnexplainedMs() > path.stepMs / 10)
    result.warnings.push_back(
        formatPercent(path.getUnexplainedMs(), path.stepMs) +
        " of the step is unexplained, and stays as recorded unless --without "
        "removes it; if the change would shorten that too, it gains more");
  if (result.predictedMs < result.replayedMs &&
      path.get(Cause::Input) > path.stepMs / 10 &&
      std::ranges::count(whatIf.without, "input") == 0)
    result.notes.emplace_back(
        "a loader is known to deliver at its own pace only if it is PyTorch's "
        "DataLoader, or stacks show it waiting on a queue; if another that "
        "prefetches is late here, the step gains less");
  if (std::abs(result.replayedMs - result.recordedMs) > result.recordedMs / 50)
    throw Error(
        "'" + run.name +
        "' cannot be replayed: its events contradict each other, and give "
        "a step of " +
        formatFixed(result.replayedMs, 3) + " ms for one of " +
        formatFixed(result.recordedMs, 3));
  for (const std::string &warning : result.warnings)
    warn(run.name + ": " + warning);
  return {{"run", run.name},
          {"recorded_ms", roundMs(result.recordedMs)},
          {"replayed_ms", roundMs(result.replayedMs)},
          {"predicted_ms", roundMs(result.predictedMs)},
          {"steady",
           result.steady
               ? Json{{"replayed_ms", roundMs(result.steady->replayedMs)},
                      {"predicted_ms", roundMs(result.steady->predictedMs)}}
               : Json()},
          {"what_if", whatIf.formatOptions()},
          {"unexplained_ms", roundMs(path.getUnexplainedMs())},
          {"unexplained", unexplained},
          {"notes", result.notes},
          {"warnings", result.warnings},
          {"steps", steps}};
}

static std::vector<std::string> showPrediction(const std::string &title,
                                               const Json &times,
                                               const std::string &rest) {
  double replayedMs = times["replayed_ms"], predictedMs = times["predicted_ms"];
  return {title, formatFixed(predictedMs, 3) + " ms",
          formatPercent(std::abs(replayedMs - predictedMs), replayedMs) +
              (predictedMs > replayedMs ? " more, " : " less, ") + rest};
}

static void print(std::ostream &out, const Json &replay) {
  double recordedMs = replay["recorded_ms"], replayedMs = replay["replayed_ms"];
  out << makePrintable(replay["run"].get<std::string>()) << ": the mean of "
      << replay["steps"].size() << " steps\n";
  Table table{{"recorded", formatFixed(recordedMs, 3) + " ms", ""},
              {"replayed", formatFixed(replayedMs, 3) + " ms", ""}};
  for (const CauseNames &cause : kCauses)
    if (double timeMs = replay["unexplained"].value(cause.key, 0.0); timeMs > 0)
      table.push_back({"  of which", formatFixed(timeMs, 3) + " ms",
                       formatPercent(timeMs, recordedMs) + " " + cause.title});
  if (std::string options = replay["what_if"]; !options.empty()) {
    table.push_back(showPrediction("predicted", replay, "with " + options));
    if (const Json &steady = replay["steady"]; !steady.is_null())
      table.push_back(
          showPrediction("  steady", steady, "over the steps after the first"));
  }
  printTable(out, "lrl", table);
  for (const Json &note : replay["notes"])
    out << "Note: " << makePrintable(note.get<std::string>()) << ".\n";
}

std::string showReplay(const std::vector<Run> &runs, const WhatIf &whatIf,
                       Format format, const Warn &warn) {
  if (format == Format::Json)
    return toJsonText(
        runs, [&](const Run &run) { return describe(run, whatIf, warn); });
  PlainStream out;
  Json steps = Json::array();
  for (const Run &run : runs) {
    Json replay = describe(run, whatIf, warn);
    steps.insert(steps.end(), replay["steps"].begin(), replay["steps"].end());
    print(out << (&run == runs.data() ? "" : "\n"), replay);
    if (format == Format::Text && whatIf.formatOptions().empty())
      printAdvice(out, advise(*run.graph));
  }
  return format == Format::Csv ? toCsv(steps, "name") : out.str();
}

} // namespace mlir::prof::trace
