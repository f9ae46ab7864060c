// What the database holds: for each environment, each kernel's time under each
// setting that it was timed with.

#ifndef PROF_COST_COSTRECORD_H
#define PROF_COST_COSTRECORD_H

#include "prof/Cost/KernelKey.h"
#include "prof/Support/Timing.h"

#include <map>

namespace mlir::prof {

/// A device with the software that ran on it. Times from different
/// environments never stand in for each other.
struct Environment {
  std::string device;
  std::string kind;
  std::string model;
  int threads = 0;
  std::map<std::string, std::string> libraries;

  /// Whether its times come from a table or a trace, and not from a worker.
  bool isImported() const { return libraries.contains("source"); }
  bool isGpu() const { return kind != "cpu"; }
  auto operator<=>(const Environment &) const = default;
};

/// One kernel's time under one setting.
struct CostRecord {
  /// For a matmul from a table or a trace, which `settings` names.
  static CostRecord ofMatmul(const MatmulShape &shape,
                             const std::string &settings, double timeUs,
                             int samples);

  /// Drops the digits that are noise, which would clutter exports.
  void setTiming(const Timing &taken);
  /// All but the timing, for a job file, whose results a database can read.
  nlohmann::json getLabel() const;

  KernelKey key;
  /// How it was timed, such as "isolated cache=hcw" or "in-graph".
  std::string settings;
  /// The kernel in a few words. It is only ever shown.
  std::string summary;
  Timing timing;
  /// The share of the kernel that ran; below 1, the time is scaled up.
  double fraction = 1;
  /// The type that stood in for one that the device lacks, if any.
  std::string computeType;
  /// Whether it ran as generated code, since the library refused the call.
  bool isRefused = false;
  /// Whether it was timed to replace a stored one, whatever that one's quality.
  /// Only job files and their results hold this.
  bool replacesStored = false;
};

} // namespace mlir::prof

#endif // PROF_COST_COSTRECORD_H
