// A profiler drops the device's records when its buffers fill, and the host's
// go on. Taken at face value, such a trace shows a device that waits for its
// host.

#include "../Intervals.h"
#include "../Pattern.h"
#include "Builder.h"
#include "Formats.h"
#include "Names.h"

#include <algorithm>

namespace mlir::prof::trace {

void addProfilerMessage(Timeline &timeline, const std::string &message) {
  static const Pattern kLoss("(?i)dropp|discard|exceeded|incomplete|lost");
  timeline.warnings.push_back("the profiler reported: " + message);
  timeline.reportsLoss |= kLoss.matchesPart(message);
}

void findUntimedWork(Timeline &timeline) {
  Nanoseconds hostStart = INT64_MAX / 2;
  for (const Event &event : timeline.events)
    if (timeline.getDevice(event) < 0)
      hostStart = std::min(hostStart, event.start);
  // CUPTI writes a time of 0 for what it could not time. A trace whose clock
  // starts at some base time has that as a negative one.
  constexpr Nanoseconds kFarBefore = 1'000'000'000;
  std::unordered_map<uint32_t, Nanoseconds> launchEnds;
  for (Event &event : timeline.events) {
    event.lacksWork = event.isWork && timeline.getDevice(event) >= 0 &&
                      event.start <= 0 && hostStart > 0 &&
                      hostStart < INT64_MAX / 2 &&
                      (event.end == 0 || event.start <= hostStart - kFarBefore);
    if (event.lacksWork)
      launchEnds[event.link] = hostStart;
  }
  if (launchEnds.empty())
    return;
  // It keeps its place among the kernels, by which steps may have to be found.
  for (const Event &event : timeline.events)
    if (timeline.getDevice(event) < 0 && event.link != Event::kNoLink &&
        launchEnds.contains(event.link))
      launchEnds[event.link] = event.end;
  for (Event &event : timeline.events)
    if (event.lacksWork)
      event.start = event.end = launchEnds[event.link];
}

void findLaunchesWithoutWork(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  // Until now, every call that has a number to join it to work has `lacksWork`.
  std::vector<bool> launches(timeline.ops.size());
  for (const Event &event : events)
    if (event.link != Event::kNoLink && timeline.getDevice(event) >= 0) {
      events[event.link].lacksWork = false;
      // XProf names a launch after its kernel.
      if (event.isWork && !isKineto(timeline.origin.producer) &&
          timeline.getOp(event).name == timeline.getOp(events[event.link]).name)
        launches[events[event.link].op] = true;
    }
  static const Pattern kCopy("^(cuda|cu|hip)Memcpy");
  enum class Capture : uint8_t { None, Begins, Ends };
  std::vector<Capture> captures(timeline.ops.size());
  for (size_t op = 0; op < timeline.ops.size(); ++op) {
    const std::string &name = timeline.ops[op].name;
    launches[op] =
        launches[op] || launchesKernel(name) || kCopy.matchesPart(name);
    captures[op] =
        name.find("StreamBeginCapture") != std::string::npos ? Capture::Begins
        : name.find("StreamEndCapture") != std::string::npos ? Capture::Ends
                                                             : Capture::None;
  }
  // What is launched while a CUDA graph is captured does not run then.
  Intervals capturing;
  const Event *begin = nullptr;
  for (const Event &event : events)
    if (captures[event.op] == Capture::Begins)
      begin = &event;
    else if (captures[event.op] == Capture::Ends && begin)
      capturing.add(begin->start, event.end);
  capturing.normalize();
  for (Event &event : events)
    if (timeline.getDevice(event) < 0)
      event.lacksWork = event.lacksWork && launches[event.op] &&
                        capturing.measure(event.start, event.start + 1) == 0;
}

void forgetQueuedLaunches(Timeline &timeline) {
  const Event *last = nullptr;
  for (const Event &event : timeline.events)
    if (event.isWork && timeline.getDevice(event) >= 0 &&
        event.link != Event::kNoLink && (!last || event.end > last->end))
      last = &event;
  const Step &step = timeline.steps[0];
  if (!last || toMs(step.end) - toMs(last->end) >
                   (toMs(step.end) - toMs(step.start)) / 50)
    return;
  int64_t count = 0;
  for (Event &event : timeline.events)
    if (event.lacksWork && timeline.getDevice(event) < 0 &&
        event.start > timeline.events[last->link].start) {
      event.lacksWork = false;
      ++count;
    }
  if (count > 0)
    timeline.warnings.push_back(
        std::to_string(count) +
        " kernels and copies were still queued when the recording stopped");
}

static void flag(Step &step, std::string reason) {
  if (!std::exchange(step.isIncomplete, true))
    step.flag = std::move(reason);
}

/// A step runs from the end of the work before it. If that work is lost, the
/// time that it took would look like this step's idle time.
static void flagSuccessors(Timeline &timeline) {
  struct Ends {
    const Event *firstWork = nullptr;
    Nanoseconds workEnd = INT64_MIN, lastLaunch = INT64_MIN,
                lastLost = INT64_MIN;
  };
  std::vector<Ends> ends(timeline.steps.size());
  for (const Event &event : timeline.events) {
    if (event.step < 0)
      continue;
    Ends &own = ends[event.step];
    bool isLinked =
        event.link != Event::kNoLink && timeline.getDevice(event) >= 0;
    Nanoseconds launch =
        isLinked ? timeline.events[event.link].start : event.start;
    if (event.lacksWork)
      own.lastLost = std::max(own.lastLost, launch);
    if (!event.isWork || !isLinked)
      continue;
    own.workEnd = std::max(own.workEnd, event.end);
    own.lastLaunch = std::max(own.lastLaunch, launch);
    if (!own.firstWork || event.start < own.firstWork->start)
      own.firstWork = &event;
  }
  constexpr Nanoseconds kLongestLaunch = 100'000;
  for (size_t i = 1; i < timeline.steps.size(); ++i) {
    Step &step = timeline.steps[i];
    const Ends &before = ends[i - 1];
    const Event *first = ends[i].firstWork;
    if (before.lastLost == INT64_MIN || !first)
      continue;
    // If no marker ended the step before, its last kernel did.
    bool startsEarly =
        before.lastLost > before.lastLaunch && before.workEnd >= step.start;
    Nanoseconds ready =
        startsEarly ? step.start
                    : std::max(timeline.events[first->link].end, step.start);
    if (first->start - ready >
        std::min(kLongestLaunch, (step.end - step.start) / 20))
      flag(step, "it waits on work whose records are missing");
  }
}

/// PyTorch numbers its steps, so a lost marker shows.
static void flagJoinedSteps(Timeline &timeline) {
  static const Pattern kNumber(R"(^ProfilerStep#(\d{1,9})$)");
  std::vector<int64_t> launched(timeline.steps.size());
  for (const Event &event : timeline.events)
    if (event.isWork && event.step >= 0)
      ++launched[event.step];
  for (size_t i = 1; i < timeline.steps.size(); ++i) {
    std::string before = kNumber.find(timeline.steps[i - 1].name),
                own = kNumber.find(timeline.steps[i].name);
    // A schedule also skips numbers, but it records no work for them.
    if (!before.empty() && !own.empty() &&
        std::stoi(own) > std::stoi(before) + 1 &&
        2 * launched[i] > 3 * launched[i - 1]) {
      flag(timeline.steps[i], "the marker of the step before is missing");
      timeline.warnings.push_back(
          "there is no marker between " + timeline.steps[i - 1].name + " and " +
          timeline.steps[i].name + ", so the latter is flagged");
    }
  }
}

/// Work with no launch is excluded, which leaves a hole in its step.
static void flagLostLaunches(Timeline &timeline) {
  Intervals excluded, counted;
  for (const Event &event : timeline.events)
    if (event.isWork && event.step == Event::kExcluded &&
        event.link == Event::kNoLink)
      excluded.add(event.start, event.end);
    else if (event.isWork && timeline.getDevice(event) >= 0)
      counted.add(event.start, event.end);
  Intervals holes = excluded.normalize() - counted.normalize();
  auto hasHole = [&](const Step &step) {
    return holes.measure(step.start, step.end) > (step.end - step.start) / 100;
  };
  // In a first step, such work was usually launched before the recording began.
  // That is in doubt once other steps have it too.
  if (std::ranges::any_of(timeline.steps, [&](const Step &step) {
        return step.flag.empty() && hasHole(step);
      }))
    for (Step &step : timeline.steps)
      if (hasHole(step))
        flag(step, "some of its work has no record of a launch");
}

/// When the buffers fill, the records of launches stop with the device's. What
/// shows it is that the host's ops go on, and those that always launched no
/// longer do.
static void findOpsWithoutLaunches(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  std::vector<bool> hasLaunch(events.size()),
      stepHasWork(timeline.steps.size());
  Nanoseconds lastLaunch = INT64_MIN;
  for (const Event &event : events) {
    if (timeline.getDevice(event) < 0 || event.link == Event::kNoLink)
      continue;
    lastLaunch = std::max(lastLaunch, events[event.link].start);
    if (event.step >= 0)
      stepHasWork[event.step] = true;
    if (uint32_t op = timeline.parents[event.link]; op != Event::kNoLink)
      hasLaunch[op] = true;
  }
  // A step may end with such ops on the CPU, which only another step tells from
  // a loss.
  if (std::ranges::count(stepHasWork, true) < 2)
    lastLaunch = INT64_MAX;
  // Those ops are counted by their launches.
  for (size_t i = 0; i < events.size(); ++i)
    if (events[i].lacksWork && timeline.parents[i] != Event::kNoLink)
      hasLaunch[timeline.parents[i]] = true;
  auto isInGap = [&](const Event &event) {
    return event.step >= 0 &&
           (event.start > lastLaunch || !stepHasWork[event.step]);
  };
  // An op is the same whatever its shapes.
  Interner interner;
  std::vector<uint32_t> names;
  names.reserve(timeline.ops.size());
  for (const Op &op : timeline.ops)
    names.push_back(interner.intern(op.name).first);
  std::vector<bool> hasLaunched(timeline.ops.size()),
      hasRunAlone(timeline.ops.size());
  for (size_t i = 0; i < events.size(); ++i)
    if (events[i].activity == Activity::Host && !isInGap(events[i]))
      (hasLaunch[i] ? hasLaunched : hasRunAlone)[names[events[i].op]] = true;
  for (size_t i = 0; i < events.size(); ++i)
    if (Event &event = events[i];
        event.activity == Activity::Host && isInGap(event) && !hasLaunch[i] &&
        hasLaunched[names[event.op]] && !hasRunAlone[names[event.op]])
      event.lacksWork = true;
}

/// Flags the steps after the last record on a device, and that record's own
/// step if it has fewer than the one before. Returns whether there were any.
static bool flagStepsAfterLastWork(Timeline &timeline) {
  std::vector<int64_t> work(timeline.steps.size());
  for (const Event &event : timeline.events)
    if (event.isWork && event.step >= 0 && timeline.getDevice(event) >= 0)
      ++work[event.step];
  while (!work.empty() && work.back() == 0)
    work.pop_back();
  // Stopping the profiler leaves one short step.
  if (work.empty() || work.size() + !timeline.steps.back().flag.empty() >=
                          timeline.steps.size())
    return false;
  timeline.warnings.push_back(
      "the device's records stop in " + timeline.steps[work.size() - 1].name +
      ", and the host's go on; the later steps are flagged");
  bool isPartial = work.size() > 1 && work.back() < work.end()[-2];
  for (size_t i = work.size() - isPartial; i < timeline.steps.size(); ++i)
    flag(timeline.steps[i], "the device's records have stopped");
  return true;
}

void flagIncompleteSteps(Timeline &timeline) {
  std::vector<Step> &steps = timeline.steps;
  bool hasStopped = flagStepsAfterLastWork(timeline);
  if (isKineto(timeline.origin.producer))
    findOpsWithoutLaunches(timeline);
  std::vector<int64_t> lost(steps.size());
  int64_t allLost = 0, recorded = 0;
  for (Event &event : timeline.events) {
    event.isWork = event.isWork && !event.lacksWork;
    if (event.step < 0)
      continue;
    lost[event.step] += event.lacksWork;
    allLost += event.lacksWork;
    recorded += event.isWork && timeline.getDevice(event) >= 0;
  }
  for (size_t i = 0; i < steps.size(); ++i)
    if (lost[i] > 0)
      flag(steps[i], std::to_string(lost[i]) +
                         " of its launches have no record on the device");
  if (allLost > 0)
    timeline.warnings.push_back(std::to_string(allLost) + " of " +
                                std::to_string(allLost + recorded) +
                                " kernels and copies are missing: they were "
                                "launched, and have no record on "
                                "the device. Their steps are flagged; record "
                                "fewer steps, and synchronise "
                                "before the profiler stops");
  flagSuccessors(timeline);
  flagJoinedSteps(timeline);
  flagLostLaunches(timeline);
  // With nothing to show where the loss is, it could be anywhere.
  if (timeline.reportsLoss && allLost == 0 && !hasStopped)
    for (Step &step : steps)
      flag(step, "the profiler dropped records");
}

} // namespace mlir::prof::trace
