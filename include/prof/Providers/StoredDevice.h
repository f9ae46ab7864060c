#ifndef PROF_PROVIDERS_STOREDDEVICE_H
#define PROF_PROVIDERS_STOREDDEVICE_H

#include "prof/Analysis/CostTable.h"
#include "prof/Cost/DeviceModel.h"
#include "prof/Providers/Measure.h"

namespace mlir::prof {

CostSource getSource(DeviceModel::Estimate::Kind kind);

/// All that a database knows of one device, held in memory.
class StoredDevice {
public:
  /// Uses the options' device, database and worker. Throws `Error`.
  explicit StoredDevice(MeasureOptions options);

  /// What `execute=never` would write. It touches no file.
  CostTable estimate(const LoweredProgram &program,
                     const CostTable &earlier) const;

  /// Has the worker time what is not stored. Throws `Error`.
  void measure(const LoweredProgram &program);

  const Environment &getEnvironment() const { return environment; }
  const DeviceModel &getModel() const { return *model; }

private:
  void load(const std::optional<Environment> &measured);

  MeasureOptions options;
  Environment environment;
  std::map<std::string, std::vector<CostRecord>> records;
  std::shared_ptr<const DeviceModel> model;
};

} // namespace mlir::prof

#endif // PROF_PROVIDERS_STOREDDEVICE_H
