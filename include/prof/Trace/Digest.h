// A timeline can take gigabytes, so each is reduced to a digest of all that the
// reports need, and then dropped.

#ifndef PROF_TRACE_DIGEST_H
#define PROF_TRACE_DIGEST_H

#include "prof/Cost/MatmulShape.h"
#include "prof/Trace/Graph.h"
#include "prof/Trace/Phases.h"
#include "prof/Trace/Sketch.h"

#include <array>

namespace mlir::prof::trace {

enum class Column : uint8_t {
  DeviceCompute,
  DeviceToDevice,
  DeviceCollectives,
  HostCompute,
  KernelLaunch,
  Input,
  Output,
  Compile,
  Other
};

struct ColumnNames {
  const char *key, *title;
  /// XProf's: of the table's column, and the start of its properties.
  const char *chartColumn, *chartProperty;
};
inline constexpr std::array<ColumnNames, 9> kColumns{
    {{"device_compute", "Device compute", "deviceComputeTimeMs",
      "device_compute"},
     {"device_to_device", "Device to device", "deviceToDeviceTimeMs",
      "device_to_device"},
     {"device_collectives", "Device collectives", "deviceCollectivesTimeMs",
      "device_collectives"},
     {"host_compute", "Host compute", "hostComputeTimeMs", "host_compute"},
     {"kernel_launch", "Kernel launch", "kernelLaunchTimeMs", "kernel_launch"},
     {"input", "Input", "infeedTimeMs", "infeed"},
     {"output", "Output", "outfeedTimeMs", "outfeed"},
     {"compile", "Compilation", "compileTimeMs", "compile"},
     {"other", "All others", "otherTimeMs", "other"}}};

struct StepRow : Step {
  Nanoseconds getLength() const { return end - start; }
  Nanoseconds get(Column column) const {
    return columns[static_cast<size_t>(column)];
  }

  /// They add up to the length.
  std::array<Nanoseconds, kColumns.size()> columns{};
};

/// The devices' work from its first start to its last end.
struct DeviceUse {
  Nanoseconds span = 0, idle = 0, compute = 0, communication = 0;
  /// The part of the communication that compute covers.
  Nanoseconds overlapped = 0;
};

/// A kernel at one place, over the steps that count.
struct KernelRow {
  std::string name, path, kind, processGroup;
  /// In the order in which they ran.
  std::vector<Nanoseconds> durations;
};

/// An op with recorded shapes, over the steps that count.
struct ShapedCall {
  Op op;
  /// The longest of those that it launches itself.
  std::string kernel;
  /// Of all of those together, for each call.
  std::vector<Nanoseconds> durations;
};

struct PhaseRow {
  std::string name;
  /// Over the whole trace, and over the steps that count.
  double totalMs = 0, inStepsMs = 0;
};

/// What the reports need of a timeline, which can then be dropped.
struct Digest {
  bool counts(const Step &step) const { return choice.counts(step); }
  int64_t countSteps() const;

  Origin origin;
  std::string stepBasis, verdict;
  std::vector<std::string> warnings;
  int64_t excludedEvents = 0, workEvents = 0;
  Nanoseconds excludedTime = 0, workTime = 0;
  std::vector<StepRow> steps;
  StepChoice choice;
  DeviceUse use;

  /// Until its run is put together.
  std::optional<Graph> graph;

  /// For a report.
  std::optional<Sketch> sketch;

  /// These are filled only if rules were given.
  std::vector<PhaseRow> phases;
  std::vector<KernelRow> kernels;
  std::map<MatmulShape, std::vector<Nanoseconds>> matmuls;
  std::vector<ShapedCall> shapedCalls;
};

/// With null `rules`, it looks at the steps alone, which is faster.
Digest makeDigest(const Timeline &timeline, const PhaseRules *rules,
                  bool listsIdleGaps = false);

std::vector<StepRow> breakDownSteps(const Timeline &timeline);
DeviceUse measureDeviceUse(const Timeline &timeline);

/// Fills in `shapedCalls` and `matmuls`: the device's time for each call of
/// PyTorch's ops that has shapes.
void addShapedCalls(Digest &digest, const Timeline &timeline);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_DIGEST_H
