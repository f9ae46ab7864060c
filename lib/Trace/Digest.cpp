#include "prof/Trace/Digest.h"

#include "prof/Support/Text.h"

#include <algorithm>
#include <cmath>
#include <future>

namespace mlir::prof::trace {

int64_t Digest::countSteps() const {
  return std::ranges::count_if(steps,
                               [&](const Step &step) { return counts(step); });
}

static void addPlaces(Digest &digest, const Timeline &timeline,
                      const PhaseRules &rules) {
  std::vector<uint32_t> work;
  for (uint32_t i = 0; i < timeline.events.size(); ++i)
    if (timeline.events[i].isWork &&
        timeline.events[i].step != Event::kExcluded)
      work.push_back(i);
  std::ranges::stable_sort(
      work, {}, [&](uint32_t i) { return timeline.events[i].start; });
  std::unordered_map<uint32_t, double> shares = shareHostTime(timeline);
  PlaceFinder finder(timeline);
  std::vector<PhaseRow> byPlace;
  std::vector<size_t> kernelOfPlace;
  std::map<std::array<std::string, 4>, size_t> kernels;
  for (uint32_t position : work) {
    const Event &event = timeline.events[position];
    uint32_t number = finder.find(position);
    if (const Place &place = finder.places[number]; number == byPlace.size()) {
      byPlace.emplace_back();
      const std::string &group = timeline.getOp(event).processGroup;
      auto [entry, isNew] = kernels.try_emplace(
          {place.name, place.path, place.kind, group}, kernels.size());
      kernelOfPlace.push_back(entry->second);
      if (isNew)
        digest.kernels.push_back({place.name, place.path, place.kind, group});
    }
    auto share = shares.find(position);
    double timeMs =
        share == shares.end() ? toMs(event.getDuration()) : share->second / 1e6;
    byPlace[number].totalMs += timeMs;
    if (event.step >= 0 && digest.counts(timeline.steps[event.step])) {
      byPlace[number].inStepsMs += timeMs;
      digest.kernels[kernelOfPlace[number]].durations.push_back(
          share == shares.end() ? event.getDuration()
                                : std::llround(share->second));
    }
  }
  std::erase_if(digest.kernels,
                [](const KernelRow &row) { return row.durations.empty(); });

  for (const std::string &name : rules.getPhases())
    digest.phases.push_back({name});
  std::vector<size_t> phases = rules.assign(finder.places, timeline.origin);
  double totalMs = 0, namelessMs = 0;
  for (size_t number = 0; number < phases.size(); ++number) {
    digest.phases[phases[number]].totalMs += byPlace[number].totalMs;
    digest.phases[phases[number]].inStepsMs += byPlace[number].inStepsMs;
    totalMs += byPlace[number].totalMs;
    if (const Place &place = finder.places[number];
        place.types.empty() && place.kind == "compute" &&
        timeline.origin.hardware != "TPU" &&
        phases[number] + 1 == digest.phases.size())
      namelessMs += byPlace[number].totalMs;
  }
  if (namelessMs > totalMs / 4)
    digest.warnings.push_back(
        formatFixed(100 * namelessMs / totalMs, 0) +
        "% of the work does not say which op it is of, so its phase is "
        "other; " +
        (isKineto(timeline.origin.producer)
             ? "record the CPU's activity too, and without CUDA graphs"
         : timeline.hloModules.empty() || timeline.origin.hardware == "CPU"
             ? "the .xplane.pb file has the names"
             : "record whole steps, or with "
               "XLA_FLAGS=--xla_gpu_enable_command_buffer= to keep kernels out "
               "of CUDA graphs"));
}

Digest makeDigest(const Timeline &timeline, const PhaseRules *rules,
                  bool listsIdleGaps) {
  // Reading is over, so a core is free. For a large trace, memory matters more.
  constexpr size_t kMostEventsAtOnce = 200'000;
  std::future<std::optional<Graph>> graph;
  if (timeline.process || !timeline.origin.device)
    graph = std::async(
        timeline.events.size() <= kMostEventsAtOnce ? std::launch::async
                                                    : std::launch::deferred,
        buildGraph, std::cref(timeline.process ? *timeline.process : timeline),
        listsIdleGaps);
  Digest digest{.origin = timeline.origin,
                .stepBasis = timeline.stepBasis,
                .verdict = timeline.verdict,
                .warnings = timeline.warnings,
                .excludedEvents = timeline.excludedEvents,
                .excludedTime = timeline.excludedTime,
                .steps = breakDownSteps(timeline),
                .choice = StepChoice(timeline.steps),
                .use = measureDeviceUse(timeline)};
  for (const Event &event : timeline.events)
    if (event.isWork) {
      ++digest.workEvents;
      __builtin_add_overflow(digest.workTime, event.getDuration(),
                             &digest.workTime);
    }
  if (digest.choice.areAllFlagged)
    digest.warnings.emplace_back(
        "every step is flagged, so the summary takes them anyway");
  if (rules) {
    addPlaces(digest, timeline, *rules);
    addShapedCalls(digest, timeline);
  }
  if (graph.valid())
    digest.graph = graph.get();
  return digest;
}

} // namespace mlir::prof::trace
