// What the HLO reader writes for a scheduled module, and lowering reads.

#ifndef PROF_FRONTEND_XLANAMES_H
#define PROF_FRONTEND_XLANAMES_H

#include "llvm/ADT/StringRef.h"

namespace mlir::prof::xla {

inline constexpr llvm::StringLiteral kKernelOp = "xla.kernel",
                                     kDoneOp = "xla.done",
                                     kBitcastOp = "xla.bitcast",
                                     kBufferOp = "xla.buffer",
                                     kToHostOp = "xla.to_host",
                                     kToDeviceOp = "xla.to_device";

/// On the module: a dictionary of `platform`, `kernels`, `untimed` and
/// `peak_memory_bytes`.
inline constexpr llvm::StringLiteral kScheduleAttr = "xla.schedule";

/// On an op that takes time: its instruction's name when XLA scheduled it.
inline constexpr llvm::StringLiteral kNameAttr = "xla.name";

} // namespace mlir::prof::xla

#endif // PROF_FRONTEND_XLANAMES_H
