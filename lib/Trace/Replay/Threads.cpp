// The host's side of the graph: which threads matter, and their nodes.

#include "Building.h"

#include <algorithm>

namespace mlir::prof::trace {

void findThreads(Building &building) {
  const Timeline &timeline = building.timeline;
  const std::vector<Event> &events = timeline.events;
  building.mainLane = static_cast<uint32_t>(timeline.lanes.size());
  std::tuple<int64_t, int64_t, bool, int64_t> best;
  for (uint32_t first = 0, end = 0; first < events.size(); first = end) {
    uint32_t lane = events[first].lane;
    int64_t markers = 0, dispatches = 0, own = 0;
    bool runsAutograd = false, isOutside = false;
    for (; end < events.size() && events[end].lane == lane; ++end) {
      const Event &event = events[end];
      CallKind kind = building.labeller.getKind(event);
      markers += event.activity == Activity::Marker;
      dispatches += event.activity == Activity::Dispatch;
      runsAutograd |= kind == CallKind::Autograd;
      isOutside |= kind != CallKind::Autograd &&
                   timeline.parents[end] == kNone &&
                   event.activity == Activity::Annotation;
      own += kind != CallKind::Query && kind != CallKind::Gloo &&
             event.activity != Activity::HostKernel &&
             building.getThread(end) == lane;
    }
    if (timeline.lanes[lane].device >= 0)
      continue;
    if (runsAutograd)
      building.threads[lane].runsAutograd = true;
    if (std::tuple score{markers, dispatches,
                         own > 0 && (!runsAutograd || isOutside), own};
        score > best) {
      best = score;
      building.mainLane = lane;
    }
  }
  building.threads[building.mainLane].runsAutograd = false;
  building.findEventsOfThreads();
}

void Building::findEventsOfThreads() {
  auto getLane = [](const Event &event) -> uint32_t { return event.lane; };
  for (auto &[lane, thread] : threads) {
    auto own = std::ranges::equal_range(timeline.events, lane, {}, getLane);
    thread.first = static_cast<uint32_t>(own.begin() - timeline.events.begin());
    thread.end = thread.first + static_cast<uint32_t>(own.size());
  }
}

void Building::sweep(
    uint32_t lane, Nanoseconds until,
    const std::function<void(Nanoseconds, Nanoseconds, uint32_t, Nanoseconds)>
        &visit) const {
  const std::vector<Event> &events = timeline.events;
  const Thread &thread = threads.at(lane);
  std::vector<uint32_t> open;
  Nanoseconds now = graph.zero, polled = INT64_MIN;
  auto advance = [&](Nanoseconds time) {
    while (now < time) {
      while (!open.empty() && events[open.back()].end <= now)
        open.pop_back();
      Nanoseconds end =
          open.empty() ? time : std::min(time, events[open.back()].end);
      visit(std::exchange(now, end), end, open.empty() ? kNone : open.back(),
            polled <= end ? polled : INT64_MIN);
    }
  };
  for (uint32_t i = thread.first; i < thread.end; ++i) {
    // Kineto puts the polls of NCCL's watchdog on threads that did not poll.
    if (labeller.getKind(events[i]) == CallKind::Query) {
      polled = events[i].end;
      continue;
    }
    if (isMessage(events[i]))
      continue;
    advance(events[i].start);
    open.push_back(i);
    until = std::max(until, events[i].end);
  }
  advance(until);
}

namespace {
/// Cuts one thread into nodes.
class ThreadCutter {
public:
  ThreadCutter(Building &building, uint32_t lane,
               std::vector<Nanoseconds> allCuts);

  /// The node that ends at this time, which must be one of the cuts.
  uint32_t findNode(Nanoseconds time);

private:
  void addStretch(Nanoseconds start, Nanoseconds end, uint32_t event);
  void addTime(uint32_t label, Nanoseconds time);
  /// Makes the cuts and the waits that are due.
  void reach(Nanoseconds time);
  void cut(Nanoseconds time);
  void addWait(const HostWait &wait);

  Building &building;
  Graph &graph;
  uint32_t lane;
  std::vector<Nanoseconds> cuts;
  const std::vector<HostWait> &waits;
  size_t nextCut = 0, nextWait = 0;
  /// The time since the last node.
  std::vector<std::pair<uint32_t, Nanoseconds>> times;
  /// Each node's end, with the node.
  std::vector<std::pair<Nanoseconds, uint32_t>> nodes;
};
} // namespace

ThreadCutter::ThreadCutter(Building &building, uint32_t lane,
                           std::vector<Nanoseconds> allCuts)
    : building(building), graph(building.graph), lane(lane),
      cuts(std::move(allCuts)), waits(building.threads.at(lane).waits),
      nodes{{graph.zero, 0}} {
  std::ranges::stable_sort(cuts);
  nodes.reserve(2 * (cuts.size() + waits.size()));
  Nanoseconds until = cuts.empty() ? graph.zero : cuts.back();
  building.sweep(lane, until,
                 [&](Nanoseconds start, Nanoseconds end, uint32_t event,
                     Nanoseconds) { addStretch(start, end, event); });
  reach(until);
}

void ThreadCutter::addTime(uint32_t label, Nanoseconds time) {
  // An op's time is in pieces around its calls, so the last few labels recur.
  constexpr ptrdiff_t kMostCompared = 16;
  auto recent = times.end() - std::min(std::ssize(times), kMostCompared);
  auto same = std::find_if(recent, times.end(),
                           [&](auto entry) { return entry.first == label; });
  if (same == times.end())
    times.emplace_back(label, time);
  else
    same->second += time;
}

void ThreadCutter::cut(Nanoseconds time) {
  if (times.empty())
    return;
  uint32_t node = building.addNode(time);
  for (auto [label, length] : times)
    graph.addPart(label, length);
  times.clear();
  graph.edges.push_back({nodes.back().second, node});
  nodes.emplace_back(time, node);
}

void ThreadCutter::addWait(const HostWait &wait) {
  Nanoseconds start = nodes.back().first, end = std::max(start, wait.end);
  uint32_t node = building.addNode(end);
  graph.edges.push_back({nodes.back().second, node});
  nodes.emplace_back(end, node);
  for (const Point &point : wait.awaited)
    building.connect(point, node, wait.call.has_value());
  if (wait.call)
    graph.waits.push_back({node, building.labeller.ofHostEvent(*wait.call),
                           start - graph.zero, end - graph.zero});
}

void ThreadCutter::reach(Nanoseconds time) {
  for (; nextCut < cuts.size() && cuts[nextCut] <= time; ++nextCut)
    cut(time);
  for (; nextWait < waits.size() && waits[nextWait].start <= time; ++nextWait) {
    cut(time);
    addWait(waits[nextWait]);
  }
}

void ThreadCutter::addStretch(Nanoseconds start, Nanoseconds end,
                              uint32_t event) {
  uint32_t label = kNone;
  // A node's parts have no order, so a long one gets a node to itself.
  bool isLong = end - start > kLongestHandOver;
  if (isLong)
    cut(start);
  for (Nanoseconds now = start; now < end;) {
    reach(now);
    if (nodes.back().first > now) {
      now = nodes.back().first;
      label = kNone;
      continue;
    }
    Nanoseconds until =
        nextWait < waits.size() ? std::min(end, waits[nextWait].start) : end;
    if (label == kNone)
      label = building.labeller.ofHostTime(event, lane, now, until,
                                           /*followsGuess=*/now > start &&
                                               waits[nextWait - 1].isGuess);
    if (nextCut < cuts.size())
      until = std::min(until, cuts[nextCut]);
    addTime(label, until - now);
    now = until;
  }
  if (isLong)
    cut(end);
}

uint32_t ThreadCutter::findNode(Nanoseconds time) {
  auto [end, node] =
      std::ranges::upper_bound(nodes, std::max(time, graph.zero), {},
                               [](auto entry) { return entry.first; })[-1];
  if (end >= time)
    return node;
  // The thread was waiting, so nothing that it did decided this instant.
  uint32_t later = building.addNode(time);
  graph.addPart(building.labeller.ofGap(0, time - end > 2 * kLongestHandOver
                                               ? Cause::NoEvent
                                               : Cause::Host),
                time - end);
  graph.edges.push_back({node, later});
  return later;
}

void addThreadNodes(Building &building) {
  std::map<uint32_t, std::vector<Nanoseconds>> cuts;
  for (const Building::Link &link : building.links)
    cuts[link.from.lane].push_back(link.from.time);
  for (auto &[lane, thread] : building.threads) {
    std::ranges::stable_sort(thread.waits, {}, [](const HostWait &wait) {
      return std::pair(wait.start, wait.end);
    });
    for (const HostWait &wait : thread.waits)
      for (const Point &point : wait.awaited)
        if (point.lane != kNone)
          cuts[point.lane].push_back(point.time);
  }
  std::map<uint32_t, ThreadCutter> cutters;
  for (auto &[lane, thread] : building.threads)
    cutters.try_emplace(lane, building, lane, std::move(cuts[lane]));
  for (const Building::Link &link : building.links)
    building.graph.edges.push_back(
        {cutters.at(link.from.lane).findNode(link.from.time), link.to,
         link.isSync});
}

} // namespace mlir::prof::trace
