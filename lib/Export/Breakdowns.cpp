#include "prof/Export/Breakdowns.h"

#include "StepViews.h"
#include "prof/Providers/TracedCosts.h"
#include "prof/Trace/Views.h"

namespace mlir::prof {

static bool isRecorded(ModuleOp module, TimelineSource source) {
  return source == TimelineSource::Default ? module->hasAttr(kTracesAttr)
                                           : source == TimelineSource::Recorded;
}

FailureOr<std::vector<trace::Run>> getRuns(ModuleOp module,
                                           TimelineSource source,
                                           const trace::PhaseRules *rules,
                                           bool sketchesStep) {
  Location nowhere = UnknownLoc::get(module.getContext());
  if (!isRecorded(module, source)) {
    FailureOr<Prediction> prediction =
        Prediction::make(module, StepOptions::recall(module));
    if (failed(prediction))
      return failure();
    std::vector<trace::Run> runs{StepView(*prediction).makeRun(rules)};
    for (const std::string &warning : runs[0].ranks[0].warnings)
      emitWarning(nowhere, warning);
    return runs;
  }
  try {
    std::optional<ImportedTraces> traces = ImportedTraces::find(module);
    if (!traces)
      return emitError(
          nowhere, "the module has no recorded step; run --import-trace first");
    traces->options.sketchesStep = sketchesStep;
    // Importing gave the warnings, and JSON repeats them.
    return trace::readRuns(traces->files, traces->options, rules,
                           [](const std::string &) {});
  } catch (const std::exception &error) {
    return emitError(nowhere, error.what());
  }
}

FailureOr<std::string> renderTimeline(ModuleOp module, TimelineSource source,
                                      std::optional<int> rank) {
  if (!isRecorded(module, source)) {
    FailureOr<Prediction> prediction =
        Prediction::make(module, StepOptions::recall(module));
    if (failed(prediction))
      return failure();
    return trace::showTimeline(StepView(*prediction).makeTimeline());
  }
  FailureOr<std::vector<trace::Run>> runs =
      getRuns(module, source, /*rules=*/nullptr);
  if (failed(runs))
    return failure();
  Location nowhere = UnknownLoc::get(module.getContext());
  const trace::Run &run = runs->front();
  auto chosen = llvm::find_if(run.ranks, [&](const trace::Digest &each) {
    return !rank || each.origin.rank == rank;
  });
  if (chosen == run.ranks.end())
    return emitError(nowhere)
           << "'" << run.name << "' has no rank " << rank.value_or(0);
  if (runs->size() > 1 ||
      (!rank && run.ranks.back().origin.rank != chosen->origin.rank))
    emitWarning(nowhere) << "a timeline is of one process, and this is of '"
                         << chosen->origin.file << "'; rank= chooses another";
  trace::ReadOptions options =
      ImportedTraces::find(module).value_or(ImportedTraces()).options;
  options.perDevice = false;
  std::vector<trace::Timeline> inFile =
      trace::readTrace(chosen->origin.file, options);
  auto own = llvm::find_if(inFile, [&](const trace::Timeline &each) {
    return each.origin.rank == chosen->origin.rank;
  });
  trace::Timeline &timeline = own == inFile.end() ? inFile[0] : *own;
  timeline.origin.rank = chosen->origin.rank;
  return trace::showTimeline(timeline);
}

FailureOr<std::vector<trace::Run>> getPhases(ModuleOp module,
                                             TimelineSource source,
                                             const trace::PhaseRules &rules) {
  // The ops' own times are those of one microbatch.
  if (isRecorded(module, source) || StepOptions::recall(module).isPipelined())
    return getRuns(module, source, &rules);
  std::unique_ptr<CostUpdate> costs = CostUpdate::begin(module, {});
  if (!costs)
    return failure();
  costs->recount();
  const CostTable &table = costs->table;
  const CallSiteTree &sites = table.sites;
  std::deque<trace::Place> places;
  std::vector<double> timesMs;
  int64_t unknownOps = 0;
  bool hasScopes = false;
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    if (!table.hasRow(id))
      continue;
    trace::Place &place = places.emplace_back();
    place.name = sites[id].op->getName().getStringRef();
    place.kind = isCollective(sites[id].op) ? "collective" : "compute";
    place.addPath(getScope(sites, id), /*hasDepths=*/true);
    place.types.push_back(place.name);
    hasScopes |= !place.scopes.empty();
    unknownOps += !cost.isInTotal();
    timesMs.push_back(cost.getStepUs() / 1e3);
  }
  Location nowhere = UnknownLoc::get(module.getContext());
  if (!hasScopes)
    return emitError(nowhere,
                     "phases are found by name scopes, and no op has one; ")
           << kHowToExportLocations;
  if (unknownOps == std::ssize(places))
    return emitError(nowhere, "the module has no costs; run --measure-op-cost "
                              "or --import-trace first");

  trace::Digest digest{.origin = {.file = getSourceFile(module)},
                       .steps = {{}}};
  for (const std::string &name : rules.getPhases())
    digest.phases.push_back({name});
  for (auto [phase, timeMs] :
       llvm::zip(rules.assign(places, digest.origin), timesMs))
    digest.phases[phase].inStepsMs = digest.phases[phase].totalMs += timeMs;
  if (int64_t loops = table.getTotals()[0].uncountedLoops;
      unknownOps + loops > 0)
    emitWarning(nowhere,
                digest.warnings.emplace_back(
                    "the phases are lower bounds: " +
                    std::to_string(unknownOps) + " ops have no cost, and " +
                    std::to_string(loops) + " loops no trip count"));
  return std::vector<trace::Run>{{digest.origin.file, {digest}}};
}

} // namespace mlir::prof
