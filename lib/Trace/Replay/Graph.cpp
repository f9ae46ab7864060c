// Builds the graph of one process.

#include "Building.h"

#include <algorithm>

namespace mlir::prof::trace {

uint32_t Graph::addNode(Nanoseconds end) {
  nodes.push_back({end, static_cast<uint32_t>(parts.size())});
  return static_cast<uint32_t>(nodes.size() - 1);
}

void Graph::addPart(uint32_t label, Nanoseconds time) {
  parts.push_back({label, static_cast<float>(time)});
  ++nodes.back().partCount;
}

Building::Building(const Timeline &timeline, Graph &graph)
    : timeline(timeline), graph(graph), labeller(timeline, graph) {}

bool Building::isMessage(const Event &event) const {
  if (labeller.getKind(event) != CallKind::Gloo)
    return false;
  const std::string &name = timeline.getOp(event).name;
  return name.starts_with("gloo:send") || name.starts_with("gloo:recv");
}

uint32_t Building::getThread(uint32_t position) const {
  uint32_t parent = timeline.parents[position];
  return timeline.events[parent == kNone ? position : parent].lane;
}

const Work *Building::findLast(const Queue &queue, Nanoseconds submitted,
                               Nanoseconds ended) const {
  auto own = std::span(work).subspan(queue.first, queue.end - queue.first);
  own = {own.begin(), std::ranges::upper_bound(own, ended, {}, &Work::end)};
  auto next = std::ranges::upper_bound(own, submitted, {}, &Work::submitted);
  return next == own.begin() ? nullptr : &next[-1];
}

const Work *
Building::findLastEnded(Nanoseconds after, Nanoseconds until,
                        const std::function<bool(const Work &)> &fits) const {
  // What fits is among the last few, or the cost would grow with the square.
  int triesLeft = 64;
  for (auto next = std::ranges::upper_bound(
           byEnd, until, {}, [&](uint32_t i) { return work[i].end; });
       next != byEnd.begin() && work[next[-1]].end > after && triesLeft-- > 0;
       --next)
    if (fits(work[next[-1]]))
      return &work[next[-1]];
  return nullptr;
}

const Queue *Building::findQueue(uint32_t lane) const {
  auto found = std::ranges::lower_bound(queues, lane, {}, &Queue::lane);
  return found != queues.end() && found->lane == lane ? &*found : nullptr;
}

const Sync *Building::findSync(uint32_t call) const {
  auto found = std::ranges::lower_bound(timeline.syncs, call, {}, &Sync::call);
  return found != timeline.syncs.end() && found->call == call ? &*found
                                                              : nullptr;
}

void Building::connect(Point from, uint32_t to, bool isSync) {
  if (from.lane == kNone)
    graph.edges.push_back({from.node, to, isSync});
  else
    links.push_back({from, to, isSync});
}

/// Where a device marks the steps, the first starts with its first work.
static std::pair<uint32_t, Nanoseconds> addFirstStart(Building &building) {
  const Step &step = building.timeline.steps[0];
  if (step.hostEnd) {
    uint32_t node = building.addNode(step.start);
    building.connect({building.mainLane, step.start}, node);
    return {node, 0};
  }
  const Work *first = nullptr;
  for (const Work &work : building.work)
    if (building.timeline.events[work.event].step == 0 &&
        (!first || work.start < first->start))
      first = &work;
  Graph &graph = building.graph;
  if (!first)
    return {0, step.start - graph.zero};
  // A node that waits for all that the work does, and takes no time.
  auto exchange =
      std::ranges::find(graph.exchanges, first->node, &Graph::Exchange::node);
  uint32_t entry = exchange == graph.exchanges.end() ? first->node
                                                     : exchange->arrival,
           node = graph.addNode(0);
  Nanoseconds &ready = graph.nodes[node].end;
  for (size_t i = 0, count = graph.edges.size(); i < count; ++i)
    if (Graph::Edge edge = graph.edges[i]; edge.to == entry) {
      ready = std::max(ready, graph.nodes[edge.from].end);
      graph.edges.push_back({edge.from, node});
    }
  if (first->gate == kNone && first->launch != kNone) {
    ready = std::max(ready, first->submitted - graph.zero);
    building.connect({building.getThread(first->launch), first->submitted},
                     node);
  }
  return {node, step.start - graph.zero - ready};
}

static void findIdleGaps(Building &building) {
  Graph &graph = building.graph;
  const std::vector<Step> &steps = building.timeline.steps;
  std::map<int, std::vector<const Work *>> byDevice;
  for (const Queue &queue : building.queues)
    for (uint32_t i = queue.first; queue.device >= 0 && i < queue.end; ++i)
      byDevice[queue.device].push_back(&building.work[i]);
  for (auto &[device, all] : byDevice) {
    std::ranges::stable_sort(all, {}, &Work::start);
    // A device that has no part in the steps is not idle in them.
    if (std::ranges::none_of(all, [&](const Work *work) {
          return work->end > steps[0].start && work->start < steps.back().end;
        }))
      continue;
    auto next = all.begin();
    Nanoseconds reached = INT64_MIN;
    for (uint32_t step = 0; step < steps.size(); ++step) {
      auto addGap = [&, own = device](Nanoseconds end, uint32_t node) {
        if (Nanoseconds start = std::max(reached, steps[step].start);
            start < end && graph.steps[step].counts)
          graph.idleGaps.push_back(
              {start - graph.zero, end - graph.zero, node, step, own});
      };
      for (; next != all.end() && (*next)->start < steps[step].end; ++next) {
        addGap((*next)->start, (*next)->node);
        reached = std::max(reached, (*next)->end);
      }
      addGap(steps[step].end, graph.steps[step].last);
    }
  }
}

void addSteps(Building &building) {
  const Timeline &timeline = building.timeline;
  Graph &graph = building.graph;
  std::vector<std::vector<const Work *>> lastWork(timeline.steps.size());
  for (const Work &work : building.work)
    if (int32_t step = timeline.events[work.event].step;
        step >= 0 && work.end <= timeline.steps[step].end) {
      std::vector<const Work *> &own = lastWork[step];
      if (own.empty() || own.back()->queue != work.queue)
        own.emplace_back();
      own.back() = &work;
    }
  StepChoice choice(timeline.steps);
  auto [first, lead] = addFirstStart(building);
  for (size_t number = 0; number < timeline.steps.size(); ++number) {
    const Step &step = timeline.steps[number];
    uint32_t last = building.addNode(step.end);
    Nanoseconds reached = graph.nodes[first].end + graph.zero;
    graph.edges.push_back({first, last});
    for (const Work *work : lastWork[number]) {
      graph.edges.push_back({work->node, last});
      reached = std::max(reached, work->end);
    }
    if (step.hostEnd) {
      building.connect({building.mainLane, *step.hostEnd}, last);
      reached = std::max(reached, *step.hostEnd);
    }
    if (reached < step.end)
      graph.addPart(building.labeller.ofGap(0, Cause::NoEvent),
                    step.end - reached);
    graph.steps.push_back({step.name, 0, std::exchange(first, last), last,
                           std::exchange(lead, 0), choice.counts(step)});
  }
}

std::optional<Graph> buildGraph(const Timeline &timeline, bool listsIdleGaps) {
  if (timeline.origin.producer == Producer::Prof || timeline.steps.empty())
    return std::nullopt;
  Nanoseconds first = timeline.steps[0].start, last = timeline.steps.back().end;
  for (const Event &event : timeline.events) {
    first = std::min(first, event.start);
    last = std::max(last, event.end);
  }
  // No recording lasts a month, and the sums of such times would overflow.
  constexpr double kLongestMs = 2.5e9;
  if (toMs(last) - toMs(first) > kLongestMs)
    return std::nullopt;
  Graph graph{.ranks = {timeline.origin}, .zero = first};
  // Untouched pages cost nothing, whereas growing would hold two copies.
  graph.nodes.reserve(timeline.events.size());
  graph.parts.reserve(2 * timeline.events.size());
  graph.edges.reserve(timeline.events.size());
  graph.addNode(0);
  Building building(timeline, graph);
  findThreads(building);
  listWork(building);
  addWorkNodes(building);
  findHostWaits(building);
  addSteps(building);
  if (listsIdleGaps)
    findIdleGaps(building);
  // The threads' nodes can then have its memory.
  building.work = std::vector<Work>();
  addThreadNodes(building);
  return graph;
}

} // namespace mlir::prof::trace
