// Builds the data of the HTML report, and its page.

#ifndef PROF_TRACE_REPORT_H
#define PROF_TRACE_REPORT_H

#include "prof/Trace/Runs.h"

#include <nlohmann/json.hpp>

namespace mlir::prof::trace {

/// The data of the HTML report, as Views/Report/page.js takes it.
class Report {
public:
  explicit Report(const std::string &title);

  /// `kind` is "recorded" or "predicted". The runs need their phases. A run's
  /// timeline is the sketch of its straggler, or else of its first rank.
  void addView(const std::string &kind, const std::vector<Run> &runs);
  /// Fills the op table, for when there is no module.
  void addKernels(const std::vector<Run> &runs);

  /// One file that needs nothing else.
  std::string render() const;

  nlohmann::ordered_json data;
};

} // namespace mlir::prof::trace

#endif // PROF_TRACE_REPORT_H
