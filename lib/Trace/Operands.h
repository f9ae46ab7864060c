// The operands of PyTorch's ops, as Kineto records them with `record_shapes`.

#ifndef PROF_LIB_TRACE_OPERANDS_H
#define PROF_LIB_TRACE_OPERANDS_H

#include "prof/Cost/DeviceDescription.h"
#include "prof/Trace/Timeline.h"

namespace mlir::prof::trace {

struct ElementType {
  /// MLIR's name.
  std::string_view name;
  int64_t bytes = 0;
};
/// Takes C++'s name or PyTorch's. It has no bytes if it is not known.
ElementType findElementType(std::string_view name);

struct Operand {
  bool isTensor() const { return type.bytes > 0; }
  int64_t getElements() const;
  int64_t getBytes() const { return getElements() * type.bytes; }
  /// From the end; 1 if it has no such dimension.
  int64_t getSize(size_t fromEnd) const {
    return fromEnd <= sizes.size() ? sizes[sizes.size() - fromEnd] : 1;
  }

  ElementType type;
  /// For a list of tensors, the first one's.
  std::vector<int64_t> sizes;
  /// A scalar's or a list's, such as "True" or "[1, 1]", where it is recorded.
  std::string value;
};

/// Empty if the op has no shapes, or absurd ones.
std::vector<Operand> readOperands(const Op &op);

std::optional<MatmulShape> readMatmul(const Op &op);

/// What a device model needs of all the kernels that an op launches itself, of
/// which one has that name. Empty for an op that the models do not know.
std::vector<KernelKey> describeKernels(const Op &op, std::string_view kernel);

/// Their sum. None if there are none, or the device has no model for one.
std::optional<KernelEstimate> estimateKernels(const DeviceDescription &device,
                                              std::vector<KernelKey> keys);

/// The description that `name` gives as `device=` does, or if that is empty the
/// one of the trace's GPU, which may be null. Throws `Error`.
DeviceDescription::Pointer findDescription(const std::string &name,
                                           const Origin &origin);

/// Whether the name is that of a matmul's kernel for TF32.
bool usesTf32(std::string_view kernel);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_OPERANDS_H
