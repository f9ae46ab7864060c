// The seam between the shared code generator, which splits a kernel into
// stages, and a target, which writes each stage's code.

#ifndef PROF_CODEGEN_STAGEWRITER_H
#define PROF_CODEGEN_STAGEWRITER_H

#include "prof/Codegen/Codegen.h"
#include "prof/Codegen/ElementEmitter.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::prof::codegen {

/// What the stages of one kernel are written into.
struct KernelDraft {
  KernelOptions options;
  OwningOpRef<ModuleOp> module;
  KernelBuffers buffers;
  worker::Kernel kernel;
};

/// A tensor, and the buffer that it is stored in.
using StoredTensor = std::pair<Value, int>;

/// The work of a norm on each of its rows.
struct RowProgram {
  int64_t rows, length;
  /// Each may use the results of those before it.
  SmallVector<ReduceOp> sums;
  /// Tensors of an element for each column, and of one for the row.
  SmallVector<StoredTensor> wideOutputs, narrowOutputs;
  /// For each sum, the slow values of a whole row that it is the first to need,
  /// and that later work needs again.
  SmallVector<SmallVector<Value, 1>> reused;
  /// Of the narrowest element that a whole row is read or written in.
  int64_t elementBytes;
  /// How many tensors it reads whole rows of.
  int64_t wideInputs;
};

/// A target's code generator. Each `add` appends the stages that store an op's
/// results in the given buffers.
class StageWriter {
public:
  virtual ~StageWriter() = default;

  /// May rewrite a reduction before any stage is added.
  virtual void prepare(ReduceOp op) {}

  /// The tensors have one shape.
  virtual void addMap(ArrayRef<StoredTensor> outputs) = 0;
  virtual void addConcat(ConcatOp op, int output) = 0;
  virtual void addReduce(ReduceOp op, ArrayRef<int> outputs) = 0;
  /// Only where `TargetBackend::tileMatmul` asked for it. The three tensors
  /// have a batch and two sides, and one element type but for the result's
  /// rounding.
  virtual void addMatmul(ContractOp op, int output) {
    llvm_unreachable("the target tiles no matmuls");
  }
  virtual void addNorm(const RowProgram &program) = 0;
  virtual void addScan(ScanOp op, int output) = 0;
  /// `output` holds the scatter's input already.
  virtual void addScatter(ScatterOp op, int output) = 0;
  virtual void addSort(SortOp op, ArrayRef<int> outputs) = 0;
  virtual LogicalResult addLoopNest(LoopNestOp op) = 0;

  /// The code of all the stages.
  virtual FailureOr<std::string> compile() = 0;
};

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_STAGEWRITER_H
