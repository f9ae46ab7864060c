#include "prof/Support/Version.h"

namespace mlir::prof {

const char *getVersion() { return PROF_VERSION; }

} // namespace mlir::prof
