// Reads XLA's HLO text as StableHLO. A scheduled module also keeps its kernels,
// in ops of the `xla` dialect; docs/xla.md lists them.

#ifndef PROF_FRONTEND_HLO_H
#define PROF_FRONTEND_HLO_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::prof {

/// Whether the text starts as an HLO module does.
bool isHloText(StringRef text);

/// `file` is for locations. The context must allow unregistered dialects, and
/// gets `func` loaded. Throws `Error`, which names the line.
OwningOpRef<ModuleOp> importHlo(StringRef text, StringRef file,
                                MLIRContext *context);

} // namespace mlir::prof

#endif // PROF_FRONTEND_HLO_H
