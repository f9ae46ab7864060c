#ifndef PROF_LIB_TRACE_READ_FORMATS_H
#define PROF_LIB_TRACE_READ_FORMATS_H

#include "Input.h"
#include "prof/Trace/Readers.h"

#include <array>

namespace mlir::prof::trace {

/// Each takes the file's first block in `text`, and gives events that are
/// neither classified nor sorted.
Timeline readChromeTrace(Input &input, std::string text, bool keepsShapes);
Timeline readXSpace(Input &input, std::string text);

/// The same for each process in Nsight Systems' SQLite export.
std::vector<Timeline> readNsight(const std::string &path);

/// Takes a serialized `HloProto`.
HloModule readHloProto(std::string_view bytes);

/// An exported timeline's categories are this and an activity's name.
inline constexpr const char *kExportedPrefix = "prof.";
inline constexpr std::array<std::string_view,
                            static_cast<size_t>(Activity::Ignored) + 1>
    kActivityNames{"compute",      "host_kernel", "to_host",
                   "on_device",    "input_wait",  "collective",
                   "container",    "launch",      "to_device",
                   "compile",      "dispatch",    "annotation",
                   "python_frame", "host",        "collective_span",
                   "marker",       "scope",       "framework_op",
                   "module_run",   "label",       "ignored"};

/// Finishes a timeline that prof exported, which says what each event is.
/// Returns false, having changed nothing, for any other.
bool readExported(Timeline &timeline);

/// Finds the producer and the devices, and gives each event its activity.
void classify(Timeline &timeline, const ReadOptions &options);

/// Sorts the events, and fills in their parents and links.
void linkEvents(Timeline &timeline);

/// Fills in the steps, and each event's step.
void findSteps(Timeline &timeline);

/// Flags the first steps if they are far slower than the others.
void flagWarmUp(Timeline &timeline);

/// Passes on an error or a warning that the profiler wrote into its file.
void addProfilerMessage(Timeline &timeline, const std::string &message);

/// Gives the device's work that the profiler could not time `lacksWork`, and no
/// duration. It takes classified events.
void findUntimedWork(Timeline &timeline);

/// Sets `lacksWork`. It takes linked events.
void findLaunchesWithoutWork(Timeline &timeline);

/// For a trace that is one step for want of markers: what was still queued when
/// the recording stopped is not lost.
void forgetQueuedLaunches(Timeline &timeline);

/// Flags the steps that have lost records.
void flagIncompleteSteps(Timeline &timeline);

/// One timeline for each rank of a file that several were merged into, or else
/// just the one. It takes events that are not classified. Throws `Error` if the
/// ranks cannot be told apart.
std::vector<Timeline> splitMergedRanks(Timeline whole);

/// One timeline for each device that has work, or else just the one. It takes
/// linked events.
std::vector<Timeline> splitDevices(Timeline whole);

/// Keeps the steps of a cut file that can be shown to be whole.
void dropIncompleteSteps(Timeline &timeline, bool hasHostMarkers);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_FORMATS_H
