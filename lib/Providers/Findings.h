// What a user should know of a result besides its times.

#ifndef PROF_LIB_PROVIDERS_FINDINGS_H
#define PROF_LIB_PROVIDERS_FINDINGS_H

#include "prof/Analysis/KernelTable.h"
#include "prof/Cost/DeviceModel.h"

namespace mlir::prof {

/// Says which routings and sequence lengths nobody gave, here and in the basis
/// of their kernels' costs.
std::vector<std::string> noteAssumptions(KernelTable &table,
                                         double routingSkew);

/// What fusing the attention that the program spells out would save; empty if
/// it has none. `getModel` is called only if it has.
std::string noteUnfusedAttention(const KernelTable &table,
                                 function_ref<const DeviceModel &()> getModel);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_FINDINGS_H
