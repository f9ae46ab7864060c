// When the host's threads waited, and for what: a device, another thread, or a
// collective. docs/replay.md states the rules.

#include "Building.h"

#include "prof/Support/Statistics.h"

#include <algorithm>

namespace mlir::prof::trace {
namespace {

/// Time in which a thread other than the main one had something to do.
struct Burst {
  Nanoseconds start, end;
  uint32_t lane;
};

/// Time in which a thread was in one event, and in none inside it.
struct Stretch {
  Nanoseconds start, end;
  uint32_t event;
  Nanoseconds polled;
  /// How long before its end something may have ended, to be what it waited
  /// for.
  Nanoseconds slack = kLongestHandOver;
};

class WaitFinder {
public:
  explicit WaitFinder(Building &building)
      : building(building), timeline(building.timeline),
        events(timeline.events) {}
  void run();

private:
  CallKind getKind(uint32_t position) const {
    return position == kNone ? CallKind::Other
                             : building.labeller.getKind(events[position]);
  }
  bool isOnDevice(const Work &work) const {
    return getKind(work.event) != CallKind::Gloo;
  }
  /// Whether its stream had nothing more queued by then.
  bool drains(const Work &work, Nanoseconds time) const;
  /// `call` is set if the host chose to wait.
  void add(uint32_t lane, Nanoseconds start, std::vector<Point> awaited,
           std::optional<uint32_t> call = std::nullopt, bool isGuess = false);
  static Point getEnd(const Work &work) { return {kNone, work.end, work.node}; }

  void addCopyWait(const Work &work);
  void addSync(uint32_t call, const Work *lastLaunched);
  void addFullQueueWait(uint32_t call, size_t launched);
  void readCalls();
  void findBursts(uint32_t lane, Thread &thread);
  Nanoseconds waitForThreads(const Stretch &stretch, bool saysItWaits);
  Nanoseconds waitForGloo(uint32_t lane, const Stretch &stretch);
  void waitForDevice(uint32_t lane, const Stretch &stretch, bool saysItWaits);
  void waitForBatch(uint32_t position);
  void readStretch(uint32_t lane, Stretch stretch);

  Building &building;
  const Timeline &timeline;
  const std::vector<Event> &events;
  /// Both by end.
  std::vector<Burst> autogradBursts, otherBursts;
  /// By end; of gloo.
  std::vector<const Work *> collectives, messages;
  /// The length of each wait for one, by its end.
  std::map<Nanoseconds, Nanoseconds> semaphores;
  bool recordsSyncs = false;
  /// The last batch that the host had to wait for, and the batches since.
  std::optional<Point> lastBatch;
  int batchesSince = 0;
};

} // namespace

bool WaitFinder::drains(const Work &work, Nanoseconds time) const {
  const Work *next = &work + 1;
  return next == building.work.data() + building.queues[work.queue].end ||
         (next->launch == kNone ? next->start : next->submitted) >= time;
}

void WaitFinder::add(uint32_t lane, Nanoseconds start,
                     std::vector<Point> awaited, std::optional<uint32_t> call,
                     bool isGuess) {
  if (auto thread = building.threads.find(lane);
      !awaited.empty() && thread != building.threads.end())
    thread->second.waits.push_back(
        {start,
         std::max(start, std::ranges::max(awaited, {}, &Point::time).time),
         std::move(awaited), call, isGuess});
}

/// The call of a large pageable copy returns with the last piece under way, so
/// it waits only for the copy to start.
void WaitFinder::addCopyWait(const Work &work) {
  const Event &call = events[work.launch];
  std::vector<Point> awaited;
  if (work.end <= call.end)
    awaited.push_back(getEnd(work));
  else if (work.gate != kNone)
    awaited.push_back(
        {kNone, building.graph.nodes[work.gate].end + building.graph.zero,
         work.gate});
  if (!building.isFirstOnQueue(work) && (&work - 1)->end <= call.end)
    awaited.push_back(getEnd(*(&work - 1)));
  add(building.getThread(work.launch), call.start, std::move(awaited),
      work.launch);
}

/// One that returned at once would wait if the device were slower.
void WaitFinder::addSync(uint32_t position, const Work *lastLaunched) {
  const Event &call = events[position];
  CallKind kind = getKind(position);
  std::vector<Point> awaited;
  auto awaitQueue = [&](const Queue *queue, Nanoseconds submitted) {
    if (const Work *last =
            queue ? building.findLast(*queue, submitted, call.end) : nullptr)
      awaited.push_back(getEnd(*last));
  };
  const Sync *sync = building.findSync(position);
  bool isKnown = sync && sync->awaited != kNone;
  if (isKnown)
    awaitQueue(building.findQueue(sync->awaited),
               events[sync->record == kNone ? position : sync->record].start);
  else if (kind == CallKind::DeviceSync || kind == CallKind::Free)
    for (uint32_t number : building.busiestQueues)
      awaitQueue(building.queues[number].device >= 0 ? &building.queues[number]
                                                     : nullptr,
                 call.start);
  else if (lastLaunched && lastLaunched->end <= call.end)
    awaited.push_back(getEnd(*lastLaunched));
  // The stream may itself have waited for another, with nothing to run after.
  Nanoseconds explained =
      awaited.empty() ? call.start
                      : std::ranges::max(awaited, {}, &Point::time).time;
  if (awaited.empty() || call.end - explained > kLongestHandOver / 5)
    if (const Work *last = building.findLastEnded(
            std::max(call.start, explained), call.end, [&](const Work &work) {
              return isOnDevice(work) && work.submitted <= call.start;
            }))
      awaited.push_back(getEnd(*last));
  add(building.getThread(position), call.start, std::move(awaited), position);
}

/// A device takes about a thousand launches, and the next one waits for room.
void WaitFinder::addFullQueueWait(uint32_t position, size_t launched) {
  const Event &call = events[position];
  constexpr int64_t kLeastQueued = 64;
  auto getEndTime = [&](uint32_t i) { return building.work[i].end; };
  int64_t ended =
      std::ranges::upper_bound(building.byEnd, call.start, {}, getEndTime) -
      building.byEnd.begin();
  if (static_cast<int64_t>(launched + building.work.size() -
                           building.bySubmission.size()) -
          ended <
      kLeastQueued)
    return;
  if (const Work *last =
          building.findLastEnded(call.start, call.end, [&](const Work &work) {
            return isOnDevice(work) && work.submitted <= call.start &&
                   work.launch != position;
          }))
    add(building.getThread(position), call.start, {getEnd(*last)});
}

void WaitFinder::readCalls() {
  std::vector<uint32_t> calls;
  std::vector<Nanoseconds> launchTimes;
  for (uint32_t i = 0; i < events.size(); ++i)
    if (CallKind kind = getKind(i); timeline.getDevice(events[i]) < 0 &&
                                    kind >= CallKind::Launch &&
                                    kind <= CallKind::Free) {
      calls.push_back(i);
      if (kind == CallKind::Launch)
        launchTimes.push_back(events[i].getDuration());
    } else if (kind == CallKind::Semaphore) {
      semaphores[events[i].end] = events[i].getDuration();
    }
  // Most launches may be blocked, and none takes long that is not.
  constexpr double kLongestUsualLaunch = 10'000;
  double slowLaunch =
      3 * std::min(getMedian(std::move(launchTimes)), kLongestUsualLaunch);
  std::ranges::stable_sort(calls, {},
                           [&](uint32_t i) { return events[i].start; });
  std::vector<bool> blocks(events.size());
  for (const Work &work : building.work)
    if (work.blocks) {
      blocks[work.launch] = true;
      addCopyWait(work);
    }
  std::vector<const Work *> lastLaunched(timeline.lanes.size());
  size_t launched = 0;
  for (uint32_t call : calls) {
    for (; launched < building.bySubmission.size(); ++launched) {
      const Work &work = building.work[building.bySubmission[launched]];
      if (work.submitted > events[call].start)
        break;
      if (isOnDevice(work))
        lastLaunched[building.getThread(work.launch)] = &work;
    }
    CallKind kind = getKind(call);
    uint32_t lane = building.getThread(call);
    if (kind >= CallKind::StreamSync) {
      recordsSyncs |= kind != CallKind::Free && building.threads.contains(lane);
      addSync(call, lastLaunched[lane]);
    } else if (!blocks[call] &&
               static_cast<double>(events[call].getDuration()) > slowLaunch) {
      addFullQueueWait(call, launched);
    }
  }
}

/// Between its bursts the thread waits for the main one to give it work.
void WaitFinder::findBursts(uint32_t lane, Thread &thread) {
  const Thread &main = building.threads.at(building.mainLane);
  auto mainEvents =
      std::span(events).subspan(main.first, main.end - main.first);
  auto mainStartsSomething = [&](Nanoseconds after, Nanoseconds until) {
    auto next = std::ranges::upper_bound(mainEvents, after, {}, &Event::start);
    while (next != mainEvents.end() && next->start <= until &&
           building.labeller.getKind(*next) == CallKind::Query)
      ++next;
    return next != mainEvents.end() && next->start <= until;
  };
  std::vector<Burst> &bursts =
      thread.runsAutograd ? autogradBursts : otherBursts;
  size_t first = bursts.size();
  Nanoseconds shortestRest = thread.runsAutograd ? 0 : kLongestHandOver,
              reached = building.graph.zero;
  for (uint32_t i = thread.first; i < thread.end; ++i) {
    const Event &event = events[i];
    if (event.activity == Activity::Label || getKind(i) == CallKind::Query)
      continue;
    if (bursts.size() == first || (event.start - reached > shortestRest &&
                                   mainStartsSomething(reached, event.start))) {
      add(lane, reached, {{building.mainLane, event.start}});
      bursts.push_back({event.start, event.end, lane});
    }
    bursts.back().end = reached = std::max(reached, event.end);
  }
}

/// These return when the stretch's waiting is over.
Nanoseconds WaitFinder::waitForThreads(const Stretch &stretch,
                                       bool saysItWaits) {
  Nanoseconds start = stretch.end, end = stretch.start;
  std::vector<Point> awaited;
  auto await = [&](const Burst &burst) {
    start = std::min(start, std::max(burst.start, stretch.start));
    end = std::max(end, std::min(burst.end, stretch.end));
    awaited.push_back({burst.lane, std::min(burst.end, stretch.end)});
  };
  // `backward` returns only when autograd's threads are done.
  for (auto burst = std::ranges::upper_bound(autogradBursts, stretch.start, {},
                                             &Burst::end);
       burst != autogradBursts.end() && burst->start < stretch.end; ++burst)
    await(*burst);
  auto first = std::ranges::upper_bound(otherBursts, stretch.start, {},
                                        &Burst::end),
       last =
           std::ranges::upper_bound(otherBursts, stretch.end, {}, &Burst::end);
  if (awaited.empty() && first != last &&
      (saysItWaits || stretch.end - last[-1].end <= stretch.slack))
    std::for_each(first, last, await);
  add(building.mainLane, start, std::move(awaited));
  return end;
}

Nanoseconds WaitFinder::waitForGloo(uint32_t lane, const Stretch &stretch) {
  Nanoseconds length = stretch.end - stretch.start;
  auto first =
           std::ranges::upper_bound(collectives, stretch.start, {}, &Work::end),
       last =
           std::ranges::upper_bound(collectives, stretch.end, {}, &Work::end);
  std::vector<Point> awaited;
  bool followsCall = false;
  for (const Work *work : std::ranges::subrange(first, last)) {
    bool isJustCalled =
        work->launch != kNone && events[work->launch].end <= stretch.start &&
        stretch.start - events[work->launch].end < kLongestHandOver;
    if (work->submitted > stretch.start)
      continue;
    followsCall |= isJustCalled;
    awaited.push_back(getEnd(*work));
  }
  if (awaited.empty() || (!followsCall && stretch.end - awaited.back().time >
                                              std::max(kTimeSlice, length / 2)))
    return stretch.start;
  Nanoseconds end = awaited.back().time;
  add(lane, stretch.start, std::move(awaited));
  return end;
}

void WaitFinder::waitForDevice(uint32_t lane, const Stretch &stretch,
                               bool saysItWaits) {
  // Where synchronisations are recorded, no other time is one.
  constexpr Nanoseconds kShortestGuess = 200'000;
  bool mayHideOne = !recordsSyncs &&
                    stretch.end - stretch.start >= kShortestGuess &&
                    (stretch.event == kNone ||
                     events[stretch.event].activity == Activity::Marker ||
                     events[stretch.event].activity == Activity::PythonFrame);
  bool polls = stretch.polled > stretch.start &&
               stretch.end - stretch.polled <= kLongestHandOver;
  if (!saysItWaits && !mayHideOne && !polls &&
      stretch.slack == kLongestHandOver)
    return;
  Nanoseconds length = stretch.end - stretch.start;
  if (const Work *last = building.findLastEnded(
          stretch.end -
              (saysItWaits ? length : std::min(stretch.slack, length / 4)),
          stretch.end, [&](const Work &work) {
            return isOnDevice(work) &&
                   (saysItWaits || drains(work, stretch.end)) &&
                   (work.submitted <= stretch.start || work.launch == kNone ||
                    building.getThread(work.launch) != lane ||
                    events[work.launch].activity == Activity::Dispatch);
          }))
    add(lane, stretch.start, {getEnd(*last)},
        polls || stretch.slack > kLongestHandOver ||
                getKind(stretch.event) == CallKind::Wait
            ? std::optional(stretch.event)
            : std::nullopt,
        /*isGuess=*/!saysItWaits && !polls);
}

/// Workers that cannot keep up deliver at their own pace, however soon the host
/// asks. So such a batch comes a fixed time after the last late one.
void WaitFinder::waitForBatch(uint32_t position) {
  const Event &event = events[position];
  constexpr Nanoseconds kShortestStall = 2'000'000;
  // With n workers, every n-th batch is late.
  constexpr int kMostWorkers = 32;
  ++batchesSince;
  bool follows = lastBatch && batchesSince <= kMostWorkers &&
                 lastBatch->time <= event.start;
  if (event.getDuration() <
      std::max(kShortestStall,
               follows ? (event.end - lastBatch->time) / 10 : 0))
    return;
  batchesSince = 0;
  if (!follows) {
    lastBatch = {event.lane, event.end};
    return;
  }
  uint32_t node = building.addNode(event.end);
  building.graph.addPart(
      building.labeller.ofGap(building.labeller.ofHostEvent(position),
                              Cause::Input),
      event.end - lastBatch->time);
  building.connect(*lastBatch, node);
  lastBatch = {kNone, event.end, node};
  add(event.lane, event.start, {*lastBatch});
}

void WaitFinder::readStretch(uint32_t lane, Stretch stretch) {
  for (auto message =
           std::ranges::upper_bound(messages, stretch.start, {}, &Work::end);
       message != messages.end() && (*message)->end <= stretch.end; ++message)
    if (const Work &work = **message; events[work.event].lane == lane) {
      add(lane, std::max(stretch.start, work.submitted), {getEnd(work)});
      stretch.start = work.end;
    }
  constexpr Nanoseconds kShortestWait = 30'000;
  if (stretch.end - stretch.start < kShortestWait)
    return;
  CallKind kind = getKind(stretch.event);
  const Label &label =
      building.graph.labels[building.labeller.ofHostEvent(stretch.event)];
  // PyTorch's ops do their own work, whatever ends meanwhile.
  if (label.cause != Cause::Host || label.role == Label::Role::Call ||
      (label.role == Label::Role::Op && kind != CallKind::Wait &&
       isKineto(timeline.origin.producer)))
    return;
  // An array's `block_until_ready` leaves an event only as it returns.
  const Thread &thread = building.threads.at(lane);
  auto own = std::span(events).first(thread.end).subspan(thread.first);
  if (auto next = std::ranges::lower_bound(own, stretch.end, {}, &Event::start);
      next != own.end() && next->start == stretch.end &&
      building.labeller.getKind(*next) == CallKind::Wait &&
      timeline.getOp(*next).name.ends_with("::Await"))
    stretch.slack += std::min((stretch.end - stretch.start) / 4, kTimeSlice);
  // XLA lets only so many runs be under way, and another thread waits for room.
  auto room = semaphores.upper_bound(stretch.end);
  bool saysItWaits =
      kind == CallKind::Wait ||
      (room != semaphores.begin() && std::prev(room)->first > stretch.start &&
       std::prev(room)->second > (stretch.end - stretch.start) / 2);
  if (lane == building.mainLane)
    stretch.start = waitForThreads(stretch, saysItWaits);
  if (stretch.end - stretch.start >= kLongestHandOver)
    stretch.start = waitForGloo(lane, stretch);
  if (stretch.end - stretch.start >= kShortestWait)
    waitForDevice(lane, stretch,
                  saysItWaits &&
                      !(recordsSyncs && isKineto(timeline.origin.producer)));
}

void WaitFinder::run() {
  readCalls();
  for (uint32_t position : building.byEnd)
    if (const Work &work = building.work[position]; !isOnDevice(work))
      (building.isMessage(events[work.event]) ? messages : collectives)
          .push_back(&work);
  for (auto &[lane, thread] : building.threads)
    if (lane != building.mainLane)
      findBursts(lane, thread);
  std::ranges::sort(autogradBursts, {}, &Burst::end);
  std::ranges::sort(otherBursts, {}, &Burst::end);
  const Thread &main = building.threads.at(building.mainLane);
  for (uint32_t i = main.first; i < main.end; ++i)
    if (building.labeller.waitsForWorkers(i))
      waitForBatch(i);
  for (auto &[lane, thread] : building.threads)
    building.sweep(lane, building.graph.zero,
                   [&, own = lane](Nanoseconds start, Nanoseconds end,
                                   uint32_t event, Nanoseconds polled) {
                     if (own == building.mainLane || event != kNone)
                       readStretch(own, {start, end, event, polled});
                   });
}

void findHostWaits(Building &building) { WaitFinder(building).run(); }

} // namespace mlir::prof::trace
