#include "CudaCodegen.h"

namespace mlir::prof::codegen {

llvm::Expected<GeneratedKernel> callAttention(AttentionOp op,
                                              const KernelOptions &options) {
  worker::AttentionCall call{getTypeName(getElementType(op.getOperand(0))),
                             op.isBackward(),
                             op.getCausal(),
                             op.getScale().convertToDouble(),
                             op.getDropout().convertToDouble(),
                             static_cast<int64_t>(op.getWindow())};
  // A slice has fewer examples.
  auto examples = static_cast<double>(getShape(op.getOperand(0))[0]);
  double kept = std::ceil(examples * options.fraction);
  GeneratedKernel built;
  std::vector<int> buffers;
  for (AttentionRole role : op.getRoleList()) {
    auto [sizes, strides] = op.getLayout(role);
    sizes[0] = std::min(sizes[0], static_cast<int64_t>(kept));
    buffers.push_back(static_cast<int>(buffers.size()));
    built.bufferBytes.push_back(
        llvm::product_of(sizes) *
        getElementBytes(getElementType(op.getTensor(role))));
    call.tensors.push_back({stringifyEnum(role).str(), ArrayRef(sizes).vec(),
                            ArrayRef(strides).vec()});
  }
  built.kernel.stages.push_back({call, buffers, examples / kept});
  built.fraction = kept / examples;
  return built;
}

} // namespace mlir::prof::codegen
