// `prof-db calibrate`.

#ifndef PROF_TOOLS_PROF_DB_CALIBRATE_H
#define PROF_TOOLS_PROF_DB_CALIBRATE_H

#include <string>
#include <vector>

namespace mlir::prof {

struct CalibrateOptions {
  /// Tables, databases and exports.
  std::vector<std::string> sources;
  std::string database, device, worker, base, gpu, name, output = "-";
  /// For measuring.
  double seconds = 280;
};

/// Writes the description, and prints its errors. Throws `Error`.
void calibrateDevice(const CalibrateOptions &options);

} // namespace mlir::prof

#endif // PROF_TOOLS_PROF_DB_CALIBRATE_H
