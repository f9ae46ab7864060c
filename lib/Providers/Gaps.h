// What a total leaves out, and how much of it is noise.

#ifndef PROF_LIB_PROVIDERS_GAPS_H
#define PROF_LIB_PROVIDERS_GAPS_H

#include "prof/Analysis/CostTable.h"
#include "prof/Support/Diagnostics.h"

namespace mlir::prof {

/// One diagnostic per kind of gap. With `strict` they are errors.
LogicalResult reportGaps(const CostTable &table, bool strict);

void noteNoise(const CostTable &table, Diagnostics &diagnostics);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_GAPS_H
