#include "Devices.h"

#include "prof/Support/Error.h"
#include "prof/Support/Host.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <set>

namespace mlir::prof {

WorkerChoice chooseDevice(const MeasureOptions &options,
                          const DeviceDescription *description) {
  if (description && !findTarget(description->kind))
    throw Error("the description of '" + description->name +
                "' has the kind '" + description->kind +
                "', which is not one of " + listTargets());
  // A framework's program is for one kind of device.
  std::string own = options.recording  ? options.recording->device
                    : options.schedule ? options.schedule->platform
                                       : "";
  bool isDecided = !own.empty() && options.device == "auto";
  WorkerChoice choice(description ? "description"
                      : isDecided ? own
                                  : options.device,
                      options.worker);
  choice.framework = options.recording  ? "pytorch"
                     : options.schedule ? "xla"
                                        : "";
  if (options.recording)
    choice.threads = options.recording->threads;
  if (description)
    choice.name = description->name;
  return choice;
}

std::map<std::string, std::string> describeCodegen(const Target &target) {
  std::map<std::string, std::string> libraries{
      {"codegen", std::to_string(kCodegenVersion)}};
  if (std::string architecture = target.backend->getArchitecture(target);
      !architecture.empty())
    libraries["target"] = architecture;
  return libraries;
}

std::map<std::string, std::string>
describePortableCodegen(const Target &target) {
  std::map<std::string, std::string> libraries = describeCodegen(target);
  libraries.try_emplace("target", "portable");
  return libraries;
}

static std::set<std::string> getDeviceNames(CostDB &database, StringRef kind) {
  std::set<std::string> names;
  for (const Environment &environment : database.getEnvironments())
    if (kind.empty() || environment.kind == kind)
      names.insert(environment.device);
  return names;
}

std::string listDevices(CostDB &database) {
  std::set<std::string> names = getDeviceNames(database, "");
  return names.empty() ? "the database has no devices"
                       : "the database has " + llvm::join(names, ", ");
}

std::optional<Environment> recallEnvironment(CostDB &database,
                                             const WorkerChoice &choice) {
  std::optional<KnownWorker> known = database.findWorker(choice.getIdentity());
  if (!known ||
      (!choice.name.empty() && choice.name != known->environment.device) ||
      (!choice.kind.empty() && choice.kind != known->environment.kind))
    return std::nullopt;
  for (const auto &[file, stamp] : known->fileStamps)
    if (getFileStamp(file) != stamp)
      return std::nullopt;
  return known->environment;
}

Environment identifyWorker(CostDB &database, const worker::DeviceInfo &device,
                           const WorkerChoice &choice) {
  KnownWorker known{getEnvironment(device)};
  if (choice.framework.empty())
    known.environment.libraries.merge(describeCodegen(getTarget(device)));
  // Another host's files cannot be checked from here.
  if (choice.isLocal())
    for (const std::string &file : device.files)
      known.fileStamps[file] = getFileStamp(file);
  database.storeWorker(choice.getIdentity(), known);
  return known.environment;
}

/// Empty if the choice could mean several.
static std::string chooseName(CostDB &database, const WorkerChoice &choice) {
  if (!choice.name.empty())
    return choice.name;
  // A file of one device leaves no doubt which is meant, nor does one GPU.
  std::set<std::string> names =
      getDeviceNames(database, choice.isAuto ? "" : choice.kind);
  if (names.size() == 1 &&
      (database.isText() || (choice.isGpu() && !choice.isAuto)))
    return *names.begin();
  return choice.isGpu() && !choice.isAuto ? "" : getHostDeviceName();
}

Environment
chooseStoredEnvironment(CostDB &database, ArrayRef<KernelKey> kernels,
                        const WorkerChoice &choice,
                        function_ref<bool(const Environment &)> isUsable) {
  std::optional<Environment> recalled =
      choice.name.empty() && !isUsable ? recallEnvironment(database, choice)
                                       : std::nullopt;
  std::string name = recalled ? recalled->device : chooseName(database, choice);
  // A job file's results differ from the worker's own only in their target.
  auto isHere = [&](Environment environment) {
    if (!recalled)
      return !choice.name.empty() || !choice.isLocal() || database.isText() ||
             environment.isGpu() ||
             environment.libraries["threading"] == describeThreadingVariables();
    Environment own = *recalled;
    own.libraries.erase("target");
    environment.libraries.erase("target");
    return environment == own;
  };
  Environment best = recalled.value_or(Environment());
  int64_t mostHits = 0;
  for (const Environment &environment : database.getEnvironments()) {
    if (environment.device != name || !isHere(environment) ||
        (environment.libraries.contains("torch") &&
         choice.framework != "pytorch") ||
        (environment.libraries.contains("jax") && choice.framework != "xla") ||
        (isUsable && !isUsable(environment)))
      continue;
    int64_t hits = llvm::count_if(kernels, [&](const KernelKey &key) {
      return !database.getRecords(environment, key).empty();
    });
    bool winsTie = !recalled || environment == recalled;
    if (hits >= mostHits + !winsTie &&
        (!environment.isImported() || best.device.empty()))
      std::tie(best, mostHits) = std::pair(environment, hits);
  }
  return best;
}

Environment chooseKnownDevice(CostDB &database, ArrayRef<KernelKey> kernels,
                              const WorkerChoice &choice,
                              const std::string &asked,
                              const DeviceDescription *description) {
  Environment environment = chooseStoredEnvironment(database, kernels, choice);
  if (!environment.device.empty() ||
      (choice.name.empty() && database.getEnvironments().empty()))
    return environment;
  if (description)
    return description->getEnvironment();
  throw Error("there are no stored times for device '" +
              (asked == "cpu" ? getHostDeviceName() : asked) + "'; " +
              listDevices(database) +
              ". Choose with device=NAME, or measure it first; " +
              DeviceDescription::listBuiltIn() +
              " are built in, and FILE.json is a description");
}

std::string findDatabaseToRead(const std::string &named, bool mustExist) {
  std::string path = named.empty() ? CostDB::findDefaultPath() : named;
  if (llvm::sys::fs::exists(path))
    return path;
  if (!named.empty() && mustExist)
    throw Error("the cost database '" + named + "' does not exist");
  return ":memory:";
}

std::vector<Environment>
getConsultedEnvironments(CostDB &database, const Environment &environment) {
  std::vector<Environment> consulted = database.getEnvironments();
  std::erase_if(consulted, [&](const Environment &other) {
    return other != environment &&
           (other.device != environment.device || !other.isImported());
  });
  return consulted;
}

Ceilings loadCeilings(CostDB &database, const Environment &environment,
                      DeviceDescription::Pointer description) {
  Ceilings measured = Ceilings::read(
      database.getRecordsWithPrefix(environment, Ceilings::kPrefix));
  if (!measured.isEmpty() || (!description && !environment.isImported()))
    return measured;
  if (!description)
    description = DeviceDescription::findFor(environment);
  return description ? description->getCeilings() : measured;
}

std::shared_ptr<const DeviceModel>
loadDeviceModel(CostDB &database, const Environment &environment,
                DeviceDescription::Pointer description,
                const std::string &kernels) {
  Ceilings ceilings = loadCeilings(database, environment, description);
  if (!description)
    description = DeviceDescription::findFor(environment);
  if (!kernels.empty())
    if (std::set<std::string> sets = description ? description->getKernelSets()
                                                 : std::set<std::string>();
        !sets.contains(kernels))
      throw Error("device '" + environment.device +
                  "' has no models for kernels=" + kernels +
                  (sets.empty() ? "" : "; it has " + llvm::join(sets, ", ")));
  std::vector<CostRecord> records;
  for (const Environment &other :
       getConsultedEnvironments(database, environment))
    llvm::append_range(records, database.getRecords(other));
  return std::make_shared<DeviceModel>(std::move(ceilings), records,
                                       environment, description, kernels);
}

} // namespace mlir::prof
