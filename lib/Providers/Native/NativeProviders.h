// The providers that run prof's own kernels: now on a worker, or later from a
// job file.

#ifndef PROF_LIB_PROVIDERS_NATIVE_NATIVEPROVIDERS_H
#define PROF_LIB_PROVIDERS_NATIVE_NATIVEPROVIDERS_H

#include "../Database/TimedKernel.h"
#include "prof/Cost/CostDB.h"
#include "prof/Providers/CostProvider.h"
#include "prof/Targets/Registry.h"
#include "prof/Worker/Client.h"

namespace mlir::prof {

/// Stores each time as soon as it is taken, and measures the device's ceilings
/// if the database lacks them.
class WorkerProvider : public CostProvider {
public:
  WorkerProvider(worker::Client &client, CostDB &database,
                 const Environment &environment, Block &body,
                 const BufferPlan &plan, const MeasureOptions &options)
      : CostProvider(Precedence::Measured), client(client), database(database),
        environment(environment), body(body), plan(plan), options(options) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  void timeInGraph(KernelTable &table, ArrayRef<TimedKernel> kernels,
                   Diagnostics &diagnostics);
  void timeAlone(ArrayRef<TimedKernel> kernels, Diagnostics &diagnostics);
  void measureCeilings();

  worker::Client &client;
  CostDB &database;
  const Environment &environment;
  Block &body;
  const BufferPlan &plan;
  const MeasureOptions &options;
};

/// Answers nothing, and writes the jobs for what is open.
class JobFileProvider : public CostProvider {
public:
  JobFileProvider(const Target &target, CostDB &database,
                  const Environment &environment, const MeasureOptions &options)
      : CostProvider(Precedence::Measured), target(target), database(database),
        environment(environment), options(options) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  Target target;
  CostDB &database;
  const Environment &environment;
  const MeasureOptions &options;
};

/// `earlier` is a record that would do. One that was timed again all the same
/// is noisy, and if `record` is too, it becomes the faster of them.
void storeTimed(CostDB &database, const Environment &environment,
                CostRecord &record, const std::optional<CostRecord> &earlier);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_NATIVE_NATIVEPROVIDERS_H
