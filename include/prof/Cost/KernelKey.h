// The kernel is the unit of cost, and its key says which kernel it is. The `id`
// finds the times of this very kernel. The other fields find kernels like it,
// and feed the models. For example, `tanh(x) + x` on 512 floats is
//
//   {id = "c8b96538f5baa949", kind = Elementwise, fusedOps = {"tanh", "addf"},
//    operandType = "f32", flops = 1024, bytes = 4096}

#ifndef PROF_COST_KERNELKEY_H
#define PROF_COST_KERNELKEY_H

#include "prof/Cost/KernelShape.h"
#include "prof/Cost/MatmulShape.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlir::prof {

enum class KernelKind : uint8_t {
#define PROF_KERNEL_KIND(enumerator, ...) enumerator,
#include "prof/Cost/KernelKinds.def"
};

/// What bounds a kernel's time when none like it has been timed.
enum class KernelModel : uint8_t {
  /// Nothing does, so it is unknown.
  None,
  /// Its bytes at the memory's rate.
  Traffic,
  /// That, or its FLOPs at the matmul rate of its type, whichever is longer.
  Roofline,
};

struct KernelKindInfo {
  std::string_view name;
  KernelModel model;
  bool isLibraryCall;
};

const KernelKindInfo &getInfo(KernelKind kind);
/// `Unknown` if no kind has the name.
KernelKind findKernelKind(std::string_view name);

struct KernelKey {
  /// For a matmul that is known only by its shape, and runs alone.
  static KernelKey ofMatmul(const MatmulShape &shape);

  /// All but its `id`, as JSON. `parse` throws `Error`.
  std::string format() const;
  static KernelKey parse(std::string_view text);

  /// Whether times of the one are times of the other.
  bool isSameKernel(const KernelKey &other) const {
    return id == other.id && isGenerated == other.isGenerated;
  }

  /// The kernel's fingerprint. A ceiling, and a matmul from a table or a trace,
  /// have a name instead.
  std::string id;
  KernelKind kind = KernelKind::Unknown;
  /// Whether a library call runs as generated code, since libraries are off.
  bool isGenerated = false;
  /// The names of a fusion's distinct parts, in order.
  std::vector<std::string> fusedOps;
  /// The type that its arithmetic is asked for in, such as "bf16".
  std::string operandType;
  /// Whether a GPU may round its f32 operands to TF32. This is not stored: a
  /// record says which type it ran in.
  bool allowsTf32 = false;
  std::optional<MatmulShape> matmul;
  int64_t flops = 0, bytes = 0;
  KernelShape shape;
};

} // namespace mlir::prof

#endif // PROF_COST_KERNELKEY_H
