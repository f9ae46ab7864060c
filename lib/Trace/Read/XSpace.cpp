// Reads `.xplane.pb` files.

#include "Builder.h"
#include "Formats.h"
#include "Protobuf.h"

#include <algorithm>

#include <charconv>
#include <filesystem>

namespace mlir::prof::trace {

/// Field numbers, from TSL's xplane.proto.
namespace field {
constexpr uint32_t kPlanes = 1, kErrors = 2, kWarnings = 3, kHostnames = 4;
constexpr uint32_t kId = 1, kLabel = 2, kMapValue = 2;
constexpr uint32_t kLines = 3, kEventMetadata = 4, kStatMetadata = 5,
                   kPlaneStats = 6;
constexpr uint32_t kTimestampNs = 3, kEvents = 4;
constexpr uint32_t kOffsetPs = 2, kDurationPs = 3, kEventStats = 4,
                   kOccurrences = 5;
constexpr uint32_t kDisplayName = 4, kMetadataStats = 5;
constexpr uint32_t kUnsigned = 3, kSigned = 4, kString = 5, kBytes = 6,
                   kReference = 7;
} // namespace field

namespace {

class PlaneReader {
public:
  PlaneReader(std::string_view plane, TimelineBuilder &builder);

  void readEvents();
  void readDescription();

private:
  struct StatKind {
    std::string_view name;
    RawEvent::Argument argument = RawEvent::kNumArguments;
  };
  struct EventKind {
    std::string_view name;
    /// Those that are arguments.
    std::vector<std::string_view> stats;
    std::string_view hloProto;
  };
  using Digits = std::array<char, 24>;

  const StatKind &getKind(std::string_view stat) {
    return statKinds[getProtoField(stat, field::kId).integer];
  }
  /// A number is written to `digits`.
  std::string_view getText(std::string_view stat, Digits &digits);
  void readEvent(std::string_view message, uint32_t lane, Nanoseconds base);

  std::string_view plane;
  TimelineBuilder &builder;
  std::unordered_map<uint64_t, StatKind> statKinds;
  std::unordered_map<uint64_t, EventKind> eventKinds;
};

} // namespace

PlaneReader::PlaneReader(std::string_view plane, TimelineBuilder &builder)
    : plane(plane), builder(builder) {
  forEachProtoField(plane, field::kStatMetadata, [&](std::string_view entry) {
    std::string_view name =
        getProtoField(getProtoField(entry, field::kMapValue).bytes,
                      field::kLabel)
            .bytes;
    statKinds[getProtoField(entry, field::kId).integer] = {
        name, RawEvent::findArgument(name)};
  });
  forEachProtoField(plane, field::kEventMetadata, [&](std::string_view entry) {
    std::string_view message = getProtoField(entry, field::kMapValue).bytes;
    EventKind &kind = eventKinds[getProtoField(entry, field::kId).integer];
    kind.name = getProtoField(message, field::kLabel).bytes;
    // On a TPU the name is the instruction's whole text.
    if (std::string_view brief =
            getProtoField(message, field::kDisplayName).bytes;
        !brief.empty() && kind.name.find(" = ") != std::string::npos)
      kind.name = brief;
    forEachProtoField(
        message, field::kMetadataStats, [&](std::string_view stat) {
          if (const StatKind &own = getKind(stat); own.name == "Hlo Proto")
            kind.hloProto = stat;
          else if (own.argument != RawEvent::kNumArguments)
            kind.stats.push_back(stat);
        });
  });
}

std::string_view PlaneReader::getText(std::string_view stat, Digits &digits) {
  std::string_view text;
  auto print = [&](auto number) {
    text = {digits.data(),
            std::to_chars(digits.begin(), digits.end(), number).ptr};
  };
  forEachProtoField(stat, [&](const ProtoField &value) {
    if (value.number == field::kUnsigned)
      print(value.integer);
    else if (value.number == field::kSigned)
      print(static_cast<int64_t>(value.integer));
    else if (value.number == field::kString || value.number == field::kBytes)
      text = value.bytes;
    else if (value.number == field::kReference)
      text = statKinds[value.integer].name;
  });
  return text;
}

void PlaneReader::readEvent(std::string_view message, uint32_t lane,
                            Nanoseconds base) {
  RawEvent raw{.lane = lane};
  std::array<Digits, RawEvent::kNumArguments> digits;
  auto addStat = [&](std::string_view stat) {
    if (auto which = getKind(stat).argument; which != RawEvent::kNumArguments)
      raw.arguments[which] = getText(stat, digits[which]);
  };
  const EventKind &kind =
      eventKinds[getProtoField(message, field::kId).integer];
  raw.name = kind.name;
  std::ranges::for_each(kind.stats, addStat);
  int64_t offsetPs = 0, durationPs = 0;
  bool isAggregate = false;
  forEachProtoField(message, [&](const ProtoField &part) {
    if (part.number == field::kOffsetPs)
      offsetPs = static_cast<int64_t>(part.integer);
    else if (part.number == field::kDurationPs)
      durationPs = std::max<int64_t>(static_cast<int64_t>(part.integer), 0);
    else if (part.number == field::kEventStats)
      addStat(part.bytes);
    isAggregate |= part.number == field::kOccurrences;
  });
  raw.start = base + offsetPs / 1000;
  raw.duration =
      durationPs / 1000 + (offsetPs % 1000 + durationPs % 1000) / 1000;
  if (!isAggregate)
    builder.timeline.events.push_back(builder.makeEvent(raw));
}

void PlaneReader::readEvents() {
  std::string name(getProtoField(plane, field::kLabel).bytes);
  forEachProtoField(plane, field::kLines, [&](std::string_view line) {
    uint32_t lane = builder.addLane(
        {name, std::string(getProtoField(line, field::kLabel).bytes)});
    constexpr Nanoseconds kLimit = 4'000'000'000'000'000'000;
    auto base =
        std::clamp(static_cast<Nanoseconds>(
                       getProtoField(line, field::kTimestampNs).integer),
                   -kLimit, kLimit);
    forEachProtoField(line, field::kEvents, [&](std::string_view event) {
      readEvent(event, lane, base);
    });
  });
}

void PlaneReader::readDescription() {
  Timeline &timeline = builder.timeline;
  Digits digits;
  forEachProtoField(plane, field::kPlaneStats, [&](std::string_view stat) {
    std::string_view name = getKind(stat).name, text = getText(stat, digits);
    if (name == "device_type_string" || name == "gpu_device_name")
      timeline.origin.deviceModel = text;
    else if (name == "profile_start_time" && text.size() == 19 && text[0] < '4')
      std::from_chars(text.data(), text.data() + text.size(),
                      timeline.origin.epoch);
  });
  for (const auto &[id, kind] : eventKinds)
    if (!kind.hloProto.empty())
      timeline.hloModules[std::string(kind.name)] =
          readHloProto(getText(kind.hloProto, digits));
}

Timeline readXSpace(Input &input, std::string text) {
  // Protocol buffers themselves go no further.
  constexpr size_t kMaxBytes = size_t{1} << 31;
  std::error_code error;
  uintmax_t stored = std::filesystem::file_size(input.path, error);
  while (input.append(text))
    if (text.size() > kMaxBytes || (!error && stored > kMaxBytes))
      throw Error("'" + input.path + "' exceeds an XPlane's limit of 2 GiB");
  TimelineBuilder builder;
  Timeline &timeline = builder.timeline;
  timeline.origin.file = input.path;
  std::vector<std::string_view> planes;
  try {
    forEachProtoField(text, [&](const ProtoField &part) {
      if (part.number == field::kPlanes && !part.bytes.empty())
        planes.push_back(part.bytes);
      else if (part.number == field::kHostnames)
        timeline.origin.host = part.bytes;
      else if (part.number == field::kErrors || part.number == field::kWarnings)
        addProfilerMessage(timeline, std::string(part.bytes));
    });
  } catch (const MalformedProto &) {
    // A plane's names come after its events, so a part of one tells nothing.
    timeline.isCut = timeline.lacksLanes = true;
    timeline.warnings.push_back(
        "the file is cut: it ends at byte " + std::to_string(text.size()) +
        ", after " + std::to_string(planes.size()) + " whole planes");
  }
  try {
    for (std::string_view plane : planes) {
      PlaneReader reader(plane, builder);
      reader.readDescription();
      reader.readEvents();
    }
  } catch (const MalformedProto &) {
    throw Error("'" + input.path + "' is not a trace, or is a damaged XPlane");
  }
  if (timeline.events.empty() && timeline.isCut)
    throw Error("'" + input.path + "' is an XPlane that is cut at byte " +
                std::to_string(text.size()) +
                ", before its first whole plane of events");
  if (timeline.events.empty())
    throw NotATrace("'" + input.path + "' is not a trace: it has no events");
  return std::move(timeline);
}

} // namespace mlir::prof::trace
