// The costs of a scheduled HLO module, as the profile that XLA's
// latency-hiding scheduler reads. See docs/xla.md.

#ifndef PROF_EXPORT_XLAPROFILE_H
#define PROF_EXPORT_XLAPROFILE_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::prof {

/// A `ProfiledInstructionsProto`, as text. Reports an error if the module is
/// not scheduled, or a collective has no time.
FailureOr<std::string> renderXlaProfile(ModuleOp module);

} // namespace mlir::prof

#endif // PROF_EXPORT_XLAPROFILE_H
