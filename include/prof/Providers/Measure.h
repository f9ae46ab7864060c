// `--measure-op-cost` as a function: it lowers the module, fills the kernel
// table from the providers that the options call for, and writes the costs.

#ifndef PROF_PROVIDERS_MEASURE_H
#define PROF_PROVIDERS_MEASURE_H

#include "prof/Conversion/Lowering.h"

namespace mlir::prof {

class LoweringCache;

enum class ExecuteMode : uint8_t { Isolated, InGraph, Never };

/// Where an isolated kernel finds its buffers.
enum class CacheMode : uint8_t { Program, Cold, Warm };

/// The options of `--measure-op-cost`, which documents them.
struct MeasureOptions {
  LoweringOptions lowering;
  std::string device = "auto";
  ExecuteMode execute = ExecuteMode::Isolated;
  int runIters = 8;
  std::string database;
  bool refresh = false;
  std::string worker;
  double timeBudgetSeconds = 0.8;
  /// Zero lets the device decide.
  double memoryBudgetMiB = 0;
  double timeoutSeconds = 60;
  uint64_t seed = 0;
  bool strict = false;
  bool printInputs = false;
  CacheMode cache = CacheMode::Program;
  bool ceilings = true;
  std::string jobFile;
  std::string gpuArch;
  bool estimate = true;
  bool libraries = true;
  std::string kernels;
  /// No options: the module's own, if it is either.
  std::optional<Recording> recording;
  std::optional<XlaSchedule> schedule;
};

/// Times the module's ops and writes the cost attributes. On failure it reports
/// an error and leaves the module as it was.
LogicalResult measureOpCosts(ModuleOp module, const MeasureOptions &options,
                             LoweringCache *cache = nullptr);

/// Adds the dialects that measuring needs loaded.
void registerMeasuringDialects(DialectRegistry &registry);

} // namespace mlir::prof

#endif // PROF_PROVIDERS_MEASURE_H
