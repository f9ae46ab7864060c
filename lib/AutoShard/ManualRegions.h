// Ops that XLA's partitioner cannot be trusted with are split by prof, in a
// region where shapes are one device's.

#ifndef PROF_LIB_AUTOSHARD_MANUALREGIONS_H
#define PROF_LIB_AUTOSHARD_MANUALREGIONS_H

#include "Choices.h"

namespace mlir::prof::autoshard {

/// XLA has no way to split cuDNN's calls. For a grouped convolution it may
/// gather the whole batch, abort, or compute the wrong gradient.
bool needsManualRegion(Operation *op);

/// Replaces the op. `mesh` is the mesh's symbol, with its `@`.
void makeManual(Operation *op, Choices &choices, const Choice &choice,
                StringRef mesh);

/// Such as `<@mesh, [{"data"}, {}]>`.
inline std::string formatSharding(const Sharding &sharding, StringRef mesh) {
  return ("<" + mesh + ", " + sharding.formatDims() + ">").str();
}

} // namespace mlir::prof::autoshard

#endif // PROF_LIB_AUTOSHARD_MANUALREGIONS_H
