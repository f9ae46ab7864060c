#include "prof/Providers/TracedCosts.h"

#include "TraceMatcher.h"
#include "prof/Analysis/EmitDiagnostics.h"
#include "prof/Analysis/StepOptions.h"
#include "prof/Support/Host.h"
#include "prof/Support/Statistics.h"
#include "prof/Support/Text.h"

#include "mlir/IR/Builders.h"

namespace mlir::prof {

static OpCost summarize(const TraceMatcher::Samples &samples,
                        bool communicates) {
  std::vector<double> all;
  for (const std::vector<double> &rank : samples.timesUs)
    // A collective's event includes its wait for the other ranks.
    if (!communicates || all.empty() || rank.size() != all.size())
      llvm::append_range(all, rank);
    else
      for (auto [least, own] : llvm::zip(all, rank))
        least = std::min(least, own);
  double medianUs = getMedian(all);
  OpCost cost{CostSource::Traced, roundToDigits(medianUs, 7)};
  cost.samples = std::ssize(all);
  cost.kernelNames = samples.kernelNames;
  cost.timer = "trace";
  llvm::sort(all);
  cost.spread = medianUs > 0
                    ? (all[all.size() * 3 / 4] - all[all.size() / 4]) / medianUs
                    : 0;
  return cost;
}

static void applyMatches(CostUpdate &update, const TraceMatcher &matcher) {
  auto replace = [&](CallSiteId id, OpCost cost) {
    OpCost &before = update.table.costs[id];
    if (before.source == CostSource::Given)
      return;
    cost.executions = before.executions;
    cost.work = before.work.value_or(update.program.facts[id].work);
    cost.kernelWork = *cost.work;
    // The ops that were measured as part of its kernel refer to it.
    cost.kernel = before.kernel;
    cost.untracedUs = before.timeUs ? before.timeUs : before.untracedUs;
    before = std::move(cost);
  };
  for (const auto &[id, samples] : matcher.samples)
    replace(id, summarize(samples, isCollective(update.program.sites[id].op)));
  for (const auto &[id, kernel] : matcher.getFusedSites())
    replace(id, {.source = CostSource::Fused,
                 .timeUs = 0,
                 .basis = "part of " + kernel + " in the trace"});
}

static void reportMatches(Location location, const TraceMatcher &matcher,
                          Diagnostics &diagnostics) {
  auto share = [&](double timeUs) {
    return formatFixed(matcher.totalUs > 0 ? 100 * timeUs / matcher.totalUs : 0,
                       1) +
           "%";
  };
  diagnostics.note("matched " + share(matcher.matchedUs) +
                   " of the device time, to " +
                   std::to_string(matcher.samples.size()) + " ops");
  if (!matcher.hasNames())
    emitWarning(location, "no op has a name to match events by; ")
        << kHowToExportLocations;
  if (matcher.ambiguousUs > 0)
    emitWarning(location)
        << share(matcher.ambiguousUs)
        << " of the device time is left unmatched as ambiguous: names such as '"
        << matcher.ambiguousName
        << "' fit several ops. An .xplane.pb file or more name scopes tell "
           "them apart";
}

void warnOfMixedTimes(ModuleOp module, const CostTable &table) {
  StepHardware hardware = StepHardware::read(module);
  if (llvm::any_of(llvm::enumerate(table.costs), [&](auto entry) {
        return entry.value().isOtherHardware &&
               !isCollective(table.sites[entry.index()].op);
      }))
    emitWarning(UnknownLoc::get(module.getContext()))
        << "some ops were traced on a " << hardware.trace
        << " and others timed on a " << hardware.device
        << ", which make no real machine, so the totals leave the latter out";
}

LogicalResult addTracedCosts(ModuleOp module, const ImportedTraces &traces,
                             const std::string &database,
                             LoweringOptions options) {
  // The breakdowns need no program.
  std::unique_ptr<CostUpdate> update;
  std::optional<TraceMatcher> matcher;
  if (module.walk([](FunctionOpInterface) { return WalkResult::interrupt(); })
          .wasInterrupted()) {
    update = CostUpdate::begin(module, std::move(options));
    if (!update)
      return failure();
    // They are of the traces that these replace.
    for (OpCost &cost : update->table.costs)
      if (cost.source == CostSource::Traced || cost.isFusedInTrace())
        cost = {.executions = cost.executions,
                .work = cost.work,
                .untracedUs = cost.untracedUs,
                .reason = "it is not in the trace"};
    update->recount();
    matcher.emplace(*update);
  }
  Location nowhere = UnknownLoc::get(module.getContext());
  Diagnostics diagnostics = emitDiagnosticsTo(module.getContext());
  Builder b(module);
  NamedAttrList fields;
  try {
    trace::PhaseRules rules;
    std::vector<trace::Run> runs = trace::readRuns(
        traces.files, traces.options, &rules,
        [&](const std::string &text) { emitWarning(nowhere, text); },
        [&](const trace::Timeline &timeline) {
          if (matcher)
            matcher->add(timeline);
        });
    if (!database.empty())
      trace::storeMatmuls(runs, database, [&](const std::string &text) {
        diagnostics.note(text);
      });
    fields = traces.describe(module.getContext(), runs);
    if (runs.size() > 1 && matcher && !matcher->samples.empty())
      emitWarning(nowhere) << "the ops' times are medians over " << runs.size()
                           << " separate runs";
  } catch (const std::exception &error) {
    return emitError(nowhere, error.what());
  }
  if (matcher) {
    reportMatches(nowhere, *matcher, diagnostics);
    applyMatches(*update, *matcher);
    fields.set("matched_share",
               b.getF64FloatAttr(
                   matcher->totalUs > 0
                       ? roundToDigits(matcher->matchedUs / matcher->totalUs, 4)
                       : 0));
  }
  module->setAttr(kTracesAttr, fields.getDictionary(b.getContext()));
  if (update) {
    update->commit();
    warnOfMixedTimes(module, update->table);
  }
  return success();
}

} // namespace mlir::prof
