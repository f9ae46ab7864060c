#ifndef PROF_SUPPORT_VERSION_H
#define PROF_SUPPORT_VERSION_H

namespace mlir::prof {

/// Such as "0.2.0".
const char *getVersion();

} // namespace mlir::prof

#endif // PROF_SUPPORT_VERSION_H
