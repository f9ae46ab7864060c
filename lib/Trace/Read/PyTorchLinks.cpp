// What only Kineto's events need.

#include "Links.h"
#include "Names.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

namespace mlir::prof::trace {

/// Neither is something that a thread or a stream did besides its other events.
void setAsideFramesAndSyncs(Timeline &timeline) {
  enum class Kind : uint8_t { Event, Frame, Sync };
  std::vector<Kind> kinds;
  kinds.reserve(timeline.ops.size());
  for (const Op &op : timeline.ops)
    kinds.push_back(op.category == "cuda_sync" ? Kind::Sync
                    : op.category == "python_function" && isUsersFrame(op.name)
                        ? Kind::Frame
                        : Kind::Event);
  std::map<std::pair<std::string_view, int64_t>, uint32_t> streams;
  for (uint32_t lane = 0; lane < timeline.lanes.size(); ++lane)
    if (const Lane &own = timeline.lanes[lane]; own.number >= 0)
      streams[{own.process, own.number}] = lane;
  for (const Event &event : timeline.events) {
    if (kinds[event.op] == Kind::Frame)
      timeline.frames.push_back({event.start, event.end, event.op, event.lane});
    if (kinds[event.op] != Kind::Sync)
      continue;
    const Op &op = timeline.getOp(event);
    Sync &sync = timeline.syncs.emplace_back(event.link);
    int64_t stream = -1;
    std::from_chars(op.level.data(), op.level.data() + op.level.size(), stream);
    if (auto awaited =
            streams.find({timeline.lanes[event.lane].process, stream});
        awaited != streams.end())
      sync.awaited = awaited->second;
    if (event.step > 0)
      sync.record = event.step;
    if (op.name == "Stream Wait Event")
      sync.waiting = event.lane;
    else if (op.name == "Stream Sync")
      sync.awaited = event.lane;
  }
  std::erase_if(timeline.events, [&](const Event &event) {
    return kinds[event.op] != Kind::Event;
  });
  std::ranges::sort(timeline.frames, {}, [](const Frame &frame) {
    return std::tuple(frame.lane, frame.start, -frame.end);
  });
}

void linkSyncs(Timeline &timeline) {
  if (timeline.syncs.empty())
    return;
  std::unordered_map<uint32_t, uint32_t> calls;
  for (uint32_t i = 0; i < timeline.events.size(); ++i)
    if (const Event &event = timeline.events[i];
        event.link != Event::kNoLink && timeline.getDevice(event) < 0)
      calls[event.link] = i;
  for (Sync &sync : timeline.syncs)
    for (uint32_t *number : {&sync.call, &sync.record}) {
      auto found = calls.find(*number);
      *number = found == calls.end() ? Event::kNoLink : found->second;
    }
  std::erase_if(timeline.syncs,
                [](const Sync &sync) { return sync.call == Event::kNoLink; });
  std::ranges::sort(timeline.syncs, {}, &Sync::call);
}

/// `optimizer.step(closure)` runs the whole step inside its annotation. The
/// part up to the end of the backward pass gets a name of its own.
void splitClosures(Timeline &timeline) {
  std::vector<Nanoseconds> backwardEnds;
  std::vector<size_t> calls;
  for (size_t i = 0; i < timeline.events.size(); ++i)
    if (const std::string &name = timeline.getOp(timeline.events[i]).name;
        name.starts_with("autograd::"))
      backwardEnds.push_back(timeline.events[i].end);
    else if (name.starts_with("Optimizer.step"))
      calls.push_back(i);
  std::ranges::sort(backwardEnds);
  timeline.ops.push_back({"closure"});
  for (size_t call : calls) {
    Event closure = timeline.events[call];
    auto next = std::ranges::lower_bound(backwardEnds, closure.end);
    if (next == backwardEnds.begin() || next[-1] <= closure.start ||
        closure.activity != Activity::Annotation)
      continue;
    closure.op = static_cast<uint32_t>(timeline.ops.size() - 1);
    closure.end = timeline.events[call].start = next[-1];
    timeline.events.push_back(closure);
  }
}

/// Some versions of Kineto put a launch on another thread than its op.
void adoptStrayLaunches(Timeline &timeline) {
  std::vector<Event> &events = timeline.events;
  std::unordered_multimap<int32_t, uint32_t> strays;
  for (uint32_t i = 0; i < events.size(); ++i)
    if (events[i].link != Event::kNoLink && timeline.getDevice(events[i]) < 0 &&
        timeline.parents[i] == Event::kNoLink && events[i].step > 0)
      strays.emplace(events[i].step, i);
  for (uint32_t i = 0; i < events.size(); ++i) {
    if (!strays.empty() && events[i].link == Event::kNoLink &&
        timeline.getDevice(events[i]) < 0)
      for (auto [stray, end] = strays.equal_range(events[i].step); stray != end;
           ++stray)
        if (events[i].start <= events[stray->second].start &&
            events[stray->second].start <= events[i].end)
          timeline.parents[stray->second] = i;
    events[i].step = Event::kNoStep;
  }
}

/// With no device, the program's ops are the outermost of PyTorch's own.
void findHostWork(Timeline &timeline) {
  std::vector<bool> isInside(timeline.events.size());
  for (size_t i = 0; i < timeline.events.size(); ++i) {
    Event &event = timeline.events[i];
    const std::string &name = timeline.getOp(event).name;
    bool isHeld =
        timeline.parents[i] != Event::kNoLink && isInside[timeline.parents[i]];
    event.isWork =
        !isHeld && (name.starts_with("aten::") || name.starts_with("gloo:"));
    isInside[i] = isHeld || event.isWork;
  }
}

} // namespace mlir::prof::trace
