// Which work waits for which on other streams. CUPTI records that only if asked
// to. Otherwise a call that makes a stream wait is taken to be for the next
// launch, and for all that had been launched and that ended in time. Such a
// wait held in the recording, so it can only make a what-if gain less than it
// would.

#include "Building.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace mlir::prof::trace {
namespace {

class StreamWaitFinder {
public:
  explicit StreamWaitFinder(const Building &building)
      : building(building), events(building.timeline.events) {}

  std::vector<std::pair<uint32_t, uint32_t>> run();

private:
  bool communicates(const Work &work) const {
    return events[work.event].activity == Activity::Collective ||
           building.labeller.getKind(events[work.event]) == CallKind::Gloo;
  }
  void add(const Work &work, const Work *awaited);
  /// For the last work of each other stream of its device that `fits`.
  void addForAll(const Work &work, Nanoseconds submitted,
                 const std::function<bool(const Work &)> &fits);
  void readCall(uint32_t call);
  void orderCollectives(bool hasCalls);
  void joinBranches();

  const Building &building;
  const std::vector<Event> &events;
  std::vector<std::pair<uint32_t, uint32_t>> waits;
  /// Work whose waits the trace gives in full, and work that has guessed ones.
  std::vector<bool> isKnown, isGuessed;
};

} // namespace

void StreamWaitFinder::add(const Work &work, const Work *awaited) {
  if (awaited && awaited->queue != work.queue)
    waits.emplace_back(&work - building.work.data(),
                       awaited - building.work.data());
}

void StreamWaitFinder::addForAll(
    const Work &work, Nanoseconds submitted,
    const std::function<bool(const Work &)> &fits) {
  int device = building.queues[work.queue].device;
  for (uint32_t number : building.busiestQueues)
    if (const Queue &queue = building.queues[number];
        number != work.queue && (queue.device == device || device < 0))
      if (const Work *last = building.findLast(queue, submitted, work.start);
          last && last->start < work.start && fits(*last))
        add(work, last);
}

void StreamWaitFinder::readCall(uint32_t call) {
  Nanoseconds time = events[call].start;
  auto getSubmitted = [&](uint32_t i) { return building.work[i].submitted; };
  const Sync *sync = building.findSync(call);
  uint32_t next = kNone;
  if (sync && sync->waiting != kNone) {
    const Queue *queue = building.findQueue(sync->waiting);
    if (!queue)
      return;
    auto numbers = std::views::iota(queue->first, queue->end);
    if (auto found = std::ranges::upper_bound(numbers, time, {}, getSubmitted);
        found != numbers.end())
      next = *found;
  } else if (auto found = std::ranges::upper_bound(building.bySubmission, time,
                                                   {}, getSubmitted);
             found != building.bySubmission.end()) {
    next = *found;
  }
  if (next == kNone)
    return;
  const Work &work = building.work[next];
  if (sync && sync->awaited != kNone) {
    isKnown[next] = true;
    if (const Queue *queue = building.findQueue(sync->awaited))
      add(work,
          building.findLast(
              *queue, sync->record == kNone ? time : events[sync->record].start,
              work.start));
  } else if (!communicates(work) && !isGuessed[next]) {
    isGuessed[next] = true;
    addForAll(work, time, [](const Work &) { return true; });
  }
}

/// A collective needs what was computed before it was called. If the trace does
/// not show who waits for it, the next step at least does.
void StreamWaitFinder::orderCollectives(bool hasCalls) {
  for (const Work &work : building.work) {
    if (work.launch == kNone || isKnown[&work - building.work.data()])
      continue;
    bool startsStep =
        building.isFirstOnQueue(work) ||
        events[(&work - 1)->event].step != events[work.event].step;
    if (communicates(work))
      addForAll(work, work.submitted, [&](const Work &other) {
        return events[other.event].activity == Activity::Compute ||
               events[other.event].activity == Activity::OnDevice;
      });
    else if (!hasCalls && startsStep)
      addForAll(work, work.submitted, [&](const Work &other) {
        return communicates(other) &&
               events[other.event].step < events[work.event].step;
      });
  }
}

/// A graph's edges are not recorded, so any kernel of it may need what ran
/// before on its other streams. What follows the graph needs all of it.
void StreamWaitFinder::joinBranches() {
  std::unordered_map<uint32_t, uint32_t> firstQueues;
  std::unordered_set<uint32_t> branching;
  for (const Work &work : building.work)
    if (work.launch != kNone &&
        building.timeline.getOp(events[work.launch]).name.find("GraphLaunch") !=
            std::string::npos &&
        firstQueues.try_emplace(work.launch, work.queue).first->second !=
            work.queue)
      branching.insert(work.launch);
  for (size_t i = 0; !branching.empty() && i < building.work.size(); ++i) {
    const Work &work = building.work[i];
    uint32_t before = i > building.queues[work.queue].first
                          ? building.work[i - 1].launch
                          : kNone;
    if (branching.contains(work.launch) || branching.contains(before))
      addForAll(work, work.start, [&](const Work &other) {
        return other.launch == work.launch || other.launch == before;
      });
  }
}

std::vector<std::pair<uint32_t, uint32_t>> StreamWaitFinder::run() {
  if (building.queues.size() < 2)
    return {};
  isKnown.resize(building.work.size());
  isGuessed.resize(building.work.size());
  bool hasCalls = false;
  for (uint32_t i = 0; i < events.size(); ++i)
    if (building.labeller.getKind(events[i]) == CallKind::StreamWait) {
      hasCalls = true;
      readCall(i);
    }
  orderCollectives(hasCalls);
  joinBranches();
  std::ranges::sort(waits);
  waits.erase(std::ranges::unique(waits).begin(), waits.end());
  return std::move(waits);
}

std::vector<std::pair<uint32_t, uint32_t>>
findStreamWaits(const Building &building) {
  return StreamWaitFinder(building).run();
}

} // namespace mlir::prof::trace
