// Walks a Chrome trace a block at a time. A block's events go to simdjson as
// they are, and only if it refuses them are they mended one by one.

#include "ChromeEvents.h"
#include "Formats.h"
#include "JsonRepair.h"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace mlir::prof::trace {
namespace {

class ChromeFile {
public:
  ChromeFile(Input &input, std::string text, bool keepsShapes)
      : input(input), text(std::move(text)) {
    events.builder.keepsShapes = keepsShapes;
  }

  Timeline read();

private:
  /// Drops what has been read, and adds a block. False at the file's end.
  bool refill();
  /// The next byte that is not space, or nothing at the file's end.
  std::optional<char> peek();
  /// Appends the next value, mended. False if the file ends inside it.
  bool copyValue(std::string &out);
  size_t guessLastEventEnd() const;
  /// These return false if the file ends too early.
  bool readEvents();
  bool readObject();
  void readHeaderField(const std::string &key, const std::string &value);
  int64_t getOffset() const {
    return input.getPosition() - static_cast<int64_t>(text.size() - position);
  }
  [[noreturn]] void fail(const std::string &problem) const;

  Input &input;
  std::string text, batch;
  size_t position = 0;
  bool isAtEnd = false, hasEventList = false;
  JsonRepairer repairer;
  ChromeEvents events;
};

} // namespace

static constexpr size_t kMaxValueBytes = 64 << 20;

void ChromeFile::fail(const std::string &problem) const {
  std::string place = problem + " at byte " + std::to_string(getOffset());
  if (!hasEventList)
    throw NotATrace("'" + input.path + "' is not a trace: " + place);
  throw Error("cannot read '" + input.path + "': " + place);
}

bool ChromeFile::refill() {
  text.erase(0, position);
  position = 0;
  isAtEnd = !input.append(text);
  return !isAtEnd;
}

std::optional<char> ChromeFile::peek() {
  do {
    // A killed job can leave zeros where its last blocks would have been.
    while (position < text.size() &&
           (isJsonSpace(text[position]) || text[position] == '\0'))
      ++position;
  } while (position == text.size() && refill());
  return position < text.size() ? std::optional(text[position]) : std::nullopt;
}

bool ChromeFile::copyValue(std::string &out) {
  using Result = JsonRepairer::Result;
  while (true) {
    Result result = repairer.copy(text, isAtEnd, position, out);
    if (result == Result::Complete)
      return true;
    if (result == Result::TooDeep)
      fail("the nesting exceeds the limit of " + std::to_string(kMaxNesting) +
           " levels");
    if (result == Result::Malformed) {
      if (text[position] == '\0' && !peek())
        return false;
      fail("the JSON is malformed");
    }
    size_t held = text.size() - position;
    if (isAtEnd)
      return false;
    if (held >= kMaxValueBytes)
      fail("a string, event or field exceeds the limit of 64 MiB");
    while (refill() && text.size() < std::min(4 * held, kMaxValueBytes))
      ;
  }
}

/// Just after a brace that `, {` follows; `position` if there is none.
size_t ChromeFile::guessLastEventEnd() const {
  for (size_t open = text.size(); open-- > position;) {
    size_t end = open;
    auto followsSpaceAfter = [&](char c) {
      while (end > position && isJsonSpace(text[end - 1]))
        --end;
      if (end == position)
        return false;
      --end;
      return text[end] == c;
    };
    if (text[open] == '{' && followsSpaceAfter(',') && followsSpaceAfter('}'))
      return end + 1;
  }
  return position;
}

bool ChromeFile::readEvents() {
  ++position;
  auto findEvent = [&] {
    while (peek() == ',')
      ++position;
    return peek() && peek() != ']';
  };
  while (findEvent()) {
    constexpr size_t kSmallestBatch = 1 << 16;
    if (text.size() - position < kSmallestBatch && !isAtEnd)
      refill();
    size_t end = guessLastEventEnd();
    batch.assign("[").append(text, position, end - position) += ']';
    if (end > position && events.addArray(batch)) {
      position = end;
      continue;
    }
    int64_t last = getOffset() + static_cast<int64_t>(end - position);
    batch = "[";
    bool isWhole = true;
    do {
      isWhole = copyValue(batch);
      if (isWhole)
        batch += ',';
    } while (isWhole && getOffset() < last && findEvent());
    if (batch.size() > 1)
      batch.pop_back();
    batch += ']';
    if (!events.addArray(batch))
      fail("the events are malformed");
    if (!isWhole)
      return false;
  }
  if (!peek())
    return false;
  ++position;
  return true;
}

void ChromeFile::readHeaderField(const std::string &key,
                                 const std::string &value) {
  using Json = nlohmann::json;
  Origin &origin = events.builder.timeline.origin;
  auto parse = [&] { return Json::parse(value, nullptr, false); };
  auto getCount = [](const Json &object, const char *name) {
    auto found = object.find(name);
    return found != object.end() && found->is_number_unsigned() &&
                   *found < 1 << 30
               ? std::optional<int>(*found)
               : std::nullopt;
  };
  if (key == "\"distributedInfo\"") {
    Json info = parse();
    origin.rank = getCount(info, "rank");
    origin.worldSize = getCount(info, "world_size");
    origin.hasOneGroup = getCount(info, "pg_count") == 1;
  } else if (key == "\"deviceProperties\"") {
    if (Json all = parse(); all.is_array() && !all.empty() &&
                            all[0].contains("name") &&
                            all[0]["name"].is_string())
      origin.deviceModel = all[0]["name"];
  } else if (key == "\"WARNING\"" || key == "\"ERROR\"") {
    for (const Json &message : parse())
      if (message.is_string())
        addProfilerMessage(events.builder.timeline,
                           message.get_ref<const std::string &>());
  } else if (key == "\"baseTimeNanoseconds\"") {
    if (Json base = parse(); base.is_number_unsigned() && base < 4e18)
      origin.epoch = base;
  }
}

bool ChromeFile::readObject() {
  for (++position; peek() && peek() != '}';) {
    if (peek() == ',') {
      ++position;
      continue;
    }
    std::string key, value;
    if (peek() != '"')
      fail("the JSON is malformed");
    if (!copyValue(key) || !peek())
      return false;
    if (peek() != ':')
      fail("the JSON is malformed");
    ++position;
    if (key == "\"traceEvents\"" && peek() == '[') {
      hasEventList = true;
      if (!readEvents())
        return false;
      // Whatever is lost from here on, the events are whole.
      events.builder.timeline.isCut = false;
    } else if (copyValue(value)) {
      readHeaderField(key, value);
    } else {
      return false;
    }
  }
  return peek().has_value();
}

Timeline ChromeFile::read() {
  Timeline &timeline = events.builder.timeline;
  timeline.origin.file = input.path;
  // Untouched pages cost nothing, whereas growing would hold two copies.
  constexpr uintmax_t kLeastBytesPerEvent = 64, kMostEvents = 1 << 26;
  if (std::error_code error;
      uintmax_t bytes = std::filesystem::file_size(input.path, error))
    timeline.events.reserve(
        error ? 0 : std::min(bytes / kLeastBytesPerEvent, kMostEvents));

  bool isWhole = false;
  timeline.isCut = true;
  if (peek() == '{') {
    isWhole = readObject();
  } else if (peek() != '[') {
    throw NotATrace("'" + input.path +
                    "' is not a trace: it is neither JSON nor an XPlane");
  } else {
    isWhole = readEvents();
    // The format lets an array go without its bracket.
    timeline.isCut = !isWhole && (peek() || !input.getDamage().empty());
  }
  if (events.seenEvents == 0)
    throw NotATrace("'" + input.path + "' is not a trace" +
                    (isWhole ? ": it has no trace events"
                             : ", or is cut before its first event, at byte " +
                                   std::to_string(input.getPosition())));
  events.finish();
  if (!isWhole)
    timeline.warnings.push_back(
        "the file is cut: it ends at byte " +
        std::to_string(input.getPosition()) + ", after " +
        std::to_string(events.seenEvents) + " events" +
        (input.getDamage().empty() ? "" : ", and " + input.getDamage()));
  if (repairer.repairedStrings > 0)
    timeline.warnings.push_back(
        std::to_string(repairer.repairedStrings) +
        " strings have invalid escapes, quotes or bytes, and were mended");
  return std::move(timeline);
}

Timeline readChromeTrace(Input &input, std::string text, bool keepsShapes) {
  return ChromeFile(input, std::move(text), keepsShapes).read();
}

} // namespace mlir::prof::trace
