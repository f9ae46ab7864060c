// The sealed library, libprof.so, for a host that has another LLVM or none. It
// has MLIR inside, and exports only these functions. See docs/embedding.md.
//
// No error ends the process, and nothing is printed. A query that fails returns
// an unknown cost with the reason. Anything else returns null, false or a
// negative number, and `profGetLastError` has the reason. Any thread may call;
// calls on one module take turns.

#ifndef PROF_C_PROF_H
#define PROF_C_PROF_H

#include "Types.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, modernize-avoid-c-arrays,
// performance-enum-size)

/// A module with its cost model. Nothing changes it once it is made.
typedef struct ProfModule ProfModule;

/// The bytes last only for the call, which must not call prof on that module.
typedef void (*ProfOutput)(const char *data, size_t size, void *userData);

typedef enum { ProfFormatText, ProfFormatBytecode } ProfFormat;

/// The texts live as long as the module.
typedef struct {
  /// Such as "stablehlo.dot_general".
  const char *name;
  /// The first name in its location; may be empty.
  const char *scope;
  /// Such as "(tensor<8xf32>) -> tensor<f32>".
  const char *type;
  /// In Shardy's notation; empty if it has none.
  const char *shardingRule;
  /// The op that holds it; -1 for one at the top.
  intptr_t parent;
} ProfOp;

/// An op as one device would run it.
typedef struct {
  intptr_t op, numOperands, numResults;
  const ProfSharding *operands, *results;
} ProfShardedOp;

/// As the options of `--auto-shard`. A null text and a 0 take the default.
typedef struct {
  const char *mesh;
  int64_t devices, memoryBytes;
} ProfSearchOptions;

// NOLINTEND(modernize-use-using, modernize-avoid-c-arrays,
// performance-enum-size)

const char *profGetVersion(void);
/// Why this thread's last call that failed did so.
const char *profGetLastError(void);

/// From MLIR's text or bytecode, or HLO text, any of which may be gzipped.
ProfModule *profModuleCreate(const void *data, size_t size,
                             ProfCostModelOptions options);
void profModuleDestroy(ProfModule *module);
/// Calls back with each note and warning so far, as "note: …" or "warning: …".
bool profModuleGetDiagnostics(ProfModule *module, ProfOutput output,
                              void *userData);

/// Ops are numbered from 0 in the order of the text, functions among them.
intptr_t profModuleGetNumOps(ProfModule *module);
/// Its name is null on failure.
ProfOp profModuleGetOp(ProfModule *module, intptr_t op);

// These mirror prof/Analysis/CostModel.h, which says what they mean. A `type`
// is such as "tensor<8x16xf32>".
ProfCost profModuleGetOpCost(ProfModule *module, intptr_t op);
ProfCost profModuleGetShardedOpCost(ProfModule *module, ProfShardedOp op);
ProfCost profModuleGetCollectiveCost(ProfModule *module, const char *collective,
                                     int64_t bytes, ProfMesh mesh,
                                     intptr_t numAxes, const int *axes);
ProfCost profModuleGetReshardCost(ProfModule *module, const char *type,
                                  ProfSharding from, ProfSharding to);
ProfCost profModuleGetTransferCost(ProfModule *module, ProfTransfer transfer,
                                   int64_t bytes);
ProfCost profModuleGetPeerTransferCost(ProfModule *module, int64_t fromDevice,
                                       int64_t toDevice, int64_t bytes);
int64_t profModuleGetBytesPerDevice(ProfModule *module, const char *type,
                                    ProfSharding sharding);
int64_t profModuleGetDeviceMemoryBytes(ProfModule *module);
ProfStep profModuleEstimateStep(ProfModule *module, const char *overlap);
bool profModuleMeasure(ProfModule *module, intptr_t count,
                       const ProfShardedOp *ops);

/// Gives a copy with the attributes of `--prof-predict`. Unless it `measures`,
/// no kernel is run.
bool profModuleAnnotate(ProfModule *module, bool measures, ProfFormat format,
                        ProfOutput output, void *userData);
/// Gives a copy with the annotations of `--auto-shard`, and then the report as
/// JSON. Either callback may be null.
bool profModuleAutoShard(ProfModule *module, ProfSearchOptions options,
                         ProfFormat format, ProfOutput output,
                         ProfOutput report, void *userData);

#ifdef __cplusplus
}
#endif

#endif // PROF_C_PROF_H
