// A cost belongs to a call site, but an attribute to an op, which has a site on
// each call path that reaches it.

#ifndef PROF_LIB_ANALYSIS_CALLPATHS_H
#define PROF_LIB_ANALYSIS_CALLPATHS_H

#include "prof/Conversion/CallSiteTree.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::prof {

using Paths = llvm::MapVector<Operation *, SmallVector<CallSiteId, 1>>;

inline Paths groupByOp(const CallSiteTree &sites) {
  Paths paths;
  paths.reserve(sites.size());
  for (CallSiteId id = 0; id < sites.size(); ++id)
    paths[sites[id].op].push_back(id);
  return paths;
}

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_CALLPATHS_H
