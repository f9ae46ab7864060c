#ifndef PROF_TRACE_VIEWS_H
#define PROF_TRACE_VIEWS_H

// The reports on runs. docs/traces.md describes each.

#include "prof/Trace/Summary.h"

namespace mlir::prof::trace {

/// Only the steps have a chart.
enum class Format : uint8_t { Text, Json, Csv, Chart };

/// Takes "text", "json", "csv" or "gviz". If `name` is empty, the extension of
/// `file` decides, and then `otherwise`. Throws `Error`.
Format chooseFormat(const std::string &name, const std::string &file,
                    bool allowsChart, Format otherwise = Format::Text);

std::string showSteps(const std::vector<Run> &runs, Format format);
std::string showPhases(const std::vector<Run> &runs, Format format);
/// Text has the `top` rows of each table; 0 is all. `device` names the
/// description that kernels are set against, if not that of the trace's GPU.
std::string showOps(const std::vector<Run> &runs, Format format, size_t top,
                    const std::string &device = "");

/// These three throw `Error` for a run that has no graph. The critical path
/// explains idle gaps if the runs were read with `listsIdleGaps`.
std::string showReplay(const std::vector<Run> &runs, const WhatIf &whatIf,
                       Format format, const Warn &warn);
std::string showCriticalPath(const std::vector<Run> &runs, Format format,
                             size_t top);
/// `cluster` is a file or a built-in name; if empty, the one of the trace's
/// GPU.
std::string showCollectives(const std::vector<Run> &runs,
                            const std::string &cluster, Format format,
                            size_t top);

std::string showDiff(const Run &good, const Run &bad, Format format,
                     size_t top);

/// The same, by column, phase, scope and op.
std::string showMisprediction(const Run &predicted, const Run &recorded,
                              Format format, size_t top);

/// A trace that Perfetto opens, and that reads back to the same steps.
std::string showTimeline(const Timeline &timeline);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_VIEWS_H
