// gloo runs collectives on threads of its own, which are to the host what
// streams are. The trace does not link them to their calls.

#include "Building.h"

#include <algorithm>

namespace mlir::prof::trace {

/// The calls that queue work for gloo's threads, in the order of time.
static std::vector<uint32_t> listCalls(const Building &building) {
  const Timeline &timeline = building.timeline;
  const std::vector<Event> &events = timeline.events;
  std::vector<uint32_t> calls;
  for (const auto &[lane, thread] : building.threads)
    for (uint32_t i = thread.first; i < thread.end; ++i) {
      const std::string &name = timeline.getOp(events[i]).name;
      if (building.labeller.getKind(events[i]) == CallKind::CollectiveCall &&
          !name.starts_with("c10d::send") && !name.starts_with("c10d::recv"))
        calls.push_back(i);
      else if (name.starts_with("nccl:") && !calls.empty() &&
               events[calls.back()].lane == lane &&
               events[calls.back()].end >= events[i].start)
        calls.pop_back();
    }
  std::ranges::sort(calls, {}, [&](uint32_t i) { return events[i].start; });
  return calls;
}

/// When the thread last did anything before this event, if it was in no op.
static std::optional<Nanoseconds> findQuietSince(const Timeline &timeline,
                                                 uint32_t position) {
  const std::vector<Event> &events = timeline.events;
  uint32_t parent = timeline.parents[position], before = position - 1;
  if (before == parent ||
      (parent != kNone && events[parent].activity == Activity::Host))
    return std::nullopt;
  while (timeline.parents[before] != kNone &&
         timeline.parents[before] != parent &&
         events[timeline.parents[before]].activity != Activity::Marker)
    before = timeline.parents[before];
  return events[before].end;
}

/// A collective wakes the thread that waits for it, and only then records its
/// end. If that thread takes the core, the end is recorded late.
static void correctEnd(const Building &building, Work &work,
                       const std::vector<Nanoseconds> &ends) {
  const std::vector<Event> &events = building.timeline.events;
  const Thread &thread = building.threads.at(events[work.launch].lane);
  auto own = std::span(events).first(thread.end).subspan(work.launch + 1);
  for (auto next = std::ranges::upper_bound(
           own, std::max(work.start, work.end - kTimeSlice), {}, &Event::start);
       next != own.end() && next->start < work.end; ++next) {
    std::optional<Nanoseconds> since = findQuietSince(
        building.timeline, static_cast<uint32_t>(&*next - events.data()));
    if (since &&
        next->start - *since >
            std::max(2 * kLongestHandOver, work.end - next->start) &&
        std::ranges::upper_bound(ends, *since) ==
            std::ranges::upper_bound(ends, next->start)) {
      work.end = next->start;
      return;
    }
  }
}

void linkGloo(Building &building) {
  const std::vector<Event> &events = building.timeline.events;
  std::vector<Work *> collectives;
  std::vector<Nanoseconds> ends;
  for (Work &work : building.work)
    if (building.isMessage(events[work.event])) {
      // Its call is the event before it, or else it is its own.
      uint32_t before = work.event - (work.event > 0);
      work.launch = events[before].lane == events[work.event].lane &&
                            building.labeller.getKind(events[before]) ==
                                CallKind::CollectiveCall
                        ? before
                        : work.event;
      // The data can have arrived before the event begins.
      work.start = events[work.launch].start;
    } else if (building.labeller.getKind(events[work.event]) ==
               CallKind::Gloo) {
      collectives.push_back(&work);
      ends.push_back(work.end);
    }
  if (collectives.empty())
    return;
  std::ranges::sort(collectives, {}, &Work::start);
  std::ranges::sort(ends);
  std::vector<uint32_t> calls = listCalls(building);
  auto next = calls.begin();
  for (Work *work : collectives)
    if (next != calls.end() && events[*next].start <= work->start) {
      work->launch = *next++;
      correctEnd(building, *work, ends);
    }
}

} // namespace mlir::prof::trace
