#include "prof/Codegen/LibraryCalls.h"

#include <cmath>

namespace mlir::prof::codegen {

using Role = AttentionRole;

llvm::Expected<GeneratedKernel> callAttention(AttentionOp op,
                                              const KernelOptions &options) {
  worker::AttentionCall call{getTypeName(getElementType(op.getOperand(0))),
                             op.isBackward(),
                             op.getCausal(),
                             op.getScale().convertToDouble(),
                             op.getDropout().convertToDouble(),
                             static_cast<int64_t>(op.getWindow())};
  call.bottomRight = op.getBottomRight();
  // A slice has fewer examples, and then fewer of the heads that share their
  // keys.
  Shape q = op.getLayout(Role::Q).first;
  int64_t groups = op.getLayout(Role::K).first[1];
  auto examples = static_cast<int64_t>(
      std::ceil(static_cast<double>(q[0]) * options.fraction));
  int64_t keptGroups =
      examples > 1 ? groups
                   : std::min(static_cast<int64_t>(
                                  std::ceil(static_cast<double>(q[0] * groups) *
                                            options.fraction)),
                              groups);

  bool isPaged = static_cast<bool>(op.getTensor(Role::KeyPages)),
       assumesLengths = options.inputs != KernelInputs::Real;
  if (assumesLengths && op.getTensor(Role::KeyLengths))
    for (auto [lengths, given, most] :
         {std::tuple(&call.queryLengths, op.getQueryLengths(), q[2]),
          {&call.keyLengths, op.getKeyLengths(), op.getKeyCount()}})
      for (int64_t example = 0; example < examples; ++example)
        lengths->push_back(
            static_cast<int32_t>(given ? (*given)[example] : most));

  GeneratedKernel built;
  std::vector<int> buffers;
  for (auto [position, role] : llvm::enumerate(op.getRoleList())) {
    auto [sizes, strides] = op.getLayout(role);
    if (!isPaged || (role != Role::K && role != Role::V))
      sizes[0] = std::min(sizes[0], examples);
    if (sizes[1] > 1) {
      sizes[1] = sizes[1] / groups * keptGroups;
      // What is left is dense again.
      Shape order{0, 1, 2, 3};
      if (strides[1] < strides[2])
        order = {0, 2, 1, 3};
      if (keptGroups < groups)
        strides = pick(getStrides(pick(sizes, order)), order);
    }
    built.bufferBytes.push_back(
        llvm::product_of(sizes) *
        getElementBytes(getElementType(op.getTensor(role))));
    if (assumesLengths &&
        (role == Role::QueryLengths || role == Role::KeyLengths))
      continue;
    buffers.push_back(static_cast<int>(position));
    call.tensors.push_back({stringifyEnum(role).str(), ArrayRef(sizes).vec(),
                            ArrayRef(strides).vec()});
  }
  built.fraction = static_cast<double>(examples * keptGroups) /
                   static_cast<double>(q[0] * groups);
  built.kernel.stages.push_back({call, buffers, 1 / built.fraction});
  return built;
}

} // namespace mlir::prof::codegen
