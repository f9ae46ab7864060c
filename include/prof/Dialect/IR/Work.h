// Counts FLOPs and bytes, which rooflines and estimates rest on.

#ifndef PROF_DIALECT_IR_WORK_H
#define PROF_DIALECT_IR_WORK_H

#include "mlir/IR/Operation.h"

namespace mlir::prof {

class FusionOp;

/// Arithmetic and memory traffic of one execution.
struct Work {
  bool operator==(const Work &) const = default;
  int64_t flops = 0;
  int64_t bytes = 0;
};

/// Counts of work stop at `INT64_MAX`.
inline int64_t addSaturating(int64_t a, int64_t b) {
  int64_t sum = 0;
  return llvm::AddOverflow(a, b, sum) ? INT64_MAX : sum;
}
inline int64_t multiplySaturating(int64_t a, int64_t b) {
  int64_t product = 0;
  return llvm::MulOverflow(a, b, product) ? INT64_MAX : product;
}

/// Whether a scalar op computes, rather than converts or passes on.
bool isArithmetic(Operation &op);

/// Whether a scalar op divides, or is a transcendental function.
bool isSlow(Operation &op);

/// Two per multiply-add of a matmul, and otherwise one per element computed or
/// combined. Moving data and changing its type count none.
int64_t getFlops(Operation *op);

/// The work of `ops` run as one kernel: it reads `inputs` and writes `outputs`,
/// or only the parts of them that a slice, gather or scatter touches.
Work getWork(ArrayRef<Operation *> ops, ValueRange inputs, ValueRange outputs);

Work getKernelWork(Operation *kernel);

/// How much of one of its operands the fusion reads.
int64_t getReadBytes(FusionOp fusion, Value operand);

} // namespace mlir::prof

#endif // PROF_DIALECT_IR_WORK_H
