// One run's use of a device. It opens the database, settles which environment
// the options mean, and starts a worker only if a kernel is missing. It then
// has the providers that those options call for.

#ifndef PROF_LIB_PROVIDERS_DEVICESESSION_H
#define PROF_LIB_PROVIDERS_DEVICESESSION_H

#include "Database/DatabaseProvider.h"
#include "Database/StoredParts.h"
#include "prof/Cost/CostDB.h"
#include "prof/Cost/DeviceModel.h"
#include "prof/Providers/Native/Workers.h"

namespace mlir::prof {

class Framework;

/// Its methods throw `Error`.
class DeviceSession {
public:
  /// With `parts`, their times too count when it chooses among stored
  /// environments.
  DeviceSession(KernelTable &table, const MeasureOptions &options,
                Diagnostics &diagnostics, StoredParts *parts = nullptr);

  /// The sites whose kernels must stay apart for stored times to answer. The
  /// table may be replaced by that of such a lowering before it is filled.
  std::vector<int64_t> findUnmerged(StoredParts &parts);

  /// Fills the table, with `others` among the providers.
  void provideCosts(const LoweredProgram &program, const BufferPlan &plan,
                    ArrayRef<CostProvider *> others);

  /// Its device is empty if nothing is known of it.
  const Environment &getEnvironment() const { return environment; }
  /// Empty until the table is filled.
  const Ceilings &getCeilings() const { return ceilings; }
  /// Loaded when it is first needed.
  const DeviceModel &getModel();
  std::vector<CostRecord> getRecords(const KernelKey &key) {
    return database.getRecords(environment, key);
  }

private:
  std::vector<KernelKey> getKeys() const;
  bool hasEveryKernel();
  void chooseJobFileTarget();
  void askLocalArchitecture();
  void chooseWorker();
  void markGenerated();

  KernelTable &table;
  const MeasureOptions &options;
  Diagnostics &diagnostics;
  /// Null unless the program is a framework's own.
  const Framework *framework;
  /// Null unless the options name one.
  DeviceDescription::Pointer description;
  WorkerChoice choice;
  CostDB database;
  Environment environment;
  DatabaseProvider stored;
  Ceilings ceilings;
  std::shared_ptr<const DeviceModel> model;
  /// At most one of these is set.
  std::unique_ptr<worker::Client> client;
  std::optional<Target> jobFileTarget;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DEVICESESSION_H
