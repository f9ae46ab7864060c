// The names in the compiled modules that an XPlane file carries.

#include "../Pattern.h"
#include "Formats.h"
#include "Names.h"
#include "Protobuf.h"

#include <algorithm>

namespace mlir::prof::trace {

/// Field numbers, from XLA's hlo.proto and xla_data.proto.
namespace field {
constexpr uint32_t kModule = 1, kComputations = 3, kEntryId = 6, kSchedule = 7,
                   kStackFrameIndex = 17;
constexpr uint32_t kInstructions = 2, kComputationId = 5;
constexpr uint32_t kName = 1, kOpcode = 2, kShape = 3, kMetadata = 7,
                   kParameterNumber = 9, kId = 35, kOperands = 36, kCalled = 38,
                   kBackendConfig = 43;
constexpr uint32_t kSequences = 1, kMapKey = 1, kMapValue = 2, kSequenceIds = 1;
constexpr uint32_t kOpName = 2, kSourceFile = 3, kSourceLine = 4,
                   kStackFrameId = 15;
constexpr uint32_t kElementType = 2, kDimensions = 3, kTupleShapes = 4;
constexpr uint32_t kFileNames = 1, kFileLocations = 3, kStackFrames = 4;
constexpr uint32_t kFileNameId = 1, kLine = 3, kColumn = 4, kFileLocationId = 1;
} // namespace field

/// Packed or not.
static std::vector<uint64_t> getIntegers(std::string_view message,
                                         uint32_t number) {
  std::vector<uint64_t> values;
  forEachProtoField(message, [&](const ProtoField &found) {
    if (found.number != number)
      return;
    if (!found.bytes.data())
      values.push_back(found.integer);
    for (std::string_view packed = found.bytes; !packed.empty();)
      values.push_back(takeVarint(packed));
  });
  return values;
}

static int64_t countElements(std::string_view shape) {
  std::string_view first;
  forEachProtoField(shape, field::kTupleShapes, [&](std::string_view part) {
    first = first.data() ? first : part;
  });
  uint64_t count = 1;
  for (uint64_t size :
       getIntegers(first.data() ? first : shape, field::kDimensions))
    count *= size;
  return static_cast<int64_t>(count);
}

/// Of all its tensors; 0 for a type that is not known.
static int64_t countBytes(std::string_view shape, int depth = 0) {
  // By XLA's `PrimitiveType`, up to its first 8-bit floats.
  constexpr std::array<uint64_t, 21> kTypeBytes{
      0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 0, 0, 8, 2, 0, 16, 1, 1};
  uint64_t type = getProtoField(shape, field::kElementType).integer,
           bytes = type < kTypeBytes.size() ? kTypeBytes[type] : 0;
  for (uint64_t size : getIntegers(shape, field::kDimensions))
    bytes *= size;
  if (depth < 2)
    forEachProtoField(shape, field::kTupleShapes, [&](std::string_view part) {
      bytes += countBytes(part, depth + 1);
    });
  return bytes >> 50 == 0 ? static_cast<int64_t>(bytes) : 0;
}

/// "file:line:column" for each stack frame. Ids count from 1.
static std::vector<std::string> readFrames(std::string_view index) {
  std::vector<std::string> files{""}, locations{""}, frames{""};
  auto lookUp = [](const std::vector<std::string> &all, uint64_t id) {
    return all[id < all.size() ? id : 0];
  };
  forEachProtoField(index, field::kFileNames,
                    [&](std::string_view name) { files.emplace_back(name); });
  forEachProtoField(index, field::kFileLocations, [&](std::string_view place) {
    auto get = [&](uint32_t number) {
      return getProtoField(place, number).integer;
    };
    locations.push_back(lookUp(files, get(field::kFileNameId)) + ":" +
                        std::to_string(get(field::kLine)) + ":" +
                        std::to_string(get(field::kColumn)));
  });
  forEachProtoField(index, field::kStackFrames, [&](std::string_view frame) {
    frames.push_back(lookUp(
        locations, getProtoField(frame, field::kFileLocationId).integer));
  });
  return frames;
}

static HloInstruction readInstruction(std::string_view message,
                                      const std::vector<std::string> &frames) {
  std::string_view metadata = getProtoField(message, field::kMetadata).bytes;
  HloInstruction instruction{
      std::string(getProtoField(message, field::kOpcode).bytes),
      std::string(getProtoField(metadata, field::kOpName).bytes), "",
      countElements(getProtoField(message, field::kShape).bytes),
      countBytes(getProtoField(message, field::kShape).bytes)};
  static const Pattern kTrips(R"(known_trip_count":\{"n":"?(\d{1,12}))");
  if (instruction.opcode == "while")
    instruction.trips = std::stoll(
        "0" + kTrips.find(getProtoField(message, field::kBackendConfig).bytes));
  else if (instruction.opcode == "call" || instruction.opcode == "async-start")
    instruction.trips = 1;
  if (instruction.trips > 0 || instruction.opcode == "while" ||
      instruction.opcode == "conditional")
    instruction.bodies = getIntegers(message, field::kCalled);
  uint64_t frame = getProtoField(metadata, field::kStackFrameId).integer;
  std::string file(getProtoField(metadata, field::kSourceFile).bytes);
  if (frame > 0 && frame < frames.size())
    instruction.position = frames[frame];
  else if (!file.empty())
    instruction.position =
        file + ":" +
        std::to_string(getProtoField(metadata, field::kSourceLine).integer);
  return instruction;
}

namespace {
struct Node {
  HloInstruction *instruction;
  std::vector<uint64_t> operands, called;
};
/// By id, and in an order in which operands come first.
struct Computation {
  std::map<uint64_t, HloInstruction *> byId;
  std::map<uint64_t, std::string> names;
  std::vector<Node> nodes;
  std::string callerPath;
};
} // namespace

static void addParameters(const Node &node, const Computation &computation) {
  for (uint64_t id : node.operands)
    if (auto operand = computation.byId.find(id);
        operand != computation.byId.end())
      for (const char *view :
           {"parameter", "bitcast", "copy", "reshape", "transpose", "convert"})
        if (const HloInstruction &source = *operand->second;
            source.opcode == view && source.parameters.size() == 1)
          node.instruction->parameters.push_back(source.parameters[0]);
}

/// A collective's size is the larger of what goes in and what comes out. Its
/// start has both in its result, or for an all-reduce just the one.
static void setMessageBytes(const Node &node, const Computation &computation) {
  HloInstruction &own = *node.instruction;
  int64_t given = 0;
  for (uint64_t id : node.operands)
    if (auto operand = computation.byId.find(id);
        operand != computation.byId.end())
      given = std::min(given + operand->second->bytes, int64_t{1} << 50);
  // What wraps a reduce-scatter or an all-to-all, neither of which grows.
  bool isWrapper = own.opcode == "async-start";
  own.messageBytes = own.opcode == "all-gather-start" ? own.bytes - given
                     : isWrapper || own.opcode == "collective-permute-start"
                         ? given
                         : std::max(own.bytes, given);
}

/// What is in a fusion, and the size of each part, whatever their order.
static uint64_t makeFingerprint(const Computation &fused) {
  uint64_t sum = 0;
  for (const Node &member : fused.nodes)
    sum += std::hash<std::string>()(member.instruction->opcode +
                                    std::to_string(member.instruction->bytes));
  return sum;
}

static void readSchedules(std::string_view schedule,
                          std::map<uint64_t, Computation> &computations,
                          HloModule &module) {
  forEachProtoField(schedule, field::kSequences, [&](std::string_view entry) {
    uint64_t id = getProtoField(entry, field::kMapKey).integer;
    std::map<uint64_t, std::string> &names = computations[id].names;
    for (uint64_t own : getIntegers(
             getProtoField(entry, field::kMapValue).bytes, field::kSequenceIds))
      if (auto name = names.find(own); name != names.end())
        module.schedules[id].push_back(name->second);
  });
}

/// XLA's own copies have no name, but they are made for an op that has.
static void addNearPaths(Computation &computation,
                         std::map<uint64_t, Computation> &all) {
  for (auto node = computation.nodes.rbegin(); node != computation.nodes.rend();
       ++node) {
    HloInstruction &own = *node->instruction;
    if (!own.path.empty() || !own.fusedPaths.empty())
      own.nearPath = own.path.empty() ? own.fusedPaths.back() : own.path;
    else if (own.nearPath.empty())
      own.nearPath = computation.callerPath;
    for (uint64_t id : node->operands)
      if (auto operand = computation.byId.find(id);
          operand != computation.byId.end() && !own.nearPath.empty())
        operand->second->nearPath = own.nearPath;
    for (uint64_t id : node->called)
      all[id].callerPath = own.nearPath;
  }
}

HloModule readHloProto(std::string_view bytes) {
  std::string_view module = getProtoField(bytes, field::kModule).bytes;
  std::vector<std::string> frames =
      readFrames(getProtoField(module, field::kStackFrameIndex).bytes);
  uint64_t entry = getProtoField(module, field::kEntryId).integer;
  HloModule result{.entry = entry};
  std::map<uint64_t, Computation> computations;
  // A computation comes before those that call it.
  std::vector<Computation *> order;
  forEachProtoField(module, field::kComputations, [&](std::string_view body) {
    uint64_t id = getProtoField(body, field::kComputationId).integer;
    Computation &own = *order.emplace_back(&computations[id]);
    forEachProtoField(
        body, field::kInstructions, [&](std::string_view message) {
          HloInstruction instruction = readInstruction(message, frames);
          Node node{&instruction, getIntegers(message, field::kOperands),
                    getIntegers(message, field::kCalled)};
          if (instruction.opcode == "fusion" && !node.called.empty()) {
            const Computation &fused = computations[node.called[0]];
            for (const Node &member : fused.nodes) {
              const HloInstruction &inner = *member.instruction;
              instruction.multiplies |= inner.multiplies;
              if (!inner.path.empty() && inner.opcode != "parameter")
                instruction.fusedPaths.push_back(inner.path);
            }
            instruction.fingerprint = makeFingerprint(fused);
          }
          if (isHloCollective(instruction.opcode) ||
              instruction.opcode == "async-start")
            setMessageBytes(node, own);
          instruction.multiplies |= instruction.opcode == "dot" ||
                                    instruction.opcode == "convolution" ||
                                    instruction.opcode == "custom-call";
          if (id == entry && instruction.opcode == "parameter")
            instruction.parameters = {
                getProtoField(message, field::kParameterNumber).integer};
          addParameters(node, own);
          std::string name(getProtoField(message, field::kName).bytes);
          node.instruction =
              &(result.instructions[name] = std::move(instruction));
          own.names[getProtoField(message, field::kId).integer] = name;
          own.byId[getProtoField(message, field::kId).integer] =
              node.instruction;
          own.nodes.push_back(std::move(node));
        });
  });
  for (auto computation = order.rbegin(); computation != order.rend();
       ++computation)
    addNearPaths(**computation, computations);
  readSchedules(getProtoField(module, field::kSchedule).bytes, computations,
                result);
  return result;
}

} // namespace mlir::prof::trace
