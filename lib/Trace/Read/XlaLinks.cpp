// What only the events of JAX and TensorFlow need.

#include "../Pattern.h"
#include "Links.h"
#include "Names.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

namespace mlir::prof::trace {

/// The thread that finishes a kernel first runs what waited for it, and only
/// then records the end. This gives when it started on that.
static Nanoseconds
findRealEnd(const Event &kernel, const Event &end,
            const std::multimap<std::pair<uint32_t, Nanoseconds>, Nanoseconds>
                &executions) {
  constexpr Nanoseconds kUnwinding = 50'000;
  Nanoseconds time = end.start;
  for (auto next = executions.lower_bound({+end.lane, end.start - kUnwinding});
       next != executions.end() &&
       next->first <= std::pair<uint32_t, Nanoseconds>(end.lane, end.start);
       ++next)
    if (next->second >= kernel.end)
      time = std::min(time, next->second);
  return std::max(time, kernel.end);
}

/// On a CPU, a kernel's event covers only its start if other threads finish it.
/// An "end:" event then tells when they did.
void extendHostKernels(Timeline &timeline) {
  std::vector<Event *> relevant;
  // The starts of the executor's events, by lane and end.
  std::multimap<std::pair<uint32_t, Nanoseconds>, Nanoseconds> executions;
  for (Event &event : timeline.events)
    if (const std::string &name = timeline.getOp(event).name;
        event.activity == Activity::HostKernel || name.starts_with("end: "))
      relevant.push_back(&event);
    else if (name == "ThunkExecutor::Execute")
      executions.emplace(std::pair(+event.lane, event.end), event.start);
  std::ranges::stable_sort(relevant, {}, &Event::start);
  std::unordered_map<std::string_view, std::deque<Event *>> running;
  for (Event *event : relevant) {
    std::string_view name = timeline.getOp(*event).name;
    if (event->activity == Activity::HostKernel) {
      // One that never ended must not take the next one's end.
      std::erase_if(running[name],
                    [&](Event *other) { return other->link != event->link; });
      running[name].push_back(event);
    } else if (auto &queue = running[name.substr(5)]; !queue.empty()) {
      queue.front()->end = findRealEnd(*queue.front(), *event, executions);
      queue.pop_front();
    }
  }
}

/// JAX records a call twice, one inside the other, and more while it traces.
static void keepOuterDispatches(Timeline &timeline) {
  Nanoseconds end = 0;
  uint32_t lane = Event::kNoLink;
  for (Event &event : timeline.events) {
    if (event.activity != Activity::Dispatch)
      continue;
    if (event.lane == lane && event.start < end)
      event.activity = Activity::Host;
    else
      std::tie(lane, end) = std::pair(+event.lane, event.end);
  }
}

/// A CPU's and a TPU's kernels have no launches, but a module's runs come in
/// the order of the host's calls.
static void linkRuns(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  std::vector<std::string> keys(timeline.ops.size());
  auto getKey = [&](const Event &event) -> const std::string & {
    const Op &op = timeline.getOp(event);
    if (keys[event.op].empty())
      keys[event.op] = getModuleKey(
          event.activity == Activity::HostKernel ? op.hloModule : op.name);
    return keys[event.op];
  };
  std::map<std::string, std::vector<uint32_t>> calls;
  // By module and device, then by the run's number.
  std::map<std::pair<std::string, int>,
           std::map<uint32_t, std::vector<Event *>>>
      runs;
  for (uint32_t i = 0; i < events.size(); ++i)
    if (events[i].activity == Activity::Dispatch)
      calls[getKey(events[i])].push_back(i);
    else if (events[i].activity == Activity::HostKernel)
      runs[{getKey(events[i]), -1}]
          [std::exchange(events[i].link, Event::kNoLink)]
              .push_back(&events[i]);
    else if (events[i].activity == Activity::ModuleRun)
      runs[{getKey(events[i]), timeline.getDevice(events[i])}][i].push_back(
          &events[i]);
  for (auto &[module, byNumber] : runs) {
    std::vector<uint32_t> &own = calls[module.first];
    std::ranges::sort(own, {}, [&](uint32_t i) { return events[i].start; });
    std::multimap<Nanoseconds, std::vector<Event *> *> ordered;
    for (auto &[number, members] : byNumber)
      ordered.emplace(std::ranges::min(members, {}, &Event::start)->start,
                      &members);
    // A run that starts before the next call was called before the trace began.
    auto call = own.begin();
    for (auto [start, members] : ordered)
      if (call != own.end() && events[*call].start <= start &&
          (module.second >= 0 || !byNumber.contains(Event::kNoLink))) {
        for (Event *member : *members)
          member->link = *call;
        ++call;
      }
  }
}

/// Gives a device's ops the launch of the module run that holds them.
static void inheritFromRuns(Timeline &timeline) {
  std::map<std::pair<int, Nanoseconds>, const Event *> runs;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> opsInModules;
  for (const Event &event : timeline.events)
    if (event.activity == Activity::ModuleRun)
      runs[{timeline.getDevice(event), event.end}] = &event;
  for (Event &event : timeline.events) {
    int device = timeline.getDevice(event);
    if (device < 0 || event.link != Event::kNoLink ||
        event.activity > Activity::CollectiveSpan)
      continue;
    auto run =
        runs.lower_bound({device, event.start + (event.end > event.start)});
    if (run == runs.end() || run->first.first != device ||
        run->second->start > event.start + 100)
      continue;
    event.link = run->second->link;
    if (!timeline.getOp(event).hloModule.empty())
      continue;
    // Two modules may each have an op of this name.
    auto [entry, isNew] = opsInModules.try_emplace({event.op, run->second->op},
                                                   timeline.ops.size());
    if (isNew) {
      Op op = timeline.getOp(event);
      const std::string &name = timeline.getOp(*run->second).name;
      op.hloModule = name.substr(0, name.rfind('('));
      timeline.ops.push_back(std::move(op));
    }
    event.op = entry->second;
  }
}

/// On a lane of ops, whatever holds others is a container.
static void findContainers(Timeline &timeline) {
  if (timeline.origin.hardware != "TPU")
    return;
  for (size_t i = 0; i < timeline.events.size(); ++i) {
    if (timeline.parents[i] == Event::kNoLink || !timeline.events[i].isWork)
      continue;
    Event &outer = timeline.events[timeline.parents[i]];
    if (outer.isWork && timeline.events[i].getDuration() > 100) {
      outer.activity = Activity::Container;
      outer.isWork = false;
    }
  }
}

/// Python's frames count only on a thread that drives the steps. Those that
/// fetch a batch wait for input, and those that sleep do nothing.
static void readPythonFrames(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  std::vector<bool> drives(timeline.lanes.size());
  for (const Event &event : events)
    if (event.activity == Activity::Marker ||
        event.activity == Activity::Dispatch)
      drives[event.lane] = true;
  static const Pattern kIterates(
      R"(^\$\w*(data|load|iter|input|batch|prefetch)\w*\.py:\d+ __next__$)");
  std::vector<std::optional<bool>> fetches(timeline.ops.size());
  for (uint32_t i = 0; i < events.size(); ++i) {
    if (events[i].activity != Activity::PythonFrame)
      continue;
    const std::string &name = timeline.getOp(events[i]).name;
    uint32_t outer = timeline.parents[i];
    std::optional<bool> &isFetch = fetches[events[i].op];
    if (!isFetch)
      isFetch = kIterates.matchesPart(name) ||
                soundsLikeInput(name.substr(name.rfind(' ') + 1));
    // `next` also resumes context managers, and iterates inside libraries.
    bool isUsersNext =
        name == "$builtins next" &&
        (outer == Event::kNoLink || events[outer].activity == Activity::Marker);
    if (!drives[events[i].lane])
      events[i].activity = Activity::Label;
    else if (*isFetch || isUsersNext)
      events[i].activity = Activity::InputWait;
    else if (name == "$time sleep")
      for (uint32_t frame = i; frame != Event::kNoLink;
           frame = timeline.parents[frame])
        if (events[frame].activity == Activity::PythonFrame)
          events[frame].activity = Activity::Label;
  }
}

void linkXlaEvents(Timeline &timeline) {
  keepOuterDispatches(timeline);
  linkRuns(timeline);
  inheritFromRuns(timeline);
  findContainers(timeline);
  readPythonFrames(timeline);
  nameGraphKernels(timeline);
  for (Op &op : timeline.ops)
    if (const HloInstruction *instruction = timeline.findInstruction(op)) {
      if (!instruction->path.empty())
        op.path = instruction->path;
      if (op.hloCategory.empty())
        op.hloCategory = instruction->opcode;
    }
}

} // namespace mlir::prof::trace
