// A predicted step as JSON, and in words.

#ifndef PROF_LIB_EXPORT_STEPVIEWS_H
#define PROF_LIB_EXPORT_STEPVIEWS_H

#include "prof/Export/StepReport.h"

#include <nlohmann/json_fwd.hpp>

namespace mlir::prof {

nlohmann::ordered_json toJson(const StepEstimate &step);
void printStep(std::ostream &out, const StepEstimate &step);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_STEPVIEWS_H
