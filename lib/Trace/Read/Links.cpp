// Relates events to each other: what holds what, and what launched what.

#include "Links.h"
#include "Formats.h"

#include <algorithm>

namespace mlir::prof::trace {

static void sortAndNest(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  auto isBefore = [](const Event &a, const Event &b) {
    if (a.lane != b.lane || a.start != b.start)
      return a.lane != b.lane ? a.lane < b.lane : a.start < b.start;
    // In whole microseconds, an op can start and end with its launch.
    return std::pair(b.end, a.link != Event::kNoLink) <
           std::pair(a.end, b.link != Event::kNoLink);
  };
  std::ranges::stable_sort(events, isBefore);
  constexpr Nanoseconds kSlack = 100;
  // Rounding can make a scope start just before the one that holds it.
  for (size_t outer = 1; outer < events.size(); ++outer)
    for (size_t i = outer; i > 0 && events[i].activity == Activity::Scope &&
                           events[i - 1].lane == events[i].lane &&
                           events[i].start - events[i - 1].start <= kSlack &&
                           events[i - 1].end > events[i].start + kSlack &&
                           events[i - 1].end < events[i].end;
         --i) {
      events[i].start = events[i - 1].start;
      std::swap(events[i], events[i - 1]);
    }
  timeline.parents.assign(events.size(), Event::kNoLink);
  for (uint32_t inner = 1; inner < events.size(); ++inner) {
    const Event &event = events[inner];
    uint32_t outer =
        events[inner - 1].lane == event.lane ? inner - 1 : Event::kNoLink;
    while (outer != Event::kNoLink && (event.end > events[outer].end + kSlack ||
                                       event.start >= events[outer].end))
      outer = timeline.parents[outer];
    timeline.parents[inner] = outer;
  }
}

/// Replaces each device event's number by the position of its launch.
static void linkLaunches(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  std::vector<std::pair<uint32_t, uint32_t>> launches;
  auto runsOnDevice = [&](const Event &event) {
    return timeline.getDevice(event) >= 0 ||
           event.activity == Activity::HostKernel;
  };
  for (uint32_t i = 0; i < events.size(); ++i)
    if (events[i].link != Event::kNoLink && !runsOnDevice(events[i])) {
      launches.emplace_back(std::exchange(events[i].link, Event::kNoLink), i);
      events[i].lacksWork = true;
    }
  auto getKey = [&](std::pair<uint32_t, uint32_t> launch) {
    return std::pair(launch.first, events[launch.second].start);
  };
  // Each thread's are in order, which merging makes use of.
  std::ranges::stable_sort(launches, {}, getKey);
  for (Event &event : events) {
    if (event.link == Event::kNoLink || event.activity == Activity::HostKernel)
      continue;
    // Joined recordings repeat their numbers, and two clocks differ a little.
    constexpr Nanoseconds kSkew = 50'000;
    auto found = std::ranges::upper_bound(
        launches, std::pair(event.link, event.start + kSkew), {}, getKey);
    if (found != launches.begin() && found[-1].first == event.link)
      --found;
    event.link = found != launches.end() && found->first == event.link
                     ? found->second
                     : Event::kNoLink;
    if (event.link == Event::kNoLink || !event.isWork ||
        event.activity == Activity::ToHost)
      continue;
    Event &launch = events[event.link];
    bool isCopy = event.activity == Activity::ToDevice;
    // A call that mostly waits for its stream is a synchronisation, not input.
    constexpr Nanoseconds kLongestCopyCall = 1'000'000;
    if (launch.activity != Activity::Marker &&
        (!isCopy || std::min(event.start, launch.end) - launch.start <=
                        std::max(event.getDuration(), kLongestCopyCall)))
      launch.activity = isCopy ? Activity::ToDevice : Activity::Launch;
  }
}

/// What holds a whole step says nothing about any part of it.
static void demoteOuterEvents(Timeline &timeline) {
  for (size_t i = 0; i < timeline.events.size(); ++i)
    if (timeline.events[i].activity == Activity::Marker)
      for (uint32_t outer = timeline.parents[i]; outer != Event::kNoLink;
           outer = timeline.parents[outer]) {
        Event &event = timeline.events[outer];
        // Only a kernel's link is still to be made a position.
        if (event.activity == Activity::HostKernel) {
          event.link = Event::kNoLink;
          event.isWork = false;
        }
        (event.activity == Activity::Marker ? timeline.events[i] : event)
            .activity = Activity::Label;
      }
}

void linkEvents(Timeline &timeline) {
  bool isPyTorch = isKineto(timeline.origin.producer),
       isCpu = timeline.origin.hardware == "CPU";
  if (isPyTorch)
    splitClosures(timeline);
  else if (isCpu)
    extendHostKernels(timeline);
  sortAndNest(timeline);
  if (isPyTorch) {
    adoptStrayLaunches(timeline);
    linkSyncs(timeline);
  }
  linkLaunches(timeline);
  demoteOuterEvents(timeline);
  if (!isPyTorch)
    linkXlaEvents(timeline);
  else if (isCpu)
    findHostWork(timeline);
  findLaunchesWithoutWork(timeline);
}

} // namespace mlir::prof::trace
