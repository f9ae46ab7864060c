#ifndef PROF_LIB_CONVERSION_XLA_KERNELKEYS_H
#define PROF_LIB_CONVERSION_XLA_KERNELKEYS_H

#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// Marks a `prof.opaque` that takes no longer than its traffic.
inline constexpr StringLiteral kStreamsAttr = "prof.streams";

/// One of XLA's kernels, as the models see it.
struct XlaKernelKey {
  /// `draft` holds the kernel's ops, of any kinds, and is rewritten.
  explicit XlaKernelKey(FusionOp draft);

  KernelKey key;
  std::string summary;
  /// Each result that is an update of an operand, with that operand.
  SmallVector<std::pair<int64_t, int64_t>> updates;
  /// The op that takes most of its time, or that no model knows, and why not.
  std::optional<Location> main;
  std::string reason;
  bool assumesData = false;
};

} // namespace mlir::prof

#endif // PROF_LIB_CONVERSION_XLA_KERNELKEYS_H
