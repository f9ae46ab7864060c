#include "DeviceSession.h"

#include "CallProvider.h"
#include "Database/Devices.h"
#include "Native/NativeProviders.h"
#include "prof/Providers/Model/ModelProviders.h"
#include "prof/Providers/ModuleProviders.h"
#include "prof/Support/Error.h"

namespace mlir::prof {

/// A description has no worker.
static bool onlyReads(const MeasureOptions &options) {
  return options.jobFile.empty() &&
         (options.execute == ExecuteMode::Never ||
          DeviceDescription::isNamedBy(options.device));
}

static std::string chooseDatabase(const MeasureOptions &options) {
  // A job file's results are merged later, into a database that may be new.
  if (onlyReads(options) || !options.jobFile.empty())
    return findDatabaseToRead(options.database,
                              /*mustExist=*/options.jobFile.empty());
  return options.database.empty() ? CostDB::getDefaultPath() : options.database;
}

DeviceSession::DeviceSession(KernelTable &table, const MeasureOptions &options,
                             Diagnostics &diagnostics, StoredParts *parts)
    : table(table), options(options), diagnostics(diagnostics),
      framework(Framework::find(options)),
      description(DeviceDescription::open(options.device)),
      choice(chooseDevice(options, description.get())),
      database(chooseDatabase(options), CostDB::Access::Create),
      stored([this](const KernelKey &key) { return getRecords(key); },
             environment, options,
             [this](const CostRecord &record) {
               return record.timing.noisy && !onlyReads(this->options) &&
                      !database.isResting(environment, record);
             }) {
  diagnostics.append(database.getDiagnostics());
  markGenerated();
  if (framework)
    framework->checkDevice(options,
                           description ? description->getEnvironment().kind
                           : choice.name.empty() ? choice.kind
                                                 : "",
                           description ? description->figures.computeCapability
                                       : 0,
                           description != nullptr, diagnostics);
  if (!options.jobFile.empty()) {
    chooseJobFileTarget();
  } else if (onlyReads(options)) {
    std::vector<KernelKey> keys = getKeys();
    if (parts && database.getEnvironments().size() > 1)
      llvm::append_range(keys, parts->getKeys());
    environment = chooseKnownDevice(database, keys, choice, options.device,
                                    description.get());
  } else {
    chooseWorker();
  }
  if (framework && !description)
    framework->checkDevice(options, environment.kind,
                           client ? client->getDevice().computeCapability : 0,
                           /*isDescribed=*/false, diagnostics);
  if (!options.kernels.empty() && !onlyReads(options))
    throw Error("kernels= applies only to a description's estimates");
}

void DeviceSession::markGenerated() {
  for (KernelTable::Entry &entry : table.entries)
    if (isKernel(entry.op))
      entry.key->isGenerated =
          !options.libraries && getInfo(entry.key->kind).isLibraryCall;
}

const DeviceModel &DeviceSession::getModel() {
  if (!model)
    model =
        loadDeviceModel(database, environment, description, options.kernels);
  return *model;
}

std::vector<int64_t> DeviceSession::findUnmerged(StoredParts &parts) {
  if (!onlyReads(options) || framework ||
      getConsultedEnvironments(database, environment).empty())
    return {};
  return parts.findUnmerged([&](const KernelKey &key) {
    if (!getRecords(key).empty())
      return Known::Record;
    return options.estimate && getModel().hasImported(key)
               ? Known::ImportedMatmul
               : Known::Nothing;
  });
}

std::vector<KernelKey> DeviceSession::getKeys() const {
  std::vector<KernelKey> keys;
  for (const KernelTable::Entry &entry : table.entries)
    if (isKernel(entry.op))
      keys.push_back(*entry.key);
  return keys;
}

bool DeviceSession::hasEveryKernel() {
  return llvm::all_of(table.entries, [&](KernelTable::Entry &entry) {
    return !isKernel(entry.op) || (framework && !framework->canRun(entry.op)) ||
           stored.findRecord(TimedKernel(entry, options, environment.isGpu()));
  });
}

/// The database may have the results of earlier job files for the same target.
void DeviceSession::chooseJobFileTarget() {
  std::string kind = choice.kind, architecture = options.gpuArch;
  if (Environment known = chooseStoredEnvironment(database, getKeys(), choice);
      !known.device.empty() && !choice.isAuto) {
    kind = known.kind;
    if (architecture.empty())
      architecture = known.libraries["target"];
  } else if (choice.isAuto || !choice.name.empty()) {
    throw Error("job-file= needs device= to be a kind (" + listTargets() +
                ") or the name of a stored device; " + listDevices(database));
  }
  jobFileTarget = getPortableTarget(kind, architecture);
  if (architecture.empty() && !jobFileTarget->architecture.empty())
    askLocalArchitecture();
  std::map<std::string, std::string> libraries =
      describePortableCodegen(*jobFileTarget);
  environment = chooseStoredEnvironment(
      database, getKeys(), choice, [&](const Environment &each) {
        return std::ranges::includes(each.libraries, libraries);
      });
}

/// Where no architecture suits every device of a kind, the one at hand is the
/// best guess.
void DeviceSession::askLocalArchitecture() {
  try {
    jobFileTarget = getTarget(
        choice.start(options.timeoutSeconds, diagnostics)->getDevice());
  } catch (const Error &) {
    diagnostics.note("no such device is here, so the jobs are for gpu-arch=" +
                     jobFileTarget->architecture);
  }
}

void DeviceSession::chooseWorker() {
  choice.explainFallback(diagnostics);
  // Only the worker itself can say what is behind a command today.
  if (options.execute == ExecuteMode::Isolated && choice.isLocal())
    if (std::optional<Environment> known =
            recallEnvironment(database, choice)) {
      environment = *known;
      if (hasEveryKernel())
        return;
    }
  try {
    client = choice.start(options.timeoutSeconds, diagnostics);
  } catch (const Error &error) {
    throw Error(error.what() +
                (choice.name.empty() ? "" : "; " + listDevices(database)));
  }
  environment = identifyWorker(database, client->getDevice(), choice);
}

/// Saves the records that estimates rest on from pruning.
static void markEstimatesUsed(CostDB &database, const Environment &environment,
                              const DeviceModelProvider &estimates) {
  if (estimates.usedKernels.empty() && estimates.usedMatmulTypes.empty())
    return;
  for (const Environment &each :
       getConsultedEnvironments(database, environment)) {
    database.markUsed(
        each, {estimates.usedKernels.begin(), estimates.usedKernels.end()});
    for (const std::string &type : estimates.usedMatmulTypes)
      database.markMatmulsUsed(each, type);
  }
}

void DeviceSession::provideCosts(const LoweredProgram &program,
                                 const BufferPlan &plan,
                                 ArrayRef<CostProvider *> others) {
  markGenerated();
  OpInterfaceProvider ownCosts(program, environment.device);
  std::unique_ptr<CostProvider> measured;
  if (client && framework)
    measured = std::make_unique<CallProvider>(*framework, *client, database,
                                              environment, options);
  else if (client)
    measured = std::make_unique<WorkerProvider>(*client, database, environment,
                                                *program.body, plan, options);
  else if (jobFileTarget)
    measured = std::make_unique<JobFileProvider>(*jobFileTarget, database,
                                                 environment, options);
  DeviceModelProvider modelled(
      [&]() -> const DeviceModel & { return getModel(); },
      /*estimatesKernels=*/(onlyReads(options) || framework) &&
          options.estimate);

  // A time in place is for this program alone, so none is ever reused.
  bool timesInPlace = client && options.execute == ExecuteMode::InGraph;
  SmallVector<CostProvider *> providers(others);
  providers.append(
      {&ownCosts, timesInPlace ? nullptr : &stored, measured.get(), &modelled});
  prof::provideCosts(table, providers, diagnostics);
  for (KernelTable::Entry &entry : table.entries)
    if (auto launch = dyn_cast<LaunchOp>(entry.op);
        launch && framework && !entry.cost.isKnown())
      entry.cost.reason = launch.getReason().value_or(
          onlyReads(options)
              ? ""
              : (framework->name + "'s worker cannot time it").str());
  table.explainUnknownKernels(
      description && options.estimate
          ? "the description of '" + description->name +
                "' has no model for its kernel"
          : "its kernel is not in the database, and " +
                std::string(description ? "estimate=false" : "execute=never"));

  if (options.ceilings)
    ceilings = loadCeilings(database, environment, description);
  // Their curves are among the ceilings, which a worker has only now measured.
  TransferProvider transfers(program, ceilings.transfers);
  if (options.estimate)
    prof::provideCosts(table, {&transfers}, diagnostics);
  std::vector<std::string> used = ceilings.ids;
  for (KernelTable::Entry &entry : table.entries)
    if (isKernel(entry.op)) {
      entry.cost.rooflineUs =
          ceilings.getRooflineUs(*entry.key, entry.cost.computeType);
      used.push_back(entry.key->id);
    }
  database.markUsed(environment, used);
  markEstimatesUsed(database, environment, modelled);
}

} // namespace mlir::prof
