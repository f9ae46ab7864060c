// Between the types of prof-c/Types.h and C++'s, for both C APIs.

#ifndef PROF_LIB_CAPI_VALUES_H
#define PROF_LIB_CAPI_VALUES_H

#include "prof-c/Types.h"
#include "prof/Analysis/CostModel.h"

namespace mlir::prof::capi {

ProfCost toC(const Cost &cost);
Mesh fromC(ProfMesh given);
Sharding fromC(ProfSharding given);
CostModelOptions fromC(ProfCostModelOptions given);

template <typename Given>
Candidate makeCandidate(Operation *op, const Given &given) {
  Candidate candidate{op};
  for (ProfSharding sharding : ArrayRef(given.operands, given.numOperands))
    candidate.operands.push_back(fromC(sharding));
  for (ProfSharding sharding : ArrayRef(given.results, given.numResults))
    candidate.results.push_back(fromC(sharding));
  return candidate;
}

ProfCost getCollectiveCost(const CostModel &model, const char *collective,
                           int64_t bytes, ProfMesh mesh, ArrayRef<int> axes);
ProfStep estimateStep(const CostModel &model, const char *overlap);

} // namespace mlir::prof::capi

#endif // PROF_LIB_CAPI_VALUES_H
