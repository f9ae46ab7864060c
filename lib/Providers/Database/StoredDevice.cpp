#include "prof/Providers/StoredDevice.h"

#include "../DeviceSession.h"
#include "DatabaseProvider.h"
#include "Devices.h"
#include "prof/Providers/Model/ModelProviders.h"
#include "prof/Providers/ModuleProviders.h"
#include "prof/Support/Error.h"

#include "llvm/Support/FileSystem.h"

namespace mlir::prof {

StoredDevice::StoredDevice(MeasureOptions given, Diagnostics &diagnostics)
    : options(std::move(given)) {

  options.execute = ExecuteMode::Never;
  description = DeviceDescription::open(options.device);
  load(std::nullopt, diagnostics);
}

void StoredDevice::load(const std::optional<Environment> &measured,
                        Diagnostics &diagnostics) {
  // With a device that can run kernels, measuring may create the database
  // later.
  CostDB database(findDatabaseToRead(options.database,
                                     /*mustExist=*/description != nullptr),
                  CostDB::Access::Create);
  diagnostics.append(database.getDiagnostics());
  WorkerChoice choice = chooseDevice(options, description.get());
  // A device that a worker can reach may be measured later.
  if (measured)
    environment = *measured;
  else if (!description && (choice.name.empty() || !choice.isLocal()))
    environment = chooseStoredEnvironment(database, {}, choice);
  else
    environment = chooseKnownDevice(database, {}, choice, options.device,
                                    description.get());
  for (CostRecord &record : database.getRecords(environment))
    records[record.key.id].push_back(std::move(record));
  model = loadDeviceModel(database, environment, description, options.kernels);
}

std::vector<int64_t>
StoredDevice::findUnmerged(ModuleOp module, const LoweringOptions &lowering,
                           const KernelTable &table) const {
  if (records.empty())
    return {};
  return StoredParts(module, lowering, table)
      .findUnmerged([&](const KernelKey &key) {
        return records.contains(key.id)  ? Known::Record
               : model->hasImported(key) ? Known::ImportedMatmul
                                         : Known::Nothing;
      });
}

void StoredDevice::provideCosts(const LoweredProgram &program,
                                KernelTable &table,
                                ArrayRef<CostProvider *> others,
                                Diagnostics &diagnostics) const {
  OpInterfaceProvider ownCosts(program, environment.device);
  DatabaseProvider stored(
      [&](const KernelKey &key) {
        auto found = records.find(key.id);
        return found == records.end() ? std::vector<CostRecord>()
                                      : found->second;
      },
      environment, options);
  DeviceModelProvider modelled([&]() -> const DeviceModel & { return *model; },
                               /*estimatesKernels=*/true);
  SmallVector<CostProvider *> providers(others);
  providers.append({&ownCosts, &stored, &modelled});
  prof::provideCosts(table, providers, diagnostics);
  table.explainUnknownKernels("nothing like its kernel is stored for device '" +
                              options.device + "'; measure it");
}

void StoredDevice::measure(const LoweredProgram &program,
                           Diagnostics &diagnostics) {
  if (description)
    throw Error("'" + options.device +
                "' is a description, and cannot run kernels; use hardware, "
                "such as cpu or cuda:0");
  MeasureOptions running = options;
  running.execute = ExecuteMode::Isolated;
  BufferPlan plan(program);
  KernelTable table(program, plan);
  std::map<std::string, std::vector<CostRecord>> timed;
  Environment measured;
  {
    DeviceSession session(table, running, diagnostics);
    session.provideCosts(program, plan, {});
    measured = session.getEnvironment();
    // Exported text does not keep them.
    for (const KernelTable::Entry &entry : table.entries)
      if (isKernel(entry.op))
        timed[entry.key->id] = session.getRecords(*entry.key);
  }
  if (measured != environment)
    records.clear();
  for (auto &[id, own] : timed)
    records[id] = std::move(own);
  load(measured, diagnostics);
}

} // namespace mlir::prof
