#ifndef PROF_LIB_TRACE_READ_BUILDER_H
#define PROF_LIB_TRACE_READ_BUILDER_H

#include "prof/Trace/Timeline.h"

#include <array>
#include <string_view>
#include <unordered_map>

namespace mlir::prof::trace {

/// An event as a file gives it. The text belongs to the reader.
struct RawEvent {
  /// The arguments that matter, under any of their names.
  enum Argument : uint8_t {
    Path,
    TfOp,
    Annotation,
    LongName,
    Type,
    HloModule,
    HloOp,
    HloCategory,
    ProgramId,
    StepNumber,
    Level,
    InputDims,
    InputTypes,
    InputStrides,
    InputValues,
    CopyKind,
    ProcessGroupName,
    ProcessGroupRanks,
    CollectiveName,
    ElementType,
    InElements,
    OutElements,
    GroupSize,
    AwaitedStream,
    /// From here on they differ between events of one `Op`.
    Correlation,
    RunId,
    GroupId,
    ExternalId,
    RecordCorrelation,
    kNumArguments
  };
  /// `kNumArguments` for one that does not matter.
  static Argument findArgument(std::string_view key);

  std::string_view name, category;
  std::array<std::string_view, kNumArguments> arguments;
  Nanoseconds start = 0, duration = 0;
  uint32_t lane = 0;
};

/// Finds a text's number without copying the text.
class Interner {
public:
  /// Returns the number, and whether it is new.
  std::pair<uint32_t, bool> intern(std::string_view text);

private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void; // NOLINT(readability-identifier-naming)
  };
  std::unordered_map<std::string, uint32_t, Hash, std::equal_to<>> numbers;
};

/// Stores raw events compactly. Their activities are left to `classify`.
class TimelineBuilder {
public:
  /// Whether Kineto's events of this category and name tell nothing that others
  /// do not.
  static bool isRedundant(std::string_view category, std::string_view name);
  /// Empties the shapes of an event that needs none. Each distinct shape costs
  /// an `Op`.
  void dropShapes(RawEvent &raw) const;

  TimelineBuilder() {
    // Untouched pages cost nothing, and an op is slow to move.
    timeline.ops.reserve(1 << 14);
  }

  uint32_t addLane(Lane lane);
  Event makeEvent(const RawEvent &raw);

  Timeline timeline;
  bool keepsShapes = false;

private:
  Interner ops;
  std::string key, lastKey;
  uint32_t lastOp = 0;
};

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_BUILDER_H
