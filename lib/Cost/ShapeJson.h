// A kernel's shape as the database and its text hold it.

#ifndef PROF_LIB_COST_SHAPEJSON_H
#define PROF_LIB_COST_SHAPEJSON_H

#include "prof/Cost/KernelShape.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {

/// Fields that have their defaults are left out.
nlohmann::json writeShape(const KernelShape &shape);
/// Throws if a field is of the wrong type or out of range.
KernelShape readShape(const nlohmann::json &fields);

} // namespace mlir::prof

#endif // PROF_LIB_COST_SHAPEJSON_H
