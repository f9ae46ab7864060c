// Which loops of a hand-written nest can be shared among threads.

#ifndef PROF_CODEGEN_PARALLELLOOPS_H
#define PROF_CODEGEN_PARALLELLOOPS_H

#include "prof/Dialect/IR/Shapes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::prof::codegen {

/// The sizes of a parallel loop with constant bounds and no reduction.
std::optional<Shape> getParallelSizes(scf::ParallelOp loop);

/// The block's one op with effects, if that is a parallel loop.
scf::ParallelOp findOnlyParallelLoop(Block &block);

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_PARALLELLOOPS_H
