#ifndef PROF_DIALECT_IR_WORK_H
#define PROF_DIALECT_IR_WORK_H

#include "mlir/IR/Operation.h"

namespace mlir::prof {

/// Arithmetic and memory traffic of one execution.
struct Work {
  bool operator==(const Work &) const = default;
  int64_t flops = 0;
  int64_t bytes = 0;
};

/// Two per multiply-add of a matmul, and otherwise one per element computed or
/// combined. Moving data and changing its type count none.
int64_t getFlops(Operation *op);

/// The work of `ops` run as one kernel: it reads `inputs` and writes `outputs`,
/// or only the parts of them that a slice, gather or scatter touches.
Work getWork(ArrayRef<Operation *> ops, ValueRange inputs, ValueRange outputs);

Work getKernelWork(Operation *kernel);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_WORK_H
