#ifndef PROF_LIB_TRACE_VIEWS_CELLS_H
#define PROF_LIB_TRACE_VIEWS_CELLS_H

#include "prof/Support/Text.h"
#include "prof/Trace/Views.h"

#include <nlohmann/json.hpp>
#include <sstream>

namespace mlir::prof::trace {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

std::string toJsonText(const Json &value);

/// A line for each object, under the keys of the first. With none, `columns`
/// are the header.
std::string toCsv(const Json &rows, const std::string &columns);

Json orNull(const auto &value) { return value ? Json(*value) : Json(); }

/// To the nanosecond.
double roundMs(double timeMs);

std::string formatPercent(double part, double whole);

/// One line, for a table.
std::string shorten(const std::string &name, size_t length);

/// Says how many rows a table of the `top` ones leaves out.
void printOmitted(std::ostream &out, size_t rows, size_t top);

/// One run's object, or for several a list of them under "runs".
std::string toJsonText(const std::vector<Run> &runs,
                       const std::function<Json(const Run &)> &describe);

Json toJson(const std::vector<Advice> &changes);
void printAdvice(std::ostream &out, const std::vector<Advice> &changes);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_VIEWS_CELLS_H
