// What is made of a plan.

#ifndef PROF_LIB_AUTOSHARD_PLANS_H
#define PROF_LIB_AUTOSHARD_PLANS_H

#include "Space.h"
#include "prof/AutoShard/AutoShard.h"

namespace mlir::prof::autoshard {

/// The program that XLA's partitioner would make of it. It has the right sizes
/// and collectives, for costing, and does not compute the right values.
OwningOpRef<ModuleOp> makePerDeviceModule(const Plan &plan);

/// Gives the graph's module the plan's `sdy` annotations. The graph is of no
/// use afterwards.
void annotate(const Plan &plan);

/// Makes a constraint of each sharding that is not the entry function's, which
/// is the one form that XLA keeps. Throws `Error` for GSPMD's annotations.
void normalizeAnnotations(ModuleOp module, StringRef entry);

std::vector<ShardedLayer> explainLayers(const Plan &plan);

} // namespace mlir::prof::autoshard

#endif // PROF_LIB_AUTOSHARD_PLANS_H
