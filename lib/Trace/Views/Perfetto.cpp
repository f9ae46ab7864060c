// Chrome trace JSON. Read/Exported.cpp reads it back.

#include "Cells.h"

#include "../Read/Formats.h"

#include "prof/Support/Json.h"

namespace mlir::prof::trace {

/// Exact, which a double's digits are not.
static std::string formatUs(Nanoseconds time) {
  return std::to_string(time / 1000) + "." +
         std::to_string(1000 + time % 1000).substr(1);
}

static std::string dump(const Json &value) { return formatJsonLine(value); }

namespace {

class TraceWriter {
public:
  explicit TraceWriter(const Timeline &timeline)
      : timeline(timeline), places(timeline) {
    for (const Event &event : timeline.events)
      zero = std::min(zero, event.start);
    for (const Step &step : timeline.steps)
      zero = std::min(zero, step.start);
  }
  std::string write();

private:
  struct Track {
    int thread;
    /// The ends of the events that are open on it.
    std::vector<Nanoseconds> open;
  };
  void add(Json fields, int device, int thread, Nanoseconds start,
           Nanoseconds end);
  void name(const char *what, int device, int thread, const std::string &text);
  void addArrow(const Arrow &arrow);
  int chooseThread(const Event &event);
  Json describe(uint32_t position);

  const Timeline &timeline;
  PlaceFinder places;
  Nanoseconds zero = INT64_MAX;
  std::map<uint32_t, std::vector<Track>> tracks;
  std::map<int, int> threadCounts;
  std::string text;
};

} // namespace

void TraceWriter::add(Json fields, int device, int thread, Nanoseconds start,
                      Nanoseconds end) {
  fields.update({{"ph", "X"}, {"pid", device + 2}, {"tid", thread}});
  text += ",\n" + dump(fields);
  text.pop_back();
  text += ",\"ts\":" + formatUs(start - zero) +
          ",\"dur\":" + formatUs(end - start) + "}";
}

void TraceWriter::name(const char *what, int device, int thread,
                       const std::string &label) {
  text += ",\n" + dump({{"ph", "M"},
                        {"name", what},
                        {"pid", device + 2},
                        {"tid", thread},
                        {"args", {{"name", label}}}});
}

void TraceWriter::addArrow(const Arrow &arrow) {
  for (uint32_t lane : {arrow.fromLane, arrow.toLane}) {
    text += ",\n" + dump({{"ph", lane == arrow.fromLane ? "s" : "f"},
                          {"bp", "e"},
                          {"name", "send"},
                          {"cat", kExportedPrefix + std::string("arrow")},
                          {"id", &arrow - timeline.arrows.data() + 1},
                          {"pid", timeline.lanes[lane].device + 2},
                          {"tid", tracks.at(lane).front().thread}});
    text.pop_back();
    text += ",\"ts\":" + formatUs(arrow.start - zero) + "}";
  }
}

/// Perfetto drops events that overlap on a thread without nesting.
int TraceWriter::chooseThread(const Event &event) {
  for (Track &track : tracks[event.lane]) {
    while (!track.open.empty() && track.open.back() <= event.start)
      track.open.pop_back();
    if (track.open.empty() || event.end <= track.open.back()) {
      track.open.push_back(event.end);
      return track.thread;
    }
  }
  int device = timeline.getDevice(event), thread = ++threadCounts[device] + 1;
  if (thread == 2 && device >= 0)
    name("process_name", device, 0,
         "/device:" + timeline.origin.hardware + ":" + std::to_string(device));
  name("thread_name", device, thread, timeline.lanes[event.lane].thread);
  tracks[event.lane].push_back({thread, {event.end}});
  return thread;
}

Json TraceWriter::describe(uint32_t position) {
  const Event &event = timeline.events[position];
  Json fields{
      {"name", timeline.getOp(event).name},
      {"cat",
       kExportedPrefix +
           std::string(kActivityNames[static_cast<size_t>(event.activity)]) +
           (event.isWork ? ",work" : "")}};
  if (event.step >= 0)
    fields["args"]["group_id"] = event.step;
  if (!event.isWork)
    return fields;
  const Place &place = places.places[places.find(position)];
  std::string path;
  for (const Place::Scope &scope : place.scopes)
    path += (path.empty() ? "" : "/") + scope.name;
  for (const auto &[key, value] :
       {std::pair("name", path),
        {"op", place.types.empty() ? "" : place.types.back()},
        {"hlo_category", place.hloCategory}})
    if (!value.empty())
      fields["args"][key] = value;
  return fields;
}

std::string TraceWriter::write() {
  name("process_name", -1, 0, "/host:CPU");
  name("thread_name", -1, 1, "Steps");
  std::string prefix = kExportedPrefix;
  for (const Step &step : timeline.steps)
    add({{"name", step.name},
         {"cat", prefix + "step"},
         {"args",
          {{"step_basis", timeline.stepBasis}, {"step_flag", step.flag}}}},
        -1, 1, step.start, step.end);
  if (!timeline.verdict.empty())
    add({{"name", timeline.verdict}, {"cat", prefix + "verdict"}}, -1, 1, zero,
        zero);
  for (const std::string &warning : timeline.warnings)
    add({{"name", warning}, {"cat", prefix + "warning"}}, -1, 1, zero, zero);
  for (uint32_t position = 0; position < timeline.events.size(); ++position)
    if (const Event &event = timeline.events[position];
        event.step != Event::kExcluded)
      add(describe(position), timeline.getDevice(event), chooseThread(event),
          event.start, event.end);
  for (const Arrow &arrow : timeline.arrows)
    addArrow(arrow);
  Json head{{"displayTimeUnit", "ns"},
            {"distributedInfo", {{"rank", timeline.origin.rank.value_or(0)}}},
            {"deviceProperties",
             Json::array({{{"name", timeline.origin.deviceModel}}})}};
  std::string start = dump(head);
  start.back() = ',';
  return start + "\"traceEvents\":[" + text.substr(1) + "\n]}\n";
}

std::string showTimeline(const Timeline &timeline) {
  return TraceWriter(timeline).write();
}

} // namespace mlir::prof::trace
