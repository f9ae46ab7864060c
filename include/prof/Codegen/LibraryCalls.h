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
  std::array<Value, 3> tensors;
};

/// The types that a library call reads and writes.
struct LibraryTypes {
  Type lhs, rhs, result;
  /// Whether f32 operands may be rounded to TensorFloat-32.
  bool tf32 = false;
  /// The type that it computes in, if the op asked for another.
  Type substitute;

  std::string getName(Type operand) const;
};

/// For a matmul or convolution that sums `depth` terms into each of its
/// result's `columns`. None if no library computes it exactly.
std::optional<LibraryTypes> chooseLibraryTypes(Operation *op,
                                               const Target &target,
                                               int64_t depth, int64_t columns);

/// Builds ops that compute what a matmul or convolution does, in which each
/// remaining matmul or convolution is one library call.
class LibraryLowering {
public:
  LibraryLowering(TensorBuilder &builder, const KernelOptions &options)
      : b(builder), target(options.target), useLibraries(options.useLibraries) {
  }

  Value lower(ContractOp op);
  Value lower(ConvOp op);

  DenseMap<Operation *, LibraryCall> calls;
  /// The type that a library computed in, if not the operands' own.
  Type substitute;

private:
  Value lowerByPatches(ConvOp op);
  Value callCudnn(ConvOp op, worker::ConvCall call, Value input, Value filter);

  TensorBuilder &b;
  Target target;
  bool useLibraries;
};

GeneratedKernel callAttention(AttentionOp op, double fraction);

std::string getTypeName(Type type);

/// Shrinks a matmul or convolution of block arguments to about `fraction` of
/// its work.
void shrinkMatmul(Operation *op, double fraction);

} // namespace mlir::prof::codegen

#endif // PROF_CODEGEN_LIBRARYCALLS_H
