// One run's use of a device. It opens the database, settles which environment
// the options mean, and starts a worker only if a kernel is missing. It then
// has the providers that those options call for.

#ifndef PROF_LIB_PROVIDERS_DEVICESESSION_H
#define PROF_LIB_PROVIDERS_DEVICESESSION_H

#include "Database/DatabaseProvider.h"
#include "prof/Cost/Ceilings.h"
#include "prof/Cost/CostDB.h"
#include "prof/Providers/Native/Workers.h"

namespace mlir::prof {

/// Its methods throw `Error`.
class DeviceSession {
public:
  DeviceSession(KernelTable &table, const MeasureOptions &options,
                Diagnostics &diagnostics);

  /// Fills the table, with `others` among the providers.
  void provideCosts(const LoweredProgram &program, const BufferPlan &plan,
                    ArrayRef<CostProvider *> others);

  /// Its device is empty if nothing is known of it.
  const Environment &getEnvironment() const { return environment; }
  /// Empty until the table is filled.
  const Ceilings &getCeilings() const { return ceilings; }
  std::vector<CostRecord> getRecords(const KernelKey &key) {
    return database.getRecords(environment, key);
  }

private:
  std::vector<KernelKey> getKeys() const;
  bool hasEveryKernel();
  void chooseJobFileTarget();
  void chooseWorker();

  KernelTable &table;
  const MeasureOptions &options;
  Diagnostics &diagnostics;
  WorkerChoice choice;
  CostDB database;
  Environment environment;
  DatabaseProvider stored;
  Ceilings ceilings;
  /// At most one of these is set.
  std::unique_ptr<worker::Client> client;
  std::optional<Target> jobFileTarget;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DEVICESESSION_H
