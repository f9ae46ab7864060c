// The providers behind `CostModel`, whose queries must be quick and touch no
// file.

#ifndef PROF_PROVIDERS_STOREDDEVICE_H
#define PROF_PROVIDERS_STOREDDEVICE_H

#include "prof/Analysis/CostTable.h"
#include "prof/Cost/DeviceModel.h"
#include "prof/Providers/CostProvider.h"
#include "prof/Providers/Measure.h"

namespace mlir::prof {

/// All that a database knows of one device, held in memory.
class StoredDevice {
public:
  /// Uses the options' device, database and worker. Throws `Error`.
  StoredDevice(MeasureOptions options, Diagnostics &diagnostics);

  /// Fills the table as `execute=never` would, with `others` among the
  /// providers. It touches no file.
  void provideCosts(const LoweredProgram &program, KernelTable &table,
                    ArrayRef<CostProvider *> others,
                    Diagnostics &diagnostics) const;

  /// The sites whose kernels must stay apart for stored times to answer.
  std::vector<int64_t> findUnmerged(ModuleOp module,
                                    const LoweringOptions &lowering,
                                    const KernelTable &table) const;

  /// Has the worker time what is not stored. Throws `Error`.
  void measure(const LoweredProgram &program, Diagnostics &diagnostics);

  const Environment &getEnvironment() const { return environment; }
  const DeviceModel &getModel() const { return *model; }

private:
  void load(const std::optional<Environment> &measured,
            Diagnostics &diagnostics);

  MeasureOptions options;
  DeviceDescription::Pointer description;
  Environment environment;
  std::map<std::string, std::vector<CostRecord>> records;
  std::shared_ptr<const DeviceModel> model;
};

} // namespace mlir::prof

#endif // PROF_PROVIDERS_STOREDDEVICE_H
