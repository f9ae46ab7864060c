#include "Builder.h"

#include "Names.h"
#include "prof/Support/Error.h"

#include <charconv>

namespace mlir::prof::trace {

RawEvent::Argument RawEvent::findArgument(std::string_view key) {
  static constexpr std::pair<std::string_view, Argument> kNames[]{
      {"External id", ExternalId},
      {"correlation", Correlation},
      {"Input Dims", InputDims},
      {"Input type", InputTypes},
      {"Input dims", InputDims},
      {"external id", ExternalId},
      {"correlation_id", Correlation},
      {"name", Path},
      {"tf_op", TfOp},
      {"level 0", TfOp},
      {"annotation", Annotation},
      {"long_name", LongName},
      {"op", Type},
      {"hlo_module", HloModule},
      {"hlo_op", HloOp},
      {"hlo_category", HloCategory},
      {"program_id", ProgramId},
      {"step_num", StepNumber},
      {"l", Level},
      {"copy kind", CopyKind},
      {"Process Group Name", ProcessGroupName},
      {"Process Group Ranks", ProcessGroupRanks},
      {"Input Strides", InputStrides},
      {"Concrete Inputs", InputValues},
      {"Collective name", CollectiveName},
      {"dtype", ElementType},
      {"In msg nelems", InElements},
      {"Out msg nelems", OutElements},
      {"Group size", GroupSize},
      {"wait_on_stream", AwaitedStream},
      {"wait_on_cuda_event_record_corr_id", RecordCorrelation},
      // On the steps of an exported timeline.
      {"step_basis", HloModule},
      {"step_flag", HloOp},
      {"run_id", RunId},
      {"group_id", GroupId}};
  // Every argument of every event is looked up, so few may be compared.
  static const auto kByLength = [] {
    std::array<std::vector<std::pair<std::string_view, Argument>>, 64> lists;
    for (auto entry : kNames)
      lists[entry.first.size()].push_back(entry);
    return lists;
  }();
  if (key.size() < kByLength.size())
    for (auto [name, argument] : kByLength[key.size()])
      if (name[0] == key[0] && name == key)
        return argument;
  return kNumArguments;
}

std::pair<uint32_t, bool> Interner::intern(std::string_view text) {
  if (auto found = numbers.find(text); found != numbers.end())
    return {found->second, false};
  auto number = static_cast<uint32_t>(numbers.size());
  numbers.emplace(text, number);
  return {number, true};
}

bool TimelineBuilder::isRedundant(std::string_view category,
                                  std::string_view name) {
  if (category == "python_function")
    return !name.starts_with("nn.Module: ") && !isUsersFrame(name);
  return category == "gpu_user_annotation" || category == "Trace" ||
         category == "overhead" || category == "cuda_profiler_range" ||
         category == "cuda_event";
}

void TimelineBuilder::dropShapes(RawEvent &raw) const {
  std::string_view name = raw.name;
  bool isAten = name.starts_with("aten::");
  if (isAten && keepsShapes)
    return;
  raw.arguments[RawEvent::InputStrides] =
      raw.arguments[RawEvent::InputValues] = {};
  if (isAten ? !name.ends_with("mm") && !name.ends_with("mm_v2")
             : !namesCollective(name))
    raw.arguments[RawEvent::InputDims] =
        raw.arguments[RawEvent::InputTypes] = {};
}

uint32_t TimelineBuilder::addLane(Lane lane) {
  constexpr size_t kMaxLanes = 1 << 20;
  if (timeline.lanes.size() == kMaxLanes)
    throw Error("'" + timeline.origin.file +
                "' has over a million threads, which is the limit");
  timeline.lanes.push_back(std::move(lane));
  return static_cast<uint32_t>(timeline.lanes.size() - 1);
}

static std::optional<int64_t> readNumber(std::string_view text) {
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec !=
      std::errc())
    return std::nullopt;
  return value;
}

/// TensorFlow appends "#key=value,...#" to names.
static std::string_view dropArguments(std::string_view name) {
  return name.ends_with('#') && name.find('=') != std::string::npos
             ? name.substr(0, name.find('#'))
             : name;
}

/// Takes "scope/op:Type" apart.
static void setPath(Op &op, std::string_view text) {
  text = dropArguments(text);
  size_t colon = text.rfind(':');
  if (colon != std::string::npos && colon > 0 && text[colon - 1] != ':' &&
      text.find_first_of("/()<> ", colon) == std::string::npos) {
    if (op.type.empty())
      op.type = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  op.path = text;
}

static Op makeOp(const RawEvent &raw) {
  auto get = [&](RawEvent::Argument which) {
    return std::string(raw.arguments[which]);
  };
  Op op{.name = std::string(dropArguments(raw.name)),
        .category = std::string(raw.category),
        .type = get(RawEvent::Type),
        .hloModule = get(RawEvent::HloModule),
        .hloOp = get(RawEvent::HloOp),
        .hloCategory = get(RawEvent::HloCategory),
        .programId = get(RawEvent::ProgramId),
        .stepNumber = get(RawEvent::StepNumber),
        .level = get(RawEvent::Level) + get(RawEvent::AwaitedStream),
        .inputDims = get(RawEvent::InputDims),
        .inputTypes = get(RawEvent::InputTypes),
        .inputStrides = get(RawEvent::InputStrides),
        .inputValues = get(RawEvent::InputValues),
        .processGroup =
            get(RawEvent::ProcessGroupName) + get(RawEvent::ProcessGroupRanks)};
  if (!raw.arguments[RawEvent::CollectiveName].empty())
    op.message = std::make_shared<Message>(
        get(RawEvent::CollectiveName), get(RawEvent::ElementType),
        get(RawEvent::InElements), get(RawEvent::OutElements),
        get(RawEvent::GroupSize), get(RawEvent::ProcessGroupRanks));
  // From PyTorch 2.15, a copy's direction may be only in its arguments.
  if (op.name == "Memcpy" && !raw.arguments[RawEvent::CopyKind].empty())
    op.name += " " + get(RawEvent::CopyKind);
  for (RawEvent::Argument source : {RawEvent::Path, RawEvent::TfOp,
                                    RawEvent::Annotation, RawEvent::LongName}) {
    std::string_view text = raw.arguments[source];
    // An annotation nests with "::". A long name may be an instruction's text.
    text =
        source == RawEvent::Annotation ? text.substr(0, text.find("::")) : text;
    if (text.empty() || text.starts_with("XlaModule:") ||
        (source == RawEvent::LongName && text.find(' ') != std::string::npos))
      continue;
    setPath(op, text);
    break;
  }
  return op;
}

Event TimelineBuilder::makeEvent(const RawEvent &raw) {
  key.assign(raw.name).append(1, '\0').append(raw.category);
  for (int which = 0; which < RawEvent::Correlation; ++which)
    if (!raw.arguments[which].empty())
      key.append(1, static_cast<char>(which)).append(raw.arguments[which]);
  // Polls, and the calls around a launch, come in long runs of one name.
  if (key != lastKey) {
    auto [op, isNew] = ops.intern(key);
    if (isNew)
      timeline.ops.push_back(makeOp(raw));
    lastOp = op;
    key.swap(lastKey);
  }

  Event event{raw.start, raw.start + raw.duration, lastOp};
  event.lane = raw.lane;
  // The top bit keeps runs apart from launches.
  constexpr uint32_t kRunBit = 1U << 31, kMask = kRunBit - 1;
  if (auto number = readNumber(raw.arguments[RawEvent::Correlation]))
    event.link = *number > 0 ? *number & kMask : Event::kNoLink;
  else if (auto run = readNumber(raw.arguments[RawEvent::RunId]))
    event.link = kRunBit | ((*run & kMask) % kMask);
  // Kineto has no groups, so the field can hold its external id, or for a
  // synchronisation the number of the call that recorded its event.
  for (RawEvent::Argument source :
       {RawEvent::GroupId, raw.category == "cuda_sync"
                               ? RawEvent::RecordCorrelation
                               : RawEvent::ExternalId})
    if (auto number = readNumber(raw.arguments[source]); number && *number >= 0)
      event.step = static_cast<int32_t>(*number & kMask);
  return event;
}

} // namespace mlir::prof::trace
