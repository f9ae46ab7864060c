// The devices' side of the graph: a node for each piece of work, after its
// launch, its stream and the streams that it waits for.

#include "../Intervals.h"
#include "../Read/Names.h"
#include "Building.h"

#include "prof/Support/Statistics.h"

#include <algorithm>
#include <numeric>

namespace mlir::prof::trace {

static bool blocksItsCall(const Building &building, const Work &work) {
  const Event &call = building.timeline.events[work.launch],
              &event = building.timeline.events[work.event];
  CallKind kind = building.labeller.getKind(call);
  if ((kind != CallKind::Copy && kind != CallKind::AsyncCopy) ||
      event.start >= call.end || event.start < call.start)
    return false;
  // From pinned memory, or within the device, a copy returns at once.
  return kind == CallKind::Copy || call.getDuration() > kLongestHandOver ||
         (event.activity == Activity::ToHost &&
          building.timeline.getOp(event).name.find("Pageable") !=
              std::string::npos);
}

/// Work can start before its launch returns. That of a graph or a module is
/// handed over bit by bit, which shows only where the device runs dry.
static void setSubmission(const Building &building, Work &work,
                          const Work *before) {
  if (work.launch == kNone) {
    work.submitted = before ? before->submitted : building.graph.zero;
    return;
  }
  const Event &call = building.timeline.events[work.launch];
  work.blocks = blocksItsCall(building, work);
  work.submitted = work.blocks ? call.start : std::min(call.end, work.start);
  if (before && before->launch == work.launch &&
      work.start - before->end <= kLongestHandOver)
    work.submitted = before->submitted;
}

/// None for an event that is not work, or that the main thread does itself.
static std::optional<uint32_t> findQueue(const Building &building,
                                         const Event &event) {
  const Timeline &timeline = building.timeline;
  std::optional<uint32_t> lane(+event.lane);
  if (timeline.getDevice(event) >= 0)
    return event.isWork ? lane : std::nullopt;
  if (building.isMessage(event))
    return kNone - 1 - 2 * *lane -
           timeline.getOp(event).name.starts_with("gloo:send");
  if (lane == building.mainLane)
    return std::nullopt;
  if (event.isWork && event.activity == Activity::HostKernel)
    return isHostCollective(timeline.getOp(event)) ? lane : kNone;
  return building.labeller.getKind(event) == CallKind::Gloo ? lane
                                                            : std::nullopt;
}

void listWork(Building &building) {
  const Timeline &timeline = building.timeline;
  std::vector<Work> &all = building.work;
  all.reserve(std::ranges::count_if(
      timeline.events, [](const Event &event) { return event.isWork; }));
  for (uint32_t i = 0; i < timeline.events.size(); ++i) {
    const Event &event = timeline.events[i];
    // Until the queues are numbered, each goes by its lane.
    if (std::optional<uint32_t> queue = findQueue(building, event))
      all.push_back({i, event.link, *queue, event.start, event.end});
  }
  auto byQueue = [](const Work &work) {
    return std::pair(work.queue, work.start);
  };
  if (!std::ranges::is_sorted(all, {}, byQueue))
    std::ranges::stable_sort(all, {}, byQueue);
  linkGloo(building);
  std::vector<Queue> &queues = building.queues;
  for (uint32_t i = 0; i < all.size(); ++i) {
    Work &work = all[i];
    bool isFirst = queues.empty() || queues.back().lane != work.queue;
    if (isFirst)
      queues.push_back(
          {work.queue, timeline.getDevice(timeline.events[work.event]), i, i});
    ++queues.back().end;
    work.queue = static_cast<uint32_t>(queues.size() - 1);
    work.start = isFirst ? work.start : std::max(work.start, all[i - 1].end);
    work.end = std::max(work.end, work.start);
    setSubmission(building, work, isFirst ? nullptr : &all[i - 1]);
    building.byEnd.push_back(i);
    if (work.launch != kNone) {
      building.bySubmission.push_back(i);
      building.threads.try_emplace(building.getThread(work.launch));
    }
  }
  building.findEventsOfThreads();
  std::ranges::stable_sort(building.byEnd, {},
                           [&](uint32_t i) { return all[i].end; });
  std::ranges::stable_sort(building.bySubmission, {},
                           [&](uint32_t i) { return all[i].submitted; });
  constexpr size_t kMostQueues = 128;
  std::vector<uint32_t> &busiest = building.busiestQueues;
  busiest.resize(queues.size());
  std::iota(busiest.begin(), busiest.end(), 0);
  std::ranges::stable_sort(busiest, std::greater(), [&](uint32_t i) {
    return queues[i].end - queues[i].first;
  });
  busiest.resize(std::min(busiest.size(), kMostQueues));
}

/// The usual time between two kernels that were both queued.
static Nanoseconds findUsualGap(const std::vector<Work> &all) {
  std::vector<Nanoseconds> gaps;
  for (size_t i = 1; i < all.size(); ++i)
    if (all[i].queue == all[i - 1].queue &&
        all[i].submitted + kLongestHandOver < all[i - 1].end &&
        all[i].start - all[i - 1].end <= kLongestHandOver)
      gaps.push_back(all[i].start - all[i - 1].end);
  return static_cast<Nanoseconds>(getMedian(std::move(gaps)));
}

namespace {
class WorkLinker {
public:
  explicit WorkLinker(Building &building);
  void run();

private:
  std::vector<const Work *> findAwaited(uint32_t position);
  Cause explainDelay(const Work &work) const;
  void addNodes(Work &work, const std::vector<const Work *> &awaited);
  void measureExposure();

  Building &building;
  const Timeline &timeline;
  Graph &graph;
  std::vector<std::pair<uint32_t, uint32_t>> streamWaits;
  Nanoseconds usualGap;
  std::map<int, Nanoseconds> firstEnds;
  /// Edges from work, whose node may not be there yet.
  std::vector<std::pair<const Work *, uint32_t>> edges;
};
} // namespace

WorkLinker::WorkLinker(Building &building)
    : building(building), timeline(building.timeline), graph(building.graph),
      streamWaits(findStreamWaits(building)),
      usualGap(findUsualGap(building.work)) {
  for (const Queue &queue : building.queues) {
    Nanoseconds end = building.work[queue.first].end,
                &first = firstEnds.try_emplace(queue.device, end).first->second;
    first = std::min(first, end);
  }
}

/// What ended last comes last.
std::vector<const Work *> WorkLinker::findAwaited(uint32_t position) {
  const Work &work = building.work[position];
  std::vector<const Work *> awaited;
  if (!building.isFirstOnQueue(work))
    awaited.push_back(&work - 1);
  for (auto [own, other] : std::ranges::equal_range(
           streamWaits, position, {}, [](auto wait) { return wait.first; }))
    awaited.push_back(&building.work[other]);
  std::ranges::sort(awaited, {}, &Work::end);
  // Work that is late, and starts just as other work ends, waited for that.
  constexpr Nanoseconds kLate = 20'000;
  Nanoseconds ready = std::max(
      work.submitted, awaited.empty() ? INT64_MIN : awaited.back()->end);
  if (work.start - ready > kLate)
    if (const Work *other = building.findLastEnded(
            std::max(ready, work.start - kLongestHandOver), work.start,
            [&](const Work &other) {
              return other.queue != work.queue && other.start < work.start &&
                     (work.launch == kNone ||
                      other.submitted <= work.submitted);
            }))
      awaited.push_back(other);
  return awaited;
}

Cause WorkLinker::explainDelay(const Work &work) const {
  // With no launches in the trace, nothing says that it was queued.
  if (building.bySubmission.empty())
    return Cause::NoEvent;
  const Queue &queue = building.queues[work.queue];
  // What is queued behind work from before the recording is the first on its
  // stream, and is launched before the device has shown much.
  bool isFirst =
      building.isFirstOnQueue(work) &&
      (work.launch == kNone ||
       work.submitted <= firstEnds.at(queue.device) + kLongestHandOver);
  return isFirst && queue.device >= 0 ? Cause::EarlierWork : Cause::Queued;
}

void WorkLinker::addNodes(Work &work,
                          const std::vector<const Work *> &awaited) {
  Labeller &labeller = building.labeller;
  uint32_t label = labeller.ofWork(work.event, work.launch);
  Point from = work.launch == kNone
                   ? Point{kNone, graph.zero, 0}
                   : Point{building.getThread(work.launch), work.submitted};
  Nanoseconds queued = awaited.empty() ? INT64_MIN : awaited.back()->end,
              gap = work.start - std::max(from.time, queued);
  bool followsLaunch = work.launch != kNone && from.time > queued;
  // A pageable copy is staged first, which takes as long again.
  bool isExplained =
      gap <= (followsLaunch ? 2 * kLongestHandOver +
                                  (work.blocks ? work.end - work.start : 0)
                            : kLongestHandOver);
  Nanoseconds lead =
      isExplained && !followsLaunch ? gap : std::min(gap, usualGap);
  auto waitForAll = [&](uint32_t node) {
    for (const Work *other : awaited)
      edges.emplace_back(other, node);
  };
  if (gap > lead) {
    uint32_t delay = building.addNode(work.start - lead);
    graph.addPart(
        labeller.ofGap(label, isExplained ? Cause::Launch : explainDelay(work)),
        gap - lead);
    building.connect(from, delay);
    from = {kNone, 0, work.gate = delay};
    if (!isExplained)
      waitForAll(delay);
  }
  bool communicates = graph.labels[label].cause == Cause::Collective;
  uint32_t first = building.addNode(communicates ? work.start : work.end);
  if (lead > 0)
    graph.addPart(labeller.ofGap(label, Cause::KernelGap), lead);
  building.connect(from, first);
  waitForAll(first);
  work.node = communicates ? building.addNode(work.end) : first;
  graph.addPart(label, work.end - work.start);
  if (!communicates)
    return;
  graph.addPart(labeller.ofGap(label, Cause::Peers), 0);
  graph.edges.push_back({first, work.node});
  Graph::Exchange &exchange =
      graph.exchanges.emplace_back(describeExchange(timeline, work));
  exchange.arrival = first;
  exchange.node = work.node;
  exchange.launch =
      (work.launch == kNone ? work.start : work.submitted) - graph.zero;
  exchange.start = work.start - graph.zero;
  exchange.end = work.end - graph.zero;
}

/// Time that several collectives share goes to the first.
void WorkLinker::measureExposure() {
  if (graph.exchanges.empty())
    return;
  // With devices, gloo's collectives are hidden by any of them.
  bool hasDevices = timeline.origin.hardware != "CPU";
  std::map<int, Intervals> compute;
  for (const Graph::Exchange &exchange : graph.exchanges)
    compute.try_emplace(std::max(exchange.device, -1));
  for (const Event &event : timeline.events)
    if (hasDevices ? event.activity == Activity::Compute
                   : event.isWork &&
                         building.labeller.getKind(event) != CallKind::Gloo &&
                         !isHostCollective(timeline.getOp(event)))
      for (int device : {timeline.getDevice(event), -1})
        if (auto own = compute.find(device); own != compute.end())
          own->second.add(event.start - graph.zero, event.end - graph.zero);
  for (auto &[device, intervals] : compute)
    intervals.normalize();
  std::ranges::stable_sort(graph.exchanges, {}, &Graph::Exchange::start);
  std::map<int, Nanoseconds> claimed;
  for (Graph::Exchange &exchange : graph.exchanges) {
    Nanoseconds &until = claimed[exchange.device];
    Nanoseconds start = std::clamp(until, exchange.start, exchange.end);
    exchange.exposed =
        exchange.end - start -
        compute[std::max(exchange.device, -1)].measure(start, exchange.end);
    until = std::max(until, exchange.end);
  }
}

void WorkLinker::run() {
  building.links.reserve(2 * building.work.size());
  edges.reserve(2 * building.work.size());
  for (uint32_t i = 0; i < building.work.size(); ++i)
    addNodes(building.work[i], findAwaited(i));
  for (auto [work, node] : edges)
    graph.edges.push_back({work->node, node});
  measureExposure();
}

void addWorkNodes(Building &building) { WorkLinker(building).run(); }

} // namespace mlir::prof::trace
