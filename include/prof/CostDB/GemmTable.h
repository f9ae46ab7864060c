#ifndef PROF_COSTDB_GEMMTABLE_H
#define PROF_COSTDB_GEMMTABLE_H

#include "prof/CostDB/GemmShape.h"

namespace mlir::prof {

/// The rows of a CSV table of matrix products' times on `device`, as
/// docs/database.md describes it. Throws `Error` for a table that is ambiguous
/// or impossible, or has a column that could change what a row means.
std::vector<CostRecord> readGemmTable(const std::string &path,
                                      const std::string &device);

} // namespace mlir::prof

#endif // PROF_COSTDB_GEMMTABLE_H
