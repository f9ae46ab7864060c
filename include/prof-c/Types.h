// What the two C APIs share. It needs no MLIR.

#ifndef PROF_C_TYPES_H
#define PROF_C_TYPES_H

// NOLINTBEGIN(modernize-deprecated-headers)
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
// NOLINTEND(modernize-deprecated-headers)

// NOLINTBEGIN(modernize-use-using, modernize-avoid-c-arrays,
// performance-enum-size)

/// A null text and a 0 take the default.
typedef struct {
  const char *device, *database, *worker, *cluster;
  int ranksPerHost, hosts;
} ProfCostModelOptions;

typedef struct {
  bool isKnown;
  double timeUs;
  /// "given", "measured" and so on.
  const char *source;
  /// What an estimate rests on, or why there is no time.
  char detail[256];
} ProfCost;

typedef struct {
  intptr_t numAxes;
  const int64_t *sizes;
} ProfMesh;

enum { PROF_REPLICATED = -1, PROF_PARTIAL = -2 };

typedef struct {
  ProfMesh mesh;
  /// For each mesh axis, the dimension that it splits, or one of the above.
  /// Earlier axes are major.
  const int *uses;
} ProfSharding;

typedef enum {
  ProfTransferOnDevice,
  ProfTransferToDevice,
  ProfTransferToHost
} ProfTransfer;

typedef struct {
  /// Its time is a lower bound if `isLowerBound` is set.
  ProfCost cost;
  bool isLowerBound;
  double exposedCommunicationUs, criticalPathUs;
  int64_t peakMemoryBytes;
} ProfStep;

// NOLINTEND(modernize-use-using, modernize-avoid-c-arrays,
// performance-enum-size)

#endif // PROF_C_TYPES_H
