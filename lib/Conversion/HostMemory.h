#ifndef PROF_LIB_CONVERSION_HOSTMEMORY_H
#define PROF_LIB_CONVERSION_HOSTMEMORY_H

#include "prof/Conversion/CallSiteTree.h"

namespace mlir::prof {

/// Fills in each site's `transfer` and `isOnHost`.
void findHostMemory(MutableArrayRef<CallSite> sites);

} // namespace mlir::prof

#endif // PROF_LIB_CONVERSION_HOSTMEMORY_H
