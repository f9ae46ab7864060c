#ifndef AUTO_PARALLEL_PLANNER_H
#define AUTO_PARALLEL_PLANNER_H

#include "prof/Analysis/CostModel.h"

/// One way to spread `output = input x weights` over a line of devices.
struct Strategy {
  const char *name;
  mlir::prof::Sharding input, weights, output;
};

struct Plan {
  /// One for each layer.
  llvm::SmallVector<Strategy, 0> layers;
  double timeUs = 0;
  /// The weights and outputs that one device holds.
  int64_t bytes = 0;
};

/// The quickest plan for a chain of matmuls that fits in `limitBytes`.
llvm::Expected<Plan> choosePlan(const mlir::prof::CostModel &costs,
                                llvm::ArrayRef<mlir::Operation *> chain,
                                int64_t devices, int64_t limitBytes);

#endif // AUTO_PARALLEL_PLANNER_H
