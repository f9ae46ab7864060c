// Imports matmul times that were taken outside prof.

#ifndef PROF_COST_MATMULTABLE_H
#define PROF_COST_MATMULTABLE_H

#include "prof/Cost/CostRecord.h"

namespace mlir::prof {

/// The rows of a CSV table of matmuls' times on `device`, as
/// docs/database.md describes it. Throws `Error` for a table that is ambiguous
/// or impossible, or has a column that could change what a row means.
std::vector<CostRecord> readMatmulTable(const std::string &path,
                                        const std::string &device);

} // namespace mlir::prof

#endif // PROF_COST_MATMULTABLE_H
