// Generating kernels takes MLIR, which prof-db does without, so prof-opt times
// them.

#ifndef PROF_TOOLS_PROF_DB_PROBING_H
#define PROF_TOOLS_PROF_DB_PROBING_H

#include <string>

namespace mlir::prof {

/// Whether `device=` would mean a worker's device, such as "cuda:0", and not a
/// name that times are stored under.
bool namesHardware(const std::string &device);

/// Times rounds of calibrating kernels for about `seconds`, and at least one.
/// Returns the name that they are stored under. Throws `Error`.
std::string probeDevice(const std::string &device, const std::string &worker,
                        const std::string &database, double seconds);

} // namespace mlir::prof

#endif // PROF_TOOLS_PROF_DB_PROBING_H
