// prof-opt's --help. MLIR's own lists a thousand options of upstream passes.

#ifndef PROF_TOOLS_PROF_OPT_HELP_H
#define PROF_TOOLS_PROF_OPT_HELP_H

#include "mlir/Support/LLVM.h"

#include <optional>

namespace mlir::prof {

/// Answers `--help` and `--help=PASS`, and returns the exit status. None if the
/// arguments have neither. The passes must be registered.
std::optional<int> printHelp(ArrayRef<char *> arguments);

} // namespace mlir::prof

#endif // PROF_TOOLS_PROF_OPT_HELP_H
