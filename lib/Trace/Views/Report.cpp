#include "prof/Trace/Report.h"
#include "prof/Support/Json.h"

#include "../Pattern.h"
#include "Cells.h"

#include "ReportPage.inc"

namespace mlir::prof::trace {

Report::Report(const std::string &title)
    : data{{"title", title},
           {"notes", Json::array()},
           {"views", Json::array()}} {}

static Json describeSketch(const Run &run) {
  const Digest *rank = run.ranks.data();
  if (Summary summary = summarize({&run, 1});
      run.graph && summary.straggler && summary.straggler->matters)
    rank = &*std::ranges::find(run.ranks, summary.straggler->origin,
                               [](const Digest &own) { return &own.origin; });
  if (!rank->sketch)
    return nullptr;
  Sketch sketch = *rank->sketch;
  if (run.graph)
    sketch.addCriticalPath(*run.graph, rank->origin);
  Json fields{{"step", sketch.step},
              {"rank", run.graph && run.ranks.size() > 1
                           ? getRankName(rank->origin)
                           : ""},
              {"time_us", sketch.timeUs},
              {"names", sketch.names},
              {"omitted_tracks", sketch.omittedTracks},
              {"tracks", Json::array()},
              {"host_ops", Json::array()}};
  auto round = [](double timeUs) { return std::round(timeUs * 1e3) / 1e3; };
  for (const Sketch::Track &track : sketch.tracks) {
    Json spans = Json::array();
    for (const Sketch::Span &span : track.spans)
      spans.push_back({round(span.startUs), round(span.endUs), span.name,
                       span.kind, span.count});
    fields["tracks"].push_back(
        {{"name", track.name}, {"spans", std::move(spans)}});
  }
  for (const auto &[name, op] : sketch.hostOps)
    fields["host_ops"].push_back({{"name", name},
                                  {"calls", std::round(op.calls)},
                                  {"time_us", round(op.timeUs)},
                                  {"critical_us", round(op.criticalUs)}});
  return fields;
}

void Report::addView(const std::string &kind, const std::vector<Run> &runs) {
  Json timelines = Json::array();
  for (const Run &run : runs)
    timelines.push_back(describeSketch(run));
  data["views"].push_back(
      {{"kind", kind},
       {"timelines", std::move(timelines)},
       {"steps", Json::parse(showSteps(runs, Format::Json))},
       {"phases", Json::parse(showPhases(runs, Format::Json))}});
  for (const Run &run : runs)
    for (const Digest &rank : run.ranks)
      for (const std::string &warning : rank.warnings)
        if (std::string note =
                (runs.size() > 1 ? run.name + ": " : "") + warning;
            std::ranges::count(data["notes"], Json(note)) == 0)
          data["notes"].push_back(note);
}

void Report::addKernels(const std::vector<Run> &runs) {
  static const Pattern kConvolves(
      "(?i)conv(olution|[123]d|$|[^e])|[dw]grad|fprop"),
      kMultiplies("(?i)gemm|matmul|nvjet|^cijk|dot_general|^dot|mm$|attention_("
                  "f|b)|flash|fmha");
  Json &rows = data["ops"]["rows"] = Json::array();
  for (const Run &run : runs)
    for (const KernelTimes &kernel : sumKernels(run)) {
      std::string op = kernel.path.substr(kernel.path.rfind('/') + 1);
      auto has = [&](const Pattern &pattern) {
        return pattern.matchesPart(op) || pattern.matchesPart(kernel.name);
      };
      rows.push_back({kernel.name, kernel.path, runs.size() > 1 ? run.name : "",
                      "traced", kernel.medianUs, roundMs(kernel.executions),
                      roundMs(kernel.stepMs * 1e3), nullptr, nullptr,
                      kernel.kind == "collective" ? "communication"
                      : kernel.kind == "copy"     ? "transfer"
                      : has(kConvolves)           ? "convolution"
                      : has(kMultiplies)          ? "contraction"
                                                  : "loop kernel"});
    }
}

std::string Report::render() const {
  // No name can then end the script that holds the data.
  std::string json;
  for (char c : formatJsonLine(data))
    json += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  std::string page = kPage;
  for (auto [marker, text] :
       {std::pair<std::string_view, std::string_view>("/*STYLE*/", kStyle),
        {"/*LIBRARY*/", kLibrary},
        {"/*SCRIPT*/", kScript},
        {"/*DATA*/", json}})
    page.replace(page.find(marker), marker.size(), text);
  return page;
}

} // namespace mlir::prof::trace
