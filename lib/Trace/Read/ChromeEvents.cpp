#include "ChromeEvents.h"

#include "JsonRepair.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace mlir::prof::trace {

namespace json = simdjson::ondemand;

struct ChromeEvents::Fields : RawEvent {
  bool isFlow() const { return phase == "s" || phase == "f"; }

  std::string_view phase, process, thread, time, length;
};

/// Digit by digit, since a double cannot hold a time since 1970.
static std::optional<Nanoseconds> readMicroseconds(std::string_view text) {
  constexpr int64_t kLimitUs = 4'000'000'000'000'000;
  const char *begin = text.begin(), *end = text.end();
  int64_t whole = 0;
  auto [next, error] = std::from_chars(begin, end, whole);
  if (error != std::errc() || whole > kLimitUs || whole < -kLimitUs)
    return std::nullopt;
  int64_t tenths = 0;
  if (next != end && *next == '.') {
    ++next;
    for (int64_t weight = 1000; next != end && *next >= '0' && *next <= '9';
         weight /= 10, ++next)
      tenths += weight * (*next - '0');
  }
  if (next == end)
    return whole * 1000 + (text[0] == '-' ? -1 : 1) * ((tenths + 5) / 10);
  double real = 0;
  if (std::from_chars(begin, end, real).ptr != end ||
      !(std::abs(real) < kLimitUs))
    return std::nullopt;
  return std::llround(real * 1e3);
}

/// simdjson skips values of any depth, so a long one is counted here.
static bool isShallow(std::string_view text) {
  int depth = 0;
  return text.size() < kMaxNesting ||
         std::ranges::all_of(
             text,
             [&](char c) {
               depth += (c == '[' || c == '{') - (c == ']' || c == '}');
               return depth < kMaxNesting;
             });
}

/// A string's content, or any other value's JSON.
[[gnu::always_inline]] static inline bool readText(json::value value,
                                                   std::string_view &text) {
  json::json_type type = json::json_type::null;
  if (value.type().get(type))
    return false;
  if (type == json::json_type::string) {
    // Most strings have no escapes, and need not be copied.
    text = value.raw_json_token();
    size_t end = text.rfind('"');
    if (end == 0 || text.find('\\') != std::string::npos)
      return !value.get_string().get(text);
    text = text.substr(1, end - 1);
    return true;
  }
  if (json::array array; type == json::json_type::array)
    return !value.get_array().get(array) && !array.raw_json().get(text) &&
           isShallow(text);
  if (json::object object; type == json::json_type::object)
    return !value.get_object().get(object) && !object.raw_json().get(text) &&
           isShallow(text);
  text = value.raw_json_token();
  while (!text.empty() && isJsonSpace(text.back()))
    text.remove_suffix(1);
  return true;
}

static bool skip(json::value value) {
  std::string_view ignored;
  json::json_type type = json::json_type::null;
  return !value.type().get(type) &&
         ((type != json::json_type::array && type != json::json_type::object) ||
          readText(value, ignored));
}

/// Calls `visit` with each key, unescaped or not, and its value.
template <typename Visit>
static bool forEachField(json::object object, Visit visit) {
  for (auto entry : object) {
    json::field field;
    if (std::move(entry).get(field))
      return false;
    const char *start = field.key().raw(), *end = start;
    while (*end != '"')
      ++end;
    if (!visit(std::string_view(start, end), field.value()))
      return false;
  }
  return true;
}

bool ChromeEvents::readArguments(json::value value, Fields &fields) {
  json::object object;
  if (value.get_object().get(object))
    return skip(value);
  return forEachField(object, [&](std::string_view key, json::value inner) {
    RawEvent::Argument which = RawEvent::findArgument(key);
    return which == RawEvent::kNumArguments
               ? skip(inner)
               : readText(inner, fields.arguments[which]);
  });
}

bool ChromeEvents::readEvent(json::object object) {
  Fields fields;
  if (!forEachField(object,
                    [&](std::string_view key, json::value value) {
                      std::string_view *text = key == "ph"    ? &fields.phase
                                               : key == "cat" ? &fields.category
                                               : key == "name" ? &fields.name
                                               : key == "pid"  ? &fields.process
                                               : key == "tid"  ? &fields.thread
                                               : key == "ts"   ? &fields.time
                                               : key == "dur"  ? &fields.length
                                                               : nullptr;
                      if (!text)
                        return key == "args" &&
                                       fields.category != "python_function"
                                   ? readArguments(value, fields)
                                   : skip(value);
                      // Flows are half of Kineto's events, and say what
                      // correlations do.
                      return readText(value, *text) && !fields.isFlow();
                    }) &&
      !fields.isFlow())
    return false;
  if (fields.phase.size() == 1)
    add(fields);
  return true;
}

uint32_t ChromeEvents::getLane(std::string_view process,
                               std::string_view thread) {
  if (const std::vector<Lane> &lanes = builder.timeline.lanes;
      lastLane < lanes.size() && lanes[lastLane].thread == thread &&
      lanes[lastLane].process == process)
    return lastLane;
  laneKey.assign(process).append(1, '\0').append(thread);
  auto [lane, isNew] = laneNumbers.intern(laneKey);
  if (isNew) {
    Lane own{std::string(process), std::string(thread)};
    std::from_chars(thread.begin(), thread.end(), own.number);
    builder.addLane(std::move(own));
  }
  return lastLane = lane;
}

void ChromeEvents::add(Fields &fields) {
  ++seenEvents;
  char phase = fields.phase[0];
  if (phase == 'M' && fields.name == "process_name")
    processNames[std::string(fields.process)] =
        fields.arguments[RawEvent::Path];
  hasKinetoEvents |= fields.category == "Trace" ||
                     fields.category == "cpu_op" ||
                     fields.category == "Operator";
  if (phase == 'M' && fields.name == "thread_name")
    threadNames[getLane(fields.process, fields.thread)] =
        fields.arguments[RawEvent::Path];
  if ((phase != 'X' && phase != 'B' && phase != 'E') ||
      (phase == 'X' &&
       TimelineBuilder::isRedundant(fields.category, fields.name)))
    return;
  std::optional<Nanoseconds> start = readMicroseconds(fields.time),
                             duration = readMicroseconds(fields.length);
  // A kernel that is taken to last no time would make the device look idle.
  bool isUntimedKernel =
      phase == 'X' && !(duration >= 0) &&
      !fields.arguments[RawEvent::Correlation].empty() &&
      (fields.category == "kernel" || fields.category.starts_with("gpu_mem"));
  if (!start || isUntimedKernel) {
    ++withoutTime;
    return;
  }
  fields.start = *start;
  if (phase == 'X' && duration && *duration >= 0)
    fields.duration = *duration;
  else
    withoutDuration += phase == 'X';
  builder.dropShapes(fields);
  fields.lane = getLane(fields.process, fields.thread);
  if (phase == 'X')
    builder.timeline.events.push_back(builder.makeEvent(fields));
  else
    edges.emplace_back(builder.makeEvent(fields), phase == 'B');
}

bool ChromeEvents::addArray(std::string &array) {
  std::vector<Event> &events = builder.timeline.events;
  auto before = std::tuple(events.size(), edges.size(), seenEvents,
                           withoutDuration, withoutTime);
  array.reserve(array.size() + simdjson::SIMDJSON_PADDING);
  auto readAll = [&] {
    json::document document;
    json::array elements;
    if (parser.iterate(array).get(document) ||
        document.get_array().get(elements))
      return false;
    for (auto element : elements) {
      json::value value;
      json::object object;
      if (element.get(value) ||
          !(value.get_object().get(object) ? skip(value) : readEvent(object)))
        return false;
    }
    // The array may have ended before the text did.
    return document.current_location().error() == simdjson::OUT_OF_BOUNDS;
  };
  if (readAll())
    return true;
  size_t eventCount = 0, edgeCount = 0;
  std::tie(eventCount, edgeCount, seenEvents, withoutDuration, withoutTime) =
      before;
  events.resize(eventCount);
  edges.resize(edgeCount);
  return false;
}

void ChromeEvents::pairEdges() {
  Timeline &timeline = builder.timeline;
  std::ranges::stable_sort(edges, {}, [](const auto &edge) {
    return std::pair(+edge.first.lane, edge.first.start);
  });
  std::vector<Event> open;
  size_t pairs = 0;
  auto close = [&](const Event &end) {
    // In an unsorted file, the begins of one instant are in any order.
    auto begin = std::prev(open.end());
    for (auto other = open.rbegin();
         other != open.rend() && other->start == open.back().start; ++other)
      if (timeline.getOp(*other).name == timeline.getOp(end).name) {
        begin = std::prev(other.base());
        break;
      }
    begin->end = end.start;
    if (const Op &op = timeline.getOp(*begin);
        !TimelineBuilder::isRedundant(op.category, op.name))
      timeline.events.push_back(*begin);
    open.erase(begin);
    ++pairs;
  };
  for (auto first = edges.begin(); first != edges.end();) {
    auto last = std::find_if(first, edges.end(), [&](const auto &edge) {
      return edge.first.lane != first->first.lane ||
             edge.first.start != first->first.start;
    });
    if (!open.empty() && open.back().lane != first->first.lane)
      open.clear();
    // At one instant, what was open ends before anything begins, unless the
    // end is named after something that begins.
    auto opens = std::stable_partition(first, last, [&](const auto &edge) {
      const std::string &name = timeline.getOp(edge.first).name;
      return !edge.second && !open.empty() &&
             (name.empty() ||
              std::ranges::any_of(open, [&](const Event &event) {
                return timeline.getOp(event).name == name;
              }));
    });
    std::stable_partition(opens, last, [](auto &edge) { return edge.second; });
    for (; first != last; ++first)
      if (first->second)
        open.push_back(first->first);
      else if (!open.empty())
        close(first->first);
  }
  if (size_t unpaired = edges.size() - 2 * pairs)
    timeline.warnings.push_back(std::to_string(unpaired) +
                                " begin or end events have no partner, and are "
                                "left out");
}

void ChromeEvents::describeCut() {
  Timeline &timeline = builder.timeline;
  std::vector<bool> isUsed(timeline.lanes.size());
  Nanoseconds first = INT64_MAX / 2, latest = INT64_MIN / 2, lag = 0;
  for (const Event &event : timeline.events) {
    isUsed[event.lane] = true;
    first = std::min(first, event.start);
    latest = std::max(latest, event.start);
    lag = std::max(lag, latest - event.start);
  }
  timeline.isInTimeOrder = lag <= (latest - first) / 2;
  // XProf names only the lanes that it has events for, and names them first.
  timeline.lacksLanes = !hasKinetoEvents &&
                        std::ranges::any_of(threadNames, [&](const auto &lane) {
                          return !isUsed[lane.first];
                        });
}

void ChromeEvents::finish() {
  Timeline &timeline = builder.timeline;
  pairEdges();
  if (timeline.isCut)
    describeCut();
  for (const auto &[lane, name] : threadNames)
    timeline.lanes[lane].thread = name;
  for (Lane &lane : timeline.lanes)
    // Kineto names its GPUs after the process, and numbers them by pid.
    if (auto name = processNames.find(lane.process);
        name != processNames.end() &&
        name->second.find_first_of("/:") != std::string::npos)
      lane.process = name->second;
  if (withoutDuration > 0)
    timeline.warnings.push_back(
        std::to_string(withoutDuration) +
        " events have no valid duration, and count as 0");
  if (withoutTime > 0)
    timeline.warnings.push_back(std::to_string(withoutTime) +
                                " events have no valid time, and are left out");
}

} // namespace mlir::prof::trace
