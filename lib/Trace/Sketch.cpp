#include "prof/Trace/Sketch.h"

#include "prof/Trace/CriticalPath.h"
#include "prof/Trace/ScopePath.h"

#include <algorithm>
#include <cstring>

namespace mlir::prof::trace {

/// Into so many parts is a step cut, on all its tracks and on one.
static constexpr double kMostParts = 8000, kMostPartsInTrack = 2000;

std::vector<Sketch::Span>
Sketch::coarsen(std::vector<Span> spans, double leastUs,
                const std::function<std::string(uint32_t)> &getName) {
  std::ranges::sort(spans, {}, &Span::startUs);
  std::vector<Span> kept;
  double longestUs = 0;
  for (const Span &span : spans) {
    double ownUs = span.endUs - span.startUs;
    if (kept.empty() || span.endUs > std::max(kept.back().startUs + leastUs,
                                              kept.back().endUs)) {
      kept.push_back(span);
      longestUs = ownUs;
      continue;
    }
    Span &last = kept.back();
    last.endUs = std::max(last.endUs, span.endUs);
    ++last.count;
    if (ownUs > longestUs)
      std::tie(last.name, last.kind, longestUs) =
          std::tuple(span.name, span.kind, ownUs);
  }
  for (Span &span : kept) {
    constexpr size_t kLongestName = 300;
    auto [entry, isNew] = positions.try_emplace(
        getName(span.name).substr(0, kLongestName), names.size());
    if (isNew)
      names.push_back(entry->first);
    span.name = entry->second;
  }
  return kept;
}

void Sketch::setCriticalPath(
    std::vector<Span> spans,
    const std::function<std::string(uint32_t)> &getName) {
  for (const Span &span : spans)
    if (std::strcmp(span.kind, "host") == 0 ||
        std::strcmp(span.kind, "input") == 0)
      if (auto op = hostOps.find(getName(span.name)); op != hostOps.end())
        op->second.criticalUs += span.endUs - span.startUs;
  tracks.insert(tracks.begin(), {"Critical path",
                                 coarsen(std::move(spans),
                                         timeUs / kMostPartsInTrack, getName)});
}

class Sketch::Builder {
public:
  Builder(const Timeline &timeline, const Step &step)
      : timeline(timeline), step(step), isPredicted(!timeline.verdict.empty()),
        passes(timeline.ops.size()) {}

  Sketch build();

private:
  using Spans = std::vector<Span>;

  const char *getKind(const Event &event);
  Span toSpan(const Event &event);
  std::string getOpName(uint32_t op) const;
  void collect(Sketch &sketch);
  Spans walkBackFromEnd();

  const Timeline &timeline;
  const Step &step;
  bool isPredicted;
  std::vector<std::optional<TrainingPass>> passes;
  /// By lane, and by device and then compute, communication or copies.
  std::map<uint32_t, Spans> threads;
  std::map<int, std::array<Spans, 3>> devices;
};

const char *Sketch::Builder::getKind(const Event &event) {
  switch (event.activity) {
  case Activity::Compute:
  case Activity::HostKernel:
    break;
  case Activity::Collective:
    return "communication";
  case Activity::ToHost:
  case Activity::ToDevice:
  case Activity::OnDevice:
    return "copy";
  case Activity::InputWait:
    return "input";
  default:
    return isPredicted && timeline.getOp(event).type.empty() ? "gap" : "host";
  }
  std::optional<TrainingPass> &pass = passes[event.op];
  if (!pass)
    pass = ScopePath::parse(timeline.getOp(event).path).pass;
  return pass == TrainingPass::None ? "compute"
                                    : getName(pass.value_or(TrainingPass()));
}

Sketch::Span Sketch::Builder::toSpan(const Event &event) {
  return {toUs(std::max(event.start, step.start) - step.start),
          toUs(std::min(event.end, step.end) - step.start), event.op, 1,
          getKind(event)};
}

std::string Sketch::Builder::getOpName(uint32_t op) const {
  const Op &own = timeline.ops[op];
  // A predicted launch has the type of the op that it launches.
  if (isPredicted && !own.type.empty())
    return own.type;
  ScopePath path = ScopePath::parse(own.path);
  path.op.clear();
  return std::string(dropAutogradPrefix(own.name)) +
         (path.names.empty() ? "" : " in " + path.format());
}

void Sketch::Builder::collect(Sketch &sketch) {
  std::vector<Nanoseconds> busyUntil(timeline.lanes.size(), INT64_MIN);
  std::map<uint32_t, HostOp> byOp;
  for (const Event &event : timeline.events) {
    const Lane &lane = timeline.lanes[event.lane];
    if (event.activity > Activity::Host ||
        event.activity == Activity::Annotation ||
        event.activity == Activity::PythonFrame ||
        event.activity == Activity::Container ||
        (isPredicted &&
         (lane.thread == kWaitLane ||
          (lane.device < 0 && timeline.getOp(event).type.empty()))))
      continue;
    bool isInView = event.end > step.start && event.start < step.end;
    if (lane.device >= 0 && isInView) {
      Span span = toSpan(event);
      devices[lane.device][event.activity == Activity::Collective ? 1
                           : std::strcmp(span.kind, "copy") == 0  ? 2
                                                                  : 0]
          .push_back(span);
    } else if (lane.device < 0 && event.start >= busyUntil[event.lane]) {
      busyUntil[event.lane] = event.end;
      if (isInView)
        threads[event.lane].push_back(toSpan(event));
      // A host that is ahead issues a step's ops before the device runs them.
      if (event.step == &step - timeline.steps.data()) {
        ++byOp[event.op].calls;
        byOp[event.op].timeUs += toUs(event.getDuration());
      }
    }
  }
  for (const auto &[op, own] : byOp) {
    HostOp &sum = sketch.hostOps[getOpName(op)];
    sum.calls += own.calls;
    sum.timeUs += own.timeUs;
  }
}

/// In a simulation, each task starts as the last thing that it waits for ends.
Sketch::Builder::Spans Sketch::Builder::walkBackFromEnd() {
  std::vector<const Event *> events;
  for (const Event &event : timeline.events)
    if (event.end > event.start &&
        timeline.lanes[event.lane].thread != kWaitLane)
      events.push_back(&event);
  std::ranges::stable_sort(events, {}, &Event::end);
  // Times were rounded to nanoseconds.
  constexpr Nanoseconds kSlack = 1;
  Spans spans;
  const Event *later = nullptr;
  for (auto end = events.end(); end != events.begin();) {
    auto first = std::ranges::lower_bound(
        events.begin(), end, end[-1]->end - kSlack, {}, &Event::end);
    // Of those that end at once, what a stream ran before is the likeliest.
    later = *std::ranges::max_element(first, end, {}, [&](const Event *own) {
      return std::tuple(own->isWork, later && own->lane == later->lane,
                        later && timeline.getDevice(*own) ==
                                     timeline.getDevice(*later));
    });
    spans.push_back(toSpan(*later));
    end = std::ranges::upper_bound(events.begin(), first, later->start + kSlack,
                                   {}, &Event::end);
  }
  return spans;
}

Sketch Sketch::Builder::build() {
  constexpr size_t kMostThreads = 3, kMostDevices = 16;
  Sketch sketch;
  sketch.step = step.name;
  sketch.timeUs = toUs(step.end - step.start);
  collect(sketch);
  auto sumSpans = [](const Track &track) {
    double sumUs = 0;
    for (const Span &span : track.spans)
      sumUs += span.endUs - span.startUs;
    return sumUs;
  };
  std::vector<Track> &tracks = sketch.tracks;
  for (auto &[lane, spans] : threads)
    tracks.push_back(
        {"Host, " + timeline.lanes[lane].thread, std::move(spans)});
  if (tracks.size() > kMostThreads) {
    std::ranges::stable_sort(tracks, std::greater(), sumSpans);
    sketch.omittedTracks = tracks.size() - kMostThreads;
    tracks.resize(kMostThreads);
  }
  size_t position = 0;
  for (auto &[device, own] : devices) {
    // A pipeline's two ends say most.
    bool isShown = position < kMostDevices / 2 ||
                   position + kMostDevices / 2 >= devices.size();
    ++position;
    std::string name =
        devices.size() == 1
            ? "Device"
            : (isPredicted ? "Rank " : "Device ") + std::to_string(device);
    for (size_t i = 0; i < own.size(); ++i)
      if (!own[i].empty() && isShown)
        tracks.push_back(
            {name + std::array{"", ", communication", ", copies"}[i],
             std::move(own[i])});
      else
        sketch.omittedTracks += !own[i].empty();
  }
  auto getName = [&](uint32_t op) { return getOpName(op); };
  double parts = std::min(kMostPartsInTrack,
                          kMostParts / static_cast<double>(tracks.size() + 1));
  for (Track &track : tracks)
    track.spans =
        sketch.coarsen(std::move(track.spans), sketch.timeUs / parts, getName);
  if (isPredicted)
    sketch.setCriticalPath(walkBackFromEnd(), getName);
  return sketch;
}

std::optional<Sketch> Sketch::make(const Timeline &timeline) {
  StepChoice choice(timeline.steps);
  std::vector<const Step *> steps;
  for (const Step &step : timeline.steps)
    if (choice.counts(step) && step.end > step.start)
      steps.push_back(&step);
  if (steps.empty())
    return std::nullopt;
  std::ranges::stable_sort(
      steps, {}, [](const Step *step) { return step->end - step->start; });
  return Builder(timeline, *steps[(steps.size() - 1) / 2]).build();
}

void Sketch::addCriticalPath(const Graph &graph, const Origin &origin) {
  auto own =
      std::ranges::find_if(graph.steps, [&](const Graph::StepNodes &each) {
        const Origin &rank = graph.ranks[each.rank];
        return each.name == step && rank.file == origin.file &&
               rank.rank == origin.rank;
      });
  if (own == graph.steps.end())
    return;
  static constexpr std::array<const char *, 8> kKinds{
      "compute", "copy", "communication", "gap",
      "host",    "host", "input",         "host"};
  auto zero = static_cast<double>(graph.getStart(*own));
  std::vector<Span> spans;
  walkBack(graph, findPathEnds(graph)[own - graph.steps.begin()],
           graph.getStart(*own), graph.getEnd(*own),
           [&](uint32_t label, double start, double end) {
             Cause cause = graph.labels[label].cause;
             spans.push_back(
                 {(start - zero) / 1e3, (end - zero) / 1e3, label, 1,
                  isUnexplained(cause) ? "unexplained"
                                       : kKinds[static_cast<size_t>(cause)]});
           });
  std::vector<Naming> namings = nameLabels(graph);
  setCriticalPath(std::move(spans), [&](uint32_t label) {
    uint32_t rank = graph.labels[label].rank;
    return showName(graph, namings[label]) +
           (rank == own->rank
                ? ""
                : ", on rank " +
                      std::to_string(graph.ranks[rank].rank.value_or(0)));
  });
}

} // namespace mlir::prof::trace
