// The first screen: the step, and then where its time goes.

#ifndef PROF_LIB_EXPORT_COSTTEXT_H
#define PROF_LIB_EXPORT_COSTTEXT_H

#include "prof/Analysis/CostTable.h"

namespace mlir::prof {

/// With the `top` costliest kernels, or all if that is 0.
std::string showCosts(ModuleOp module, const CostTable &table, unsigned top);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_COSTTEXT_H
