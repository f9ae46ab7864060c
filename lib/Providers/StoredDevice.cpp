#include "prof/Providers/StoredDevice.h"

#include "Devices.h"
#include "prof/Support/Error.h"

#include "llvm/Support/FileSystem.h"

namespace mlir::prof {

StoredDevice::StoredDevice(MeasureOptions given) : options(std::move(given)) {

  options.execute = ExecuteMode::Never;
  load(std::nullopt);
}

void StoredDevice::load(const std::optional<Environment> &measured) {
  // With a device that can run kernels, measuring may create the database
  // later.
  CostDB database(findDatabaseToRead(options.database,
                                     /*mustExist=*/Datasheet::find(
                                         options.device, /*orAlike=*/false)
                                         .has_value()),
                  CostDB::Access::Create);
  WorkerChoice choice(options.device, options.worker);
  // A device that a worker can reach may be measured later.
  environment = measured ? *measured
                : choice.name.empty() || !choice.isLocal()
                    ? chooseStoredEnvironment(database, {}, choice)
                    : chooseKnownDevice(database, {}, choice, options.device);
  for (CostRecord &record : database.getRecords(environment))
    records[record.kernel].push_back(std::move(record));
  model = loadDeviceModel(database, environment);
}

CostTable StoredDevice::estimate(const LoweredProgram &program,
                                 const CostTable &earlier) const {
  BufferPlan plan(program);
  KernelTimes times;
  times.environment = environment;
  times.kernels = findDistinctKernels(plan, options);
  times.model = model;
  for (DistinctKernel &kernel : times.kernels) {
    if (auto found = records.find(kernel.key); found != records.end())
      kernel.chooseRecord(found->second, environment, options);
    else
      kernel.estimateFrom(*model, environment.kind != "cpu");
    if (!kernel.record)
      kernel.failure = "nothing like its kernel is stored for device '" +
                       options.device + "'; measure it";
  }
  return attributeCosts(program, plan, times, earlier);
}

void StoredDevice::measure(const LoweredProgram &program) {
  if (Datasheet::find(options.device, /*orAlike=*/false))
    throw Error(
        "'" + options.device +
        "' is a description, and cannot run kernels; use cpu or cuda:N");
  MeasureOptions running = options;
  running.execute = ExecuteMode::Isolated;
  KernelTimes times = timeKernels(*program.body, BufferPlan(program), running);
  if (times.environment != environment)
    records.clear();
  // Exported text does not keep them.
  for (const DistinctKernel &kernel : times.kernels)
    if (kernel.record)
      records[kernel.key] = {*kernel.record};
  load(times.environment);
}

} // namespace mlir::prof
