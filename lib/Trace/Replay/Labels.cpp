// Gives each stretch of time its name, its cause and its line of source.

#include "../Pattern.h"
#include "../Read/Names.h"
#include "Building.h"

#include <algorithm>

namespace mlir::prof::trace {

using Role = Label::Role;

static CallKind findRuntimeKind(const std::string &name) {
  auto has = [&](const char *part) {
    return name.find(part) != std::string::npos;
  };
  if (has("Synchronize"))
    return has("Stream")  ? CallKind::StreamSync
           : has("Event") ? CallKind::EventSync
                          : CallKind::DeviceSync;
  if (has("Memcpy"))
    return has("Async") ? CallKind::AsyncCopy : CallKind::Copy;
  if (has("StreamWaitEvent"))
    return CallKind::StreamWait;
  if (name.ends_with("Query"))
    return CallKind::Query;
  if (has("Free") && !has("Async"))
    return CallKind::Free;
  return launchesKernel(name) || has("Memset") ? CallKind::Launch
                                               : CallKind::Runtime;
}

static CallKind findCallKind(const std::string &name) {
  static const Pattern kRuntime("^(cuda|cu|hip)[A-Z]"),
      // Python's frames end with the function's name.
      kWaits(R"((?i)(^|[^a-z])(a?wait|block_until|try_to_block|synchroni[sz]e|)"
             R"(BlockHostUntil|device_get$|_value$|__array__$|ToLiteral)|)"
             R"((?-i:Wait|Await))");
  // These are most names, and the expressions are slow to start.
  if (name.starts_with("aten::"))
    return name == "aten::item" || name == "aten::_local_scalar_dense"
               ? CallKind::Wait
               : CallKind::Other;
  if (kRuntime.matchesPart(name))
    return findRuntimeKind(name);
  // Before PyTorch 1.10, only its nodes leave events.
  if (name.starts_with("autograd::engine") ||
      name == "torch::autograd::AccumulateGrad")
    return CallKind::Autograd;
  if (name.starts_with("c10d::"))
    return CallKind::CollectiveCall;
  if (name.starts_with("gloo:"))
    return CallKind::Gloo;
  if (name.starts_with("enumerate(DataLoader)#_MultiProcessing"))
    return CallKind::WorkerBatch;
  if (name == "Acquire semaphore" || name == "ComputeSemaphoreAcquire")
    return CallKind::Semaphore;
  return kWaits.matchesPart(name) ? CallKind::Wait : CallKind::Other;
}

Labeller::Labeller(const Timeline &timeline, Graph &graph)
    : timeline(timeline), graph(graph),
      hostLabels(timeline.events.size(), kNone),
      frameParents(timeline.frames.size(), kNone),
      opTexts(timeline.ops.size(), kNone) {
  texts.intern("");
  graph.labels.emplace_back();
  kinds.resize(timeline.ops.size());
  std::vector<bool> isKnown(timeline.ops.size());
  for (const Event &event : timeline.events)
    if (!isKnown[event.op] && timeline.getDevice(event) < 0) {
      isKnown[event.op] = true;
      // XProf names a launch after its kernel.
      const Op &op = timeline.getOp(event);
      if (event.activity != Activity::Label && op.path.empty())
        kinds[event.op] = findCallKind(op.name);
    }
  const std::vector<Frame> &frames = timeline.frames;
  for (uint32_t inner = 1; inner < frames.size(); ++inner) {
    uint32_t outer =
        frames[inner - 1].lane == frames[inner].lane ? inner - 1 : kNone;
    while (outer != kNone && frames[outer].end <= frames[inner].start)
      outer = frameParents[outer];
    frameParents[inner] = outer;
  }
}

uint32_t Labeller::addText(std::string_view text) {
  auto [number, isNew] = texts.intern(text);
  if (isNew)
    graph.texts.emplace_back(text);
  return number;
}

template <typename Make>
uint32_t Labeller::find(uint32_t parent, uint32_t what, uint32_t source,
                        Make make) {
  auto [entry, isNew] =
      numbers.try_emplace({parent, what, source}, graph.labels.size());
  if (isNew) {
    Label label = make();
    label.parent = parent;
    if (label.source == 0)
      label.source = source != 0 ? source : graph.labels[parent].source;
    graph.labels.push_back(label);
  }
  return entry->second;
}

uint32_t Labeller::findSource(uint32_t lane, Nanoseconds start,
                              Nanoseconds end) {
  const std::vector<Frame> &frames = timeline.frames;
  Nanoseconds half = (end - start) / 2, middle = start + half;
  auto next = std::ranges::upper_bound(
      frames, std::pair(lane, middle), {},
      [](const Frame &frame) { return std::pair(frame.lane, frame.start); });
  if (next == frames.begin() || next[-1].lane != lane)
    return 0;
  // No program nests deeper, and a file that does must not cost its square.
  int depthLeft = 256;
  for (auto at = static_cast<uint32_t>(next - frames.begin()) - 1;
       at != kNone && depthLeft-- > 0; at = frameParents[at])
    if (const Frame &frame = frames[at];
        frame.end >= middle && frame.end - frame.start >= half) {
      if (opTexts[frame.op] == kNone)
        opTexts[frame.op] = addText(timeline.ops[frame.op].name);
      return opTexts[frame.op];
    }
  return 0;
}

static Cause findCause(const Event &event, CallKind kind, Cause outer) {
  if (outer == Cause::Input || outer == Cause::Compile)
    return outer;
  if (event.activity == Activity::InputWait)
    return Cause::Input;
  if (event.activity == Activity::Compile)
    return Cause::Compile;
  if (kind == CallKind::Gloo)
    return Cause::Host;
  if (event.isWork || event.activity == Activity::HostKernel ||
      outer == Cause::Kernel)
    return Cause::Kernel;
  return kind == CallKind::Launch || kind == CallKind::Copy ||
                 kind == CallKind::AsyncCopy ||
                 event.activity == Activity::Launch
             ? Cause::Launch
             : Cause::Host;
}

uint32_t Labeller::addHostEvent(const Event &event, uint32_t parent) {
  // Each step's marker has a name of its own.
  if (event.activity == Activity::Marker)
    return parent;
  uint32_t source =
      graph.labels[parent].role == Role::Scope && !timeline.frames.empty()
          ? findSource(event.lane, event.start, event.end)
          : 0;
  return find(parent, event.op, source, [&] {
    const Op &op = timeline.getOp(event);
    CallKind kind = getKind(event);
    bool isFrame = op.name.starts_with('$');
    Label label{.name = addText(std::string_view(op.name).substr(isFrame)),
                .cause = findCause(event, kind, graph.labels[parent].cause)};
    if (kind >= CallKind::Runtime && kind <= CallKind::Query)
      label.role = Role::Call;
    else if (label.cause == Cause::Kernel &&
             graph.labels[parent].cause != Cause::Kernel)
      label.role = Role::Work;
    else if (event.activity != Activity::Annotation &&
             event.activity != Activity::Label && !isFrame)
      label.role = Role::Op;
    if (isFrame && op.name.find(".py:") != std::string::npos)
      label.source = label.name;
    if (!op.inputDims.empty()) {
      label.shapes = static_cast<uint32_t>(graph.shapedOps.size());
      graph.shapedOps.push_back(op);
    }
    return label;
  });
}

uint32_t Labeller::ofHostEvent(uint32_t position) {
  if (position == kNone)
    return root;
  if (hostLabels[position] != kNone)
    return hostLabels[position];
  if (uint32_t parent = timeline.parents[position];
      parent == kNone || hostLabels[parent] != kNone)
    return hostLabels[position] =
               addHostEvent(timeline.events[position],
                            parent == kNone ? root : hostLabels[parent]);
  std::vector<uint32_t> pending;
  for (; position != kNone && hostLabels[position] == kNone;
       position = timeline.parents[position])
    pending.push_back(position);
  uint32_t label = position == kNone ? root : hostLabels[position];
  for (auto inner = pending.rbegin(); inner != pending.rend(); ++inner)
    label = hostLabels[*inner] = addHostEvent(timeline.events[*inner], label);
  return label;
}

uint32_t Labeller::ofWork(uint32_t position, uint32_t launch) {
  const Event &event = timeline.events[position];
  return find(ofHostEvent(launch), event.op, /*source=*/0, [&] {
    const Op &op = timeline.getOp(event);
    const HloInstruction *instruction = timeline.findInstruction(op);
    Activity activity = event.activity;
    bool communicates =
        activity == Activity::Collective || getKind(event) == CallKind::Gloo ||
        (activity == Activity::HostKernel && isHostCollective(op));
    bool isCopy = activity == Activity::ToDevice ||
                  activity == Activity::ToHost ||
                  activity == Activity::OnDevice;
    return Label{.name = addText(op.name),
                 .path = addText(op.path),
                 .source = instruction ? addText(instruction->position) : 0,
                 .cause = communicates                      ? Cause::Collective
                          : isCopy                          ? Cause::Copy
                          : activity == Activity::InputWait ? Cause::Input
                                                            : Cause::Kernel,
                 .role = Role::Work};
  });
}

bool Labeller::waitsForWorkers(uint32_t position) {
  const std::vector<Event> &events = timeline.events;
  const Event &event = events[position];
  uint32_t parent = timeline.parents[position];
  if (event.activity != Activity::InputWait ||
      graph.labels[ofHostEvent(parent)].cause == Cause::Input)
    return false;
  if (getKind(event) == CallKind::WorkerBatch)
    return true;
  // Python's stacks show a wait for a thread: Kineto's as frames, and JAX's as
  // events.
  static const Pattern kWaits(R"((^|[/$])(queues?|threading)\.py)");
  if (kWaits.matchesPart(
          graph.texts[findSource(event.lane, event.start, event.end)]))
    return true;
  for (uint32_t i = position + 1;
       i < events.size() && events[i].lane == event.lane &&
       events[i].start < event.end;
       ++i)
    if (events[i].getDuration() > event.getDuration() / 2 &&
        kWaits.matchesPart(timeline.getOp(events[i]).name))
      return true;
  return false;
}

uint32_t Labeller::ofGap(uint32_t parent, Cause cause, uint32_t source) {
  return find(parent, kNone - static_cast<uint32_t>(cause), source,
              [&] { return Label{.cause = cause, .role = Role::Gap}; });
}

uint32_t Labeller::ofHostTime(uint32_t position, uint32_t lane,
                              Nanoseconds start, Nanoseconds end,
                              bool followsGuess) {
  uint32_t label = ofHostEvent(position);
  bool isLong = end - start > kLongestHandOver;
  const Label &own = graph.labels[label];
  if (own.cause != Cause::Host)
    return label;
  if (isLong && position != kNone) {
    CallKind kind = getKind(timeline.events[position]);
    if ((kind >= CallKind::StreamSync && kind <= CallKind::DeviceSync) ||
        (kind == CallKind::Wait && !isKineto(timeline.origin.producer)))
      return ofGap(label, Cause::Blocked);
  }
  if (own.role != Role::Scope)
    return label;
  if (uint32_t source =
          timeline.frames.empty() ? 0 : findSource(lane, start, end))
    return ofGap(label, Cause::Host, source);
  // Short gaps between ops are the interpreter's, but a long one may be
  // anything's, and so may the rest of one that was taken for a wait.
  return label == root && (isLong || followsGuess) ? ofGap(root, Cause::NoEvent)
                                                   : label;
}

} // namespace mlir::prof::trace
