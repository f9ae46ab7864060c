// The output step: from kernels' costs to those of the user's ops. A kernel's
// whole time goes to its root, the op whose result it stores. The other ops in
// it are `fused`, and an op that needs no kernel is `free`.

#ifndef PROF_ANALYSIS_ATTRIBUTION_H
#define PROF_ANALYSIS_ATTRIBUTION_H

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/KernelTable.h"

namespace mlir::prof {

/// Has each site's work and executions, every branch's too, and no time yet.
CostTable makeFreeTable(const LoweredProgram &program);

/// Its executions are still those of every branch.
CostTable attributeCosts(const LoweredProgram &program,
                         const KernelTable &kernels);
/// The same, into a table from `makeFreeTable`.
void attributeCosts(CostTable &table, const LoweredProgram &program,
                    const KernelTable &kernels);

/// For an entry that is not run, and so is one op.
OpCost toOpCost(const KernelTable::Entry &entry);

/// Puts back the costs of `sites` that the module came with, since they outrank
/// those of kernels, and then settles the branches.
void keepOpTimes(CostTable &table, const LoweredProgram &program,
                 const CostTable &earlier, ArrayRef<CallSiteId> sites);

} // namespace mlir::prof

#endif // PROF_ANALYSIS_ATTRIBUTION_H
