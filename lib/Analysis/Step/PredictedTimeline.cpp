#include "StepGraph.h"

namespace mlir::prof {

using trace::Activity;

/// Beyond those of the ranks' own programs.
static constexpr double kMostEventsInBodies = 200e3;

namespace {

class TimelineWriter {
public:
  explicit TimelineWriter(const StepGraph &graph) : graph(graph) {
    timeline.ops = {{"gap between kernels"},
                    {.name = "wait for other ranks", .path = "wait"}};
  }

  /// The tasks that follow are this device's. `suffix` tells its host's lanes
  /// from the others'.
  void startDevice(int number, const std::string &suffix);
  void draw(const sim::Task &task, const sim::Schedule::Slot &slot);
  /// The same, without its launch and the gap before it.
  void drawWork(const sim::Task &task, const sim::Schedule::Slot &slot);
  /// Fills the device's idle time, in which a real one would be in a collective
  /// or a receive.
  void addWaits(double stepUs);
  /// Joins each send to its receive.
  void addArrows();
  trace::Timeline finish(const StepEstimate &step, std::optional<int> rank) &&;

private:
  static constexpr uint32_t kGapOp = 0, kWaitOp = 1;

  uint32_t getLane(bool isOnHost, const std::string &name);
  void add(uint32_t op, uint32_t lane, Activity activity, double startUs,
           double endUs);
  uint32_t getOp(const sim::Task &task);
  uint32_t getLaunchOp(const sim::Task &task);

  const StepGraph &graph;
  trace::Timeline timeline;
  int device = 0;
  size_t firstEvent = 0;
  std::string hostSuffix;
  llvm::StringMap<uint32_t> lanes, launchOps;
  std::map<std::pair<unsigned, bool>, uint32_t> ops;
  /// By group and start, the lanes of a message's two ends.
  std::map<std::pair<int, trace::Nanoseconds>,
           std::array<SmallVector<uint32_t, 1>, 2>>
      messages;
};

} // namespace

trace::Nanoseconds toNanoseconds(double timeUs) {
  return std::llround(std::min(timeUs * 1e3, 4e18));
}

void TimelineWriter::startDevice(int number, const std::string &suffix) {
  device = number;
  hostSuffix = suffix;
  firstEvent = timeline.events.size();
  lanes.clear();
  for (const char *name : {"Compute", "Communication", "Copies"})
    getLane(/*isOnHost=*/false, name);
}

uint32_t TimelineWriter::getLane(bool isOnHost, const std::string &name) {
  auto [lane, isNew] = lanes.try_emplace(name, timeline.lanes.size());
  if (isNew)
    timeline.lanes.push_back(isOnHost ? trace::Lane{"Host", name + hostSuffix}
                                      : trace::Lane{"Device", name, device});
  return lane->second;
}

void TimelineWriter::add(uint32_t op, uint32_t lane, Activity activity,
                         double startUs, double endUs) {
  // A host that is ahead starts before the step does.
  startUs = std::max(startUs, 0.0);
  if (endUs <= startUs)
    return;
  trace::Event event{toNanoseconds(startUs), toNanoseconds(endUs), op,
                     trace::Event::kNoLink, 0};
  event.lane = lane;
  event.activity = activity;
  event.isWork = activity != Activity::Launch;
  timeline.events.push_back(event);
}

uint32_t TimelineWriter::getOp(const sim::Task &task) {
  bool receives = task.kind == sim::TaskKind::Receive;
  auto [entry, isNew] =
      ops.try_emplace({task.label, receives}, timeline.ops.size());
  if (!isNew)
    return entry->second;
  const StepGraph::Work &work = graph.get(task);
  std::string name = receives ? "receive" : graph.getName(task);
  timeline.ops.push_back({.name = name,
                          .path = work.op || work.name.empty()
                                      ? getScope(graph.program.sites, work.site)
                                      : name,
                          .hloCategory = name.substr(name.find('.') + 1)});
  return entry->second;
}

uint32_t TimelineWriter::getLaunchOp(const sim::Task &task) {
  auto [entry, isNew] =
      launchOps.try_emplace(graph.getName(task), timeline.ops.size());
  if (isNew)
    timeline.ops.push_back({.name = "launch", .type = entry->first().str()});
  return entry->second;
}

void TimelineWriter::draw(const sim::Task &task,
                          const sim::Schedule::Slot &slot) {
  if (task.launchUs > 0)
    add(getLaunchOp(task), getLane(/*isOnHost=*/true, "Launches"),
        Activity::Launch, slot.queuedUs - task.launchUs, slot.queuedUs);
  if (task.gapUs > 0)
    add(kGapOp, getLane(/*isOnHost=*/true, "Gaps"), Activity::Launch,
        slot.startUs - task.gapUs, slot.startUs);
  drawWork(task, slot);
}

void TimelineWriter::drawWork(const sim::Task &task,
                              const sim::Schedule::Slot &slot) {
  if (task.kind == sim::TaskKind::Host)
    return;
  std::string lane = "Compute";
  Activity activity = Activity::Compute;
  if (task.kind == sim::TaskKind::Copy) {
    lane = "Copies";
    activity = graph.program.sites[graph.get(task).site].transfer ==
                       HostTransfer::ToHost
                   ? Activity::ToHost
                   : Activity::ToDevice;
  } else if (task.communicates()) {
    activity = Activity::Collective;
    lane = task.kind == sim::TaskKind::Send      ? "Sends"
           : task.kind == sim::TaskKind::Receive ? "Receives"
           : task.stream == kNetworkStream       ? "Communication between hosts"
                                                 : "Communication";
  }
  // Each channel, and each of an eager program's streams, has a lane.
  if (task.stream >= kNumStepStreams)
    lane += " " + std::to_string(task.stream - kNumStepStreams);
  uint32_t number = getLane(/*isOnHost=*/false, lane);
  add(getOp(task), number, activity, slot.startUs, slot.endUs);
  if (bool receives = task.kind == sim::TaskKind::Receive;
      (receives || task.kind == sim::TaskKind::Send) &&
      slot.endUs > slot.startUs)
    messages[{task.group, toNanoseconds(slot.startUs)}][receives].push_back(
        number);
}

void TimelineWriter::addWaits(double stepUs) {
  std::vector<std::pair<trace::Nanoseconds, trace::Nanoseconds>> spans{
      {toNanoseconds(stepUs), 0}};
  for (const trace::Event &event :
       ArrayRef(timeline.events).drop_front(firstEvent))
    spans.emplace_back(event.start, event.end);
  llvm::sort(spans);
  trace::Nanoseconds busyUntil = 0;
  for (auto [start, end] : spans) {
    if (start > busyUntil)
      add(kWaitOp, getLane(/*isOnHost=*/false, trace::kWaitLane),
          Activity::Collective, trace::toUs(busyUntil), trace::toUs(start));
    busyUntil = std::max(busyUntil, end);
  }
}

void TimelineWriter::addArrows() {
  for (const auto &[key, ends] : messages)
    for (uint32_t from : ends[0])
      for (uint32_t to : ends[1])
        timeline.arrows.push_back({from, to, key.second});
}

trace::Timeline TimelineWriter::finish(const StepEstimate &step,
                                       std::optional<int> rank) && {
  std::ranges::sort(timeline.events, {}, [](const trace::Event &event) {
    return std::tuple(+event.lane, event.start, event.end);
  });
  timeline.parents.assign(timeline.events.size(), trace::Event::kNoLink);
  const StepHardware &hardware = step.hardware;
  timeline.origin = {.file = getSourceFile((*step.sites)[0].op),
                     .hardware = !hardware.device.empty()  ? hardware.device
                                 : !hardware.trace.empty() ? hardware.trace
                                                           : "GPU",
                     .deviceModel = hardware.deviceName,
                     .rank = rank ? step.ranks[*rank].number : 0};
  timeline.steps = {{"predicted", 0, toNanoseconds(step.schedule.timeUs)}};
  timeline.stepBasis =
      "predicted, with overlap=" +
      getName(step.options.overlap.value_or(sim::Overlap::None)).str();
  if (step.isLowerBound())
    timeline.warnings.push_back("the step is a lower bound: " +
                                step.explainLowerBound());
  return std::move(timeline);
}

std::pair<trace::Timeline, bool>
StepEstimate::draw(std::optional<int> rank) const {
  TimelineWriter writer(*graph);
  bool isWhole = true;
  for (int own = 0; own < std::ssize(ranks); ++own) {
    if (own != rank.value_or(own))
      continue;
    bool isAlone = rank || ranks.size() == 1;
    writer.startDevice(
        isAlone ? 0 : static_cast<int>(ranks[own].number),
        isAlone ? "" : " of rank " + std::to_string(ranks[own].number));
    isWhole &=
        visitTasks(job, outcome, own,
                   kMostEventsInBodies / static_cast<double>(ranks.size()),
                   [&](const sim::Task &task, const sim::Schedule::Slot &slot) {
                     writer.draw(task, slot);
                   });
    if (ranks.size() > 1)
      writer.addWaits(schedule.timeUs);
  }
  writer.addArrows();
  return {std::move(writer).finish(*this, rank), isWhole};
}

trace::Timeline StepEstimate::drawSums(int rank) const {
  TimelineWriter writer(*graph);
  writer.startDevice(0, "");
  double endUs = 0;
  sumTasks(job, outcome, rank,
           [&](const sim::Task &task, double, double timeUs) {
             double startUs = std::exchange(endUs, endUs + timeUs);
             writer.drawWork(task, {startUs, endUs});
           });
  writer.addWaits(endUs + getParts(rank).bubbleUs);
  return std::move(writer).finish(*this, rank);
}

trace::Timeline StepEstimate::makeTimeline(std::optional<int> rank) const {
  return draw(rank).first;
}

std::vector<StepEstimate::MemorySample> StepEstimate::listMemory() const {
  std::vector<MemorySample> samples;
  visitTasks(job, outcome, fullestRank, kMostEventsInBodies,
             [&](const sim::Task &task, const sim::Schedule::Slot &slot) {
               // The host is ahead of the device, and allocates for it.
               double timeUs =
                   task.kind == sim::TaskKind::Host && !samples.empty()
                       ? samples.back().timeUs
                       : slot.startUs;
               samples.push_back({timeUs, slot.bytes, graph->get(task).site});
             });
  std::ranges::sort(samples, {}, [](const MemorySample &sample) {
    return std::tuple(sample.timeUs, sample.bytes, sample.site);
  });
  return samples;
}

} // namespace mlir::prof
