#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {
namespace {

using trace::Activity;

class TimelineWriter {
public:
  explicit TimelineWriter(const CallSiteTree &sites) : sites(sites) {
    timeline.lanes = {{"Device", "Compute", 0},
                      {"Device", "Communication", 0},
                      {"Device", "Copies", 0},
                      {"Host", "Launches"},
                      {"Host", "Gaps"}};
    timeline.ops.push_back({"launch"});
  }

  /// Draws a run from `startUs`, `stretch` times as long, in at most about
  /// `budget` events.
  void draw(const sim::Graph &graph, const sim::Schedule &schedule,
            double startUs, double stretch, double budget);

  trace::Timeline timeline;

private:
  void add(uint32_t op, uint32_t lane, Activity activity, double startUs,
           double endUs);
  uint32_t getOp(CallSiteId id);

  const CallSiteTree &sites;
  DenseMap<CallSiteId, uint32_t> ops;
};

} // namespace

static trace::Nanoseconds toNanoseconds(double timeUs) {
  return std::llround(std::min(timeUs * 1e3, 4e18));
}

void TimelineWriter::add(uint32_t op, uint32_t lane, Activity activity,
                         double startUs, double endUs) {
  if (endUs <= startUs)
    return;
  trace::Event event{toNanoseconds(startUs), toNanoseconds(endUs), op,
                     trace::Event::kNoLink, 0};
  event.lane = lane;
  event.activity = activity;
  event.isWork = activity != Activity::Launch;
  timeline.events.push_back(event);
}

uint32_t TimelineWriter::getOp(CallSiteId id) {
  auto [entry, isNew] = ops.try_emplace(id, timeline.ops.size());
  if (OperationName name = sites[id].op->getName(); isNew)
    timeline.ops.push_back({.name = name.getStringRef().str(),
                            .path = getScope(sites, id),
                            .hloCategory = name.stripDialect().str()});
  return entry->second;
}

static double countEvents(const sim::Graph &graph) {
  double count = 0;
  for (const sim::Task &task : graph.tasks) {
    ++count;
    for (const sim::Graph &body : task.bodies)
      count += countEvents(body) * static_cast<double>(body.repeats);
  }
  return count;
}

void TimelineWriter::draw(const sim::Graph &graph,
                          const sim::Schedule &schedule, double startUs,
                          double stretch, double budget) {
  auto at = [&](double timeUs) { return startUs + stretch * timeUs; };
  double loops = static_cast<double>(llvm::count_if(
      graph.tasks, [](auto &task) { return !task.bodies.empty(); }));
  for (auto [task, slot, bodies] :
       llvm::zip(graph.tasks, schedule.slots, schedule.bodies)) {
    add(0, sim::kNumStreams, Activity::Launch,
        at(slot.queuedUs - task.launchUs), at(slot.queuedUs));
    add(0, sim::kNumStreams + 1, Activity::Launch,
        at(slot.startUs - task.gapUs), at(slot.startUs));
    if (task.bodies.empty()) {
      bool leaves = sites[task.label].transfer == HostTransfer::ToHost;
      auto lane = static_cast<uint32_t>(task.stream);
      add(getOp(task.label), lane,
          std::array{Activity::Compute, Activity::Collective,
                     leaves ? Activity::ToHost : Activity::ToDevice}[lane],
          at(slot.startUs), at(slot.endUs));
      continue;
    }
    double events = 0, rounds = 1, nowUs = slot.startUs;
    for (const sim::Graph &body : task.bodies) {
      events +=
          std::max(countEvents(body), 1.0) * static_cast<double>(body.repeats);
      rounds = std::max(rounds, static_cast<double>(body.repeats));
    }
    bool fits = events <= budget / loops;
    for (int64_t round = 0; round < (fits ? std::llround(rounds) : 1); ++round)
      for (auto [body, inner] : llvm::zip(task.bodies, bodies))
        if (double runs = fits ? 1 : static_cast<double>(body.repeats);
            round < body.repeats) {
          draw(body, inner, at(nowUs), stretch * runs,
               fits ? INFINITY : budget / loops);
          nowUs += runs * inner.timeUs;
        }
  }
}

trace::Timeline StepEstimate::makeTimeline() const {
  constexpr double kMostEventsInLoops = 200e3;
  TimelineWriter writer(*sites);
  writer.draw(graph, schedule, 0, 1, kMostEventsInLoops);
  trace::Timeline &timeline = writer.timeline;
  std::ranges::sort(timeline.events, {}, [](const trace::Event &event) {
    return std::tuple(+event.lane, event.start, event.end);
  });
  timeline.parents.assign(timeline.events.size(), trace::Event::kNoLink);
  timeline.origin = {.file = getSourceFile((*sites)[0].op),
                     .hardware = !hardware.device.empty()  ? hardware.device
                                 : !hardware.trace.empty() ? hardware.trace
                                                           : "GPU",
                     .deviceModel = hardware.deviceName,
                     .rank = 0};
  timeline.steps = {{"predicted", 0, toNanoseconds(schedule.timeUs)}};
  timeline.stepBasis =
      "predicted, with overlap=" +
      getName(options.overlap.value_or(sim::Overlap::None)).str();
  if (isLowerBound())
    timeline.warnings.push_back(
        "the step is a lower bound: " + std::to_string(unknownOps) +
        " ops have no cost, and " + std::to_string(uncountedLoops) +
        " loops no trip count");
  return std::move(timeline);
}

} // namespace mlir::prof
