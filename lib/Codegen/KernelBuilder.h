// Turns one kernel into stages: library calls, and generated functions for the
// tensors that must be in memory.

#ifndef PROF_LIB_CODEGEN_KERNELBUILDER_H
#define PROF_LIB_CODEGEN_KERNELBUILDER_H

#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/StageWriter.h"
#include "prof/Dialect/IR/Fusions.h"

#include <deque>

namespace mlir::prof::codegen {

class KernelBuilder {
public:
  KernelBuilder(Operation *source, const KernelOptions &options);
  KernelBuilder(const KernelBuilder &) = delete;
  KernelBuilder &operator=(const KernelBuilder &) = delete;
  ~KernelBuilder();

  FailureOr<GeneratedKernel> build();

private:
  /// Ops on tensors, from some buffers to others. Only a compound has several,
  /// and each is sliced in its own way.
  struct Part {
    Block body;
    SmallVector<Value> results;
    /// For a matmul: how many times larger each operand and then the result
    /// really are, and the whole's multiple of its work.
    SmallVector<double> shrinkage;
    double workScale = 1;
  };

  /// Also moves `tensors` into it.
  Part &addPart(TypeRange operands);
  /// Copies the fusion's ops, and returns its results.
  SmallVector<Value> expand(FusionOp fusion, ValueRange operands);
  Part &expandMatmul(Operation *matmul, TypeRange operands);
  void addKernel(Operation *kernel, ArrayRef<int> operands,
                 ArrayRef<int> outputs);

  void emit(Part &part, ArrayRef<int> operands, ArrayRef<int> outputs);
  void emitRoot(Part &part, Operation *op, ArrayRef<int> targets);
  void addStages(Part &part, Value made, function_ref<void()> add);
  int getBuffer(Part &part, Value tensor);

  /// For values in a compound's body. One that is no operand or result gets
  /// scratch.
  SmallVector<int> getSlots(ValueRange values);
  /// Adds one of a compound's kernels as it is.
  void addWhole(Operation *kernel) {
    addKernel(kernel, getSlots(kernel->getOperands()),
              getSlots(kernel->getResults()));
  }
  /// A part whose arguments are the compound's, and how its kernels see them.
  Part &addCompoundPart(IRMapping &mapping);
  SmallVector<Value> lookUp(const IRMapping &mapping, ValueRange values);
  void emitCompoundPart(Part &part, ArrayRef<int> outputs);

  // Norms.cpp
  void addNorm(NormOp op);

  // FusedMatmuls.cpp
  void addFusedMatmul(FusedMatmulOp op);
  bool addNarrowMatmul(const MatmulParts &parts);
  LibraryCall *findCall(Part &part);
  int addOffset(const Prologue &prologue);
  int addScale(const MatmulParts &parts);

  Operation *source;
  Location location;
  KernelDraft draft;
  KernelBuffers &buffers;
  std::unique_ptr<StageWriter> writer;
  TensorBuilder tensors;
  LibraryLowering libraries;
  std::deque<Part> parts;
  DenseMap<Value, int> slots;
};

} // namespace mlir::prof::codegen

#endif // PROF_LIB_CODEGEN_KERNELBUILDER_H
