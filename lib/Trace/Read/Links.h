#ifndef PROF_LIB_TRACE_READ_LINKS_H
#define PROF_LIB_TRACE_READ_LINKS_H

// The parts of `linkEvents` that depend on the producer.

#include "prof/Trace/Timeline.h"

namespace mlir::prof::trace {

// Before the events are classified.
void setAsideFramesAndSyncs(Timeline &timeline);

// Before the events are sorted.
void splitClosures(Timeline &timeline);
void extendHostKernels(Timeline &timeline);

// Before launches are linked.
void adoptStrayLaunches(Timeline &timeline);
void linkSyncs(Timeline &timeline);

// Last.
void findHostWork(Timeline &timeline);
void linkXlaEvents(Timeline &timeline);

/// Part of that: finds the instructions of the kernels in CUDA graphs.
void nameGraphKernels(Timeline &timeline);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_LINKS_H
