// Brings matmuls and convolutions into the forms that the device's libraries
// take, by adding conversions, transposes and padding around them.

#ifndef PROF_CODEGEN_LIBRARYCALLS_H
#define PROF_CODEGEN_LIBRARYCALLS_H

#include "prof/Codegen/Codegen.h"
#include "prof/Dialect/IR/TensorBuilder.h"

namespace mlir::prof::codegen {

struct LibraryCall {
  worker::Stage stage;
  /// The tensors that the stage's buffers hold.
  SmallVector<Value, 4> tensors;
};

/// The types that a library call reads and writes.
struct LibraryTypes {
  Type lhs, rhs, result;
  /// Whether f32 operands may be rounded to TensorFloat-32.
  bool tf32 = false;
  /// The type that it computes in, if the op asked for another.
  Type substitute;

  /// Those that a matmul or a convolution asks for. None for integers other
  /// than bytes summed into at least 32 bits, which no library takes.
  static std::optional<LibraryTypes> of(Operation *op);
  /// These, with both operands converted.
  LibraryTypes convertTo(Type operands, Type written) const;
  std::string getName(Type operand) const;
};

/// Builds ops that compute what a matmul or convolution does, in which each
/// remaining matmul or convolution is one library call.
class LibraryLowering {
public:
  LibraryLowering(TensorBuilder &builder, const KernelOptions &options)
      : b(builder), target(options.target), useLibraries(options.useLibraries),
        inputs(options.inputs) {}

  Value lower(ContractOp op);
  Value lower(ConvOp op);
  /// It has no generated form, so it needs the libraries.
  Value lower(GroupedMatmulOp op);

  DenseMap<Operation *, LibraryCall> calls;
  /// The type that a library computed in, if not the operands' own.
  Type substitute;

private:
  Value lowerByPatches(ConvOp op);
  Value callCudnn(ConvOp op, worker::ConvCall call, Value input, Value filter);

  TensorBuilder &b;
  Target target;
  bool useLibraries;
  KernelInputs inputs;
};

/// For `addLibraryKernel`, on a target whose worker takes an `AttentionCall`.
llvm::Expected<GeneratedKernel> callAttention(AttentionOp op,
                                              const KernelOptions &options);

/// Shrinks a matmul or convolution of block arguments to about `fraction` of
/// its work.
void shrinkMatmul(Operation *op, double fraction);

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_LIBRARYCALLS_H
