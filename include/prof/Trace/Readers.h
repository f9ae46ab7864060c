// From any profiler's file to timelines.

#ifndef PROF_TRACE_READERS_H
#define PROF_TRACE_READERS_H

#include "prof/Support/Error.h"
#include "prof/Trace/Timeline.h"

namespace mlir::prof::trace {

/// Each pattern is a regular expression, found anywhere in an event's name.
struct ReadOptions {
  /// Kernels that communicate, besides NCCL's and RCCL's.
  std::string collectiveKernels;
  /// Host events that wait for input, besides the usual ones.
  std::string inputEvents;
  /// Host events that mark the steps, in place of the usual ones.
  std::string stepMarker;
  /// Whether each device gets a timeline of its own.
  bool perDevice = false;
  /// Whether all of PyTorch's ops keep their shapes, which is slower. Matmuls
  /// and collectives always do.
  bool keepsShapes = false;
  /// Whether a run's graph lists the idle gaps, of which there is one a kernel.
  bool listsIdleGaps = false;
  /// Whether each digest gets a sketch.
  bool sketchesStep = false;
};

/// The file may be sound, but it is something else than a trace.
class NotATrace : public Error {
public:
  using Error::Error;
};

/// Reads a trace in any format of docs/traces.md, and finds its steps. There is
/// one timeline for each rank in the file, or with `perDevice` for each device.
/// Throws `Error`.
std::vector<Timeline> readTrace(const std::string &path,
                                const ReadOptions &options);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_READERS_H
