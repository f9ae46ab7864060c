// prof from C. The functions mirror prof/Analysis/CostModel.h, which says what
// they mean.

#ifndef PROF_C_COSTMODEL_H
#define PROF_C_COSTMODEL_H

#include "mlir-c/IR.h"
#include "prof-c/Types.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, modernize-avoid-c-arrays,
// performance-enum-size)

typedef struct ProfCostModel ProfCostModel;

typedef struct {
  MlirOperation op;
  intptr_t numOperands, numResults;
  const ProfSharding *operands, *results;
} ProfCandidate;

// NOLINTEND(modernize-use-using, modernize-avoid-c-arrays,
// performance-enum-size)

MLIR_CAPI_EXPORTED void profRegisterDialects(MlirDialectRegistry registry);
MLIR_CAPI_EXPORTED void profRegisterPasses(void);

/// On failure these two call `onError`, which may be null, and return null or
/// false.
MLIR_CAPI_EXPORTED ProfCostModel *
profCostModelCreate(MlirModule module, ProfCostModelOptions options,
                    MlirStringCallback onError, void *userData);
MLIR_CAPI_EXPORTED bool profCostModelMeasure(ProfCostModel *model,
                                             intptr_t count,
                                             const ProfCandidate *candidates,
                                             MlirStringCallback onError,
                                             void *userData);
MLIR_CAPI_EXPORTED void profCostModelDestroy(ProfCostModel *model);

/// Calls back with each note and warning so far. The model prints none itself.
typedef void (*ProfDiagnosticCallback)(bool isWarning, MlirStringRef text,
                                       void *userData);
MLIR_CAPI_EXPORTED void
profCostModelGetDiagnostics(const ProfCostModel *model,
                            ProfDiagnosticCallback callback, void *userData);

MLIR_CAPI_EXPORTED ProfCost profGetOpCost(const ProfCostModel *model,
                                          MlirOperation op);
MLIR_CAPI_EXPORTED ProfCost profGetCandidateCost(const ProfCostModel *model,
                                                 ProfCandidate candidate);
/// `collective` is such as "all_reduce".
MLIR_CAPI_EXPORTED ProfCost profGetCollectiveCost(const ProfCostModel *model,
                                                  const char *collective,
                                                  int64_t bytes, ProfMesh mesh,
                                                  intptr_t numAxes,
                                                  const int *axes);
MLIR_CAPI_EXPORTED ProfCost profGetReshardCost(const ProfCostModel *model,
                                               MlirType type, ProfSharding from,
                                               ProfSharding to);
MLIR_CAPI_EXPORTED ProfCost profGetTransferCost(const ProfCostModel *model,
                                                ProfTransfer transfer,
                                                int64_t bytes);
MLIR_CAPI_EXPORTED ProfCost profGetPeerTransferCost(const ProfCostModel *model,
                                                    int64_t fromDevice,
                                                    int64_t toDevice,
                                                    int64_t bytes);

/// Negative if the sharding is impossible, and if the memory is not known.
MLIR_CAPI_EXPORTED int64_t profGetBytesPerDevice(MlirType type,
                                                 ProfSharding sharding);
MLIR_CAPI_EXPORTED int64_t profGetDeviceMemoryBytes(const ProfCostModel *model);

/// `overlap` is as for `--estimate-step`, or null.
MLIR_CAPI_EXPORTED ProfStep profEstimateStep(const ProfCostModel *model,
                                             const char *overlap);

#ifdef __cplusplus
}
#endif

#endif // PROF_C_COSTMODEL_H
