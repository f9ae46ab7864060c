// Divides a timeline into steps. docs/traces.md states the rules.

#include "../Intervals.h"
#include "Formats.h"
#include "Repeats.h"

#include "prof/Support/Text.h"

#include <algorithm>
#include <set>

namespace mlir::prof::trace {
namespace {

class StepFinder {
public:
  explicit StepFinder(Timeline &timeline) : timeline(timeline) {}
  void run();

private:
  void chooseMarkers();
  std::vector<Marker> joinDeviceMarkers(const std::vector<Marker> &all);
  int32_t findMarker(Nanoseconds time) const;
  int32_t findOwner(const Event &event) const;
  void setSpans();

  void reportExcludedWork();
  void reportWorkOutsideSteps();
  void flagEmptyLastStep();
  void flagUntimedMarkers();

  /// Whether it is asynchronous, so that it belongs where it was launched.
  bool isQueued(const Event &event) const {
    return event.activity <= Activity::CollectiveSpan &&
           (timeline.getDevice(event) >= 0 ||
            event.activity == Activity::HostKernel);
  }

  Timeline &timeline;
  std::vector<Marker> markers;
  std::map<int32_t, int32_t> stepsByGroup;
  /// Pairs of a group and a device whose share of it ran at another time.
  std::set<std::pair<int32_t, int>> apart;
  bool areRecorded = true, needsLaunch = false;
};

} // namespace

static std::string getStepName(const Op &op) {
  if (op.name == "TraceContext" && !op.stepNumber.empty())
    return op.stepNumber;
  return op.stepNumber.empty() || op.name.ends_with(" " + op.stepNumber)
             ? op.name
             : op.name + " " + op.stepNumber;
}

/// Threads that mark one step at the same time share it.
static std::vector<Marker> joinHostMarkers(const std::vector<Marker> &all) {
  std::vector<Marker> joined;
  for (const Marker &marker : all)
    if (!joined.empty() && marker.start < joined.back().end &&
        (marker.name == joined.back().name || marker.end <= joined.back().end))
      joined.back().end = std::max(joined.back().end, marker.end);
    else
      joined.push_back(marker);
  return joined;
}

/// Like XProf, takes the longest of the devices' markers of a step.
std::vector<Marker>
StepFinder::joinDeviceMarkers(const std::vector<Marker> &all) {
  std::map<std::tuple<int32_t, std::string, int>, std::vector<Marker>> bySteps;
  std::map<std::tuple<int32_t, std::string, int>, int> repeats;
  for (const Marker &marker : all)
    bySteps[{marker.group, marker.name,
             repeats[{marker.group, marker.name, marker.device}]++}]
        .push_back(marker);
  std::vector<Marker> joined;
  for (const auto &[step, own] : bySteps) {
    joined.push_back(std::ranges::max(own, {}, [](const Marker &marker) {
      return marker.end - marker.start;
    }));
    for (const Marker &other : own)
      if (other.end < joined.back().start || other.start > joined.back().end)
        apart.emplace(other.group, other.device);
  }
  std::ranges::sort(joined, {}, &Marker::start);
  if (!apart.empty())
    timeline.warnings.push_back(
        "the devices ran a step at different times, so only the one that took "
        "longest counts; per-device shows each");
  return joined;
}

void StepFinder::chooseMarkers() {
  std::vector<Marker> onHost, onDevices;
  bool hasLaunches = false, hasGroups = false;
  for (const Event &event : timeline.events) {
    int device = timeline.getDevice(event);
    if (event.activity == Activity::Marker)
      (device < 0 ? onHost : onDevices)
          .push_back({getStepName(timeline.getOp(event)), event.start,
                      event.end, event.step, device});
    hasLaunches |= event.isWork && event.link != Event::kNoLink;
    hasGroups |= event.isWork && event.step >= 0;
  }
  std::ranges::stable_sort(onHost, {}, &Marker::start);
  std::ranges::stable_sort(onDevices, {}, &Marker::start);
  onHost = joinHostMarkers(onHost);
  // The host's marker is the step unless the work cannot be traced to it.
  bool leadsToWork =
      hasLaunches || (hasGroups && !onHost.empty() && onHost[0].group >= 0);
  auto isHeldByHost = [&](const Marker &marker) {
    return std::ranges::any_of(onHost, [&](const Marker &outer) {
      return outer.start <= marker.start && marker.end <= outer.end;
    });
  };
  if (!onHost.empty() &&
      (onDevices.empty() || (leadsToWork && isHeldByHost(onDevices[0])) ||
       std::ranges::all_of(onDevices, isHeldByHost))) {
    markers = onHost;
    timeline.stepBasis = "the host's markers";
    needsLaunch = hasLaunches;
  } else if (!onDevices.empty()) {
    markers = joinDeviceMarkers(onDevices);
    timeline.stepBasis = "the devices' markers";
  } else {
    markers = inferMarkers(timeline);
    areRecorded = false;
  }
  for (const Marker &marker : markers)
    if (marker.group >= 0)
      stepsByGroup[marker.group] =
          static_cast<int32_t>(&marker - markers.data());
  // Joined recordings repeat their groups.
  if (stepsByGroup.size() < markers.size())
    stepsByGroup.clear();
}

/// What happens between two markers belongs to the second, as its time does.
int32_t StepFinder::findMarker(Nanoseconds time) const {
  auto next = std::ranges::upper_bound(markers, time, {}, &Marker::start);
  if (next == markers.begin())
    return Event::kNoStep;
  if (time < next[-1].end || (time == next[-1].end && next == markers.end()))
    --next;
  return next == markers.end() ? Event::kNoStep
                               : static_cast<int32_t>(next - markers.begin());
}

int32_t StepFinder::findOwner(const Event &event) const {
  if (!isQueued(event))
    return findMarker(event.start);
  if (event.step >= 0 &&
      apart.contains({event.step, timeline.getDevice(event)}))
    return Event::kNoStep;
  if (auto found = stepsByGroup.find(event.step); found != stepsByGroup.end())
    return found->second;
  if (markers[0].device >= 0)
    return findMarker(event.start + event.getDuration() / 2);
  if (event.link == Event::kNoLink)
    return needsLaunch && event.activity != Activity::HostKernel
               ? Event::kExcluded
               : findMarker(event.start);
  Nanoseconds launch = getLaunchTime(timeline, event);
  return areRecorded && launch < markers[0].start &&
                 event.end > markers[0].start
             ? Event::kExcluded
             : findMarker(launch);
}

void StepFinder::setSpans() {
  // A marker that is made for the whole trace may outlast the host's events.
  Nanoseconds hostEnd = markers[0].start;
  for (const Event &event : timeline.events)
    if (timeline.getDevice(event) < 0 && event.activity != Activity::HostKernel)
      hostEnd = std::max(hostEnd, event.end);
  for (const Marker &marker : markers)
    timeline.steps.push_back(
        {.name = marker.name,
         .start = marker.start,
         .end = marker.end,
         .hostEnd = marker.device < 0
                        ? std::optional(std::min(marker.end, hostEnd))
                        : std::nullopt});
  for (const Event &event : timeline.events)
    if (event.step >= 0 && event.activity < Activity::CollectiveSpan &&
        (isQueued(event) || (event.isWork && !areRecorded)))
      timeline.steps[event.step].end =
          std::max(timeline.steps[event.step].end, event.end);
  for (size_t i = 1; i < markers.size(); ++i) {
    Step &step = timeline.steps[i];
    step.start = timeline.steps[i - 1].end;
    step.end = std::max(step.end, step.start);
  }
}

void StepFinder::reportExcludedWork() {
  Intervals excluded;
  std::vector<Nanoseconds> firstOwnWork(timeline.lanes.size(), INT64_MIN);
  for (const Event &event : timeline.events)
    if (event.isWork && event.step == 0 &&
        firstOwnWork[event.lane] == INT64_MIN)
      firstOwnWork[event.lane] = event.start;
  bool delaysFirst = false;
  for (const Event &event : timeline.events) {
    if (!event.isWork || event.step != Event::kExcluded)
      continue;
    ++timeline.excludedEvents;
    excluded.add(event.start, event.end);
    delaysFirst |= event.end > timeline.steps[0].start &&
                   event.start < firstOwnWork[event.lane];
  }
  if (timeline.excludedEvents == 0)
    return;
  timeline.excludedTime = excluded.normalize().measure();
  timeline.warnings.push_back(
      std::to_string(timeline.excludedEvents) + " device events (" +
      formatFixed(toMs(timeline.excludedTime), 3) +
      " ms) have no launch in any step, and are excluded");
  if (delaysFirst)
    timeline.steps[0].flag = "it waits on work that was launched before it";
}

/// Markers say what the user means by the steps. Repeats do not.
void StepFinder::reportWorkOutsideSteps() {
  Intervals outside;
  int64_t count = 0;
  for (const Event &event : timeline.events)
    if (event.isWork && event.step == Event::kNoStep) {
      ++count;
      outside.add(event.start, event.end);
    }
  if (count > 0 && !areRecorded)
    timeline.warnings.push_back(
        std::to_string(count) + " kernels and copies (" +
        formatFixed(toMs(outside.normalize().measure()), 3) +
        " ms) come before the first repeat or after the last, and are in no "
        "step; step-marker can say where the steps are");
}

/// Stopping the profiler leaves a last marker with nothing in it.
void StepFinder::flagEmptyLastStep() {
  std::vector<Step> &steps = timeline.steps;
  int32_t lastWithWork = -1;
  for (const Event &event : timeline.events)
    if (event.isWork)
      lastWithWork = std::max(lastWithWork, event.step);
  auto getLength = [](const Step &step) { return step.end - step.start; };
  if (lastWithWork >= 0 && lastWithWork + 2 == std::ssize(steps) &&
      getLength(steps.back()) < getLength(steps[lastWithWork]) / 2)
    steps.back().flag = "the trace ends before any of its work";
}

/// The work of a marker that has lost its duration falls to the next step.
void StepFinder::flagUntimedMarkers() {
  auto isUntimed = [](const Marker &marker) {
    return marker.end == marker.start;
  };
  // If most have none, they are meant as the boundaries between steps.
  if (!areRecorded ||
      2 * std::ranges::count_if(markers, isUntimed) > std::ssize(markers))
    return;
  for (size_t i = 0; i + 1 < timeline.steps.size(); ++i)
    if (isUntimed(markers[i]))
      for (size_t each : {i, i + 1}) {
        timeline.steps[each].flag =
            "the marker " + markers[i].name + " has no duration";
        timeline.steps[each].isIncomplete = true;
      }
}

void StepFinder::run() {
  chooseMarkers();
  for (Event &event : timeline.events)
    event.step = findOwner(event);
  setSpans();
  reportExcludedWork();
  reportWorkOutsideSteps();
  flagUntimedMarkers();
  if (timeline.isCut)
    dropIncompleteSteps(timeline, /*hasHostMarkers=*/markers[0].device < 0);
  flagEmptyLastStep();
  if (!areRecorded && timeline.steps.size() == 1)
    forgetQueuedLaunches(timeline);
  flagIncompleteSteps(timeline);
  flagWarmUp(timeline);
}

void findSteps(Timeline &timeline) { StepFinder(timeline).run(); }

} // namespace mlir::prof::trace
