#include "Calibrate.h"
#include "Probing.h"
#include "prof/Cost/Calibration.h"
#include "prof/Cost/CostDB.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

#include <filesystem>
#include <fstream>
#include <iostream>

namespace mlir::prof {

namespace {
/// What databases hold of one device.
struct StoredTimes {
  std::optional<Environment> environment;
  Ceilings ceilings;
  std::vector<KernelSample> samples;
};
} // namespace

static bool isDatabase(const std::string &path) {
  std::string start(16, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start.starts_with("SQLite format") ||
         start.find("{\"") != std::string::npos;
}

/// Of the device's environments, takes the one with the most times: those of
/// other software would blur them. `device` may be empty if there is only one.
static void addStoredTimes(const std::string &path, const std::string &source,
                           const std::string &device, StoredTimes &times,
                           Diagnostics &diagnostics) {
  protectInput(path);
  CostDB database(path, CostDB::Access::Existing);
  diagnostics.append(database.getDiagnostics());
  std::set<std::string> names;
  std::vector<KernelSample> most;
  std::optional<Environment> chosen;
  for (const Environment &environment : database.getEnvironments()) {
    names.insert(environment.device);
    if (!device.empty() && environment.device != device)
      continue;
    std::vector<KernelSample> own =
        getKernelSamples(database.getRecords(environment), source);
    if (!chosen || own.size() > most.size()) {
      most = std::move(own);
      chosen = environment;
    }
  }
  if (!chosen || (device.empty() && names.size() > 1)) {
    std::string listed;
    for (const std::string &name : names)
      listed += (listed.empty() ? "" : ", ") + name;
    throw Error(
        "'" + path + "' has " +
        (names.empty() ? "no devices" : listed + "; choose one with --device"));
  }
  if (times.environment && times.environment->device != chosen->device)
    throw Error("'" + path + "' is of " + chosen->device +
                ", and an earlier database of " + times.environment->device);
  times.environment = chosen;
  std::ranges::move(most, std::back_inserter(times.samples));
  if (Ceilings own = Ceilings::read(
          database.getRecordsWithPrefix(*chosen, Ceilings::kPrefix));
      !own.isEmpty())
    times.ceilings = own;
}

/// For a device that is like no built-in one.
static DeviceDescription describeByCeilings(const Environment &environment,
                                            const Ceilings &ceilings) {
  if (ceilings.copy.amount == 0 || ceilings.matmuls.empty())
    throw Error("the rates of '" + environment.device +
                "' were never measured; name a device like it with --base");
  DeviceDescription description;
  description.name = environment.device;
  description.model = environment.model;
  description.kind = environment.kind;
  description.figures =
      DeviceFigures::of(ceilings, environment.isGpu(), environment.threads);
  if (auto target = environment.libraries.find("target");
      target != environment.libraries.end() &&
      target->second.starts_with("sm_"))
    description.figures.computeCapability =
        static_cast<int>(std::strtol(target->second.c_str() + 3, nullptr, 10));
  return description;
}

static DeviceDescription chooseBase(const CalibrateOptions &options,
                                    const StoredTimes &stored) {
  if (!options.base.empty()) {
    DeviceDescription::Pointer named = DeviceDescription::open(options.base);
    if (!named)
      throw Error("--base is '" + options.base +
                  "', which is neither a FILE.json nor one of " +
                  DeviceDescription::listBuiltIn());
    return *named;
  }
  if (!stored.environment)
    throw Error("a table does not give a device's rates, so name the device or "
                "one like it with --base: " +
                DeviceDescription::listBuiltIn() + ", or a FILE.json");
  if (DeviceDescription::Pointer alike =
          DeviceDescription::findFor(*stored.environment))
    return *alike;
  return describeByCeilings(*stored.environment, stored.ceilings);
}

static void printReports(std::ostream &out,
                         const std::vector<CalibrationReport> &reports) {
  auto percent = [](double share) { return formatFixed(100 * share, 1) + "%"; };
  std::vector<std::vector<std::string>> rows{
      {"model", "rows", "groups", "physical error", "error", "likely range"}};
  for (const CalibrationReport &report : reports)
    rows.push_back({makePrintable(report.name.format()),
                    std::to_string(report.rows), std::to_string(report.groups),
                    percent(report.physicalError), percent(report.error),
                    percent(report.lowRatio - 1) + " to +" +
                        percent(report.highRatio - 1)});
  printTable(out, "lrrrrr", rows);
  out << "Mean errors are cross-validated: each group of rows is predicted by "
         "a fit without it.\n";
}

void calibrateDevice(const CalibrateOptions &options) {
  Diagnostics diagnostics = Diagnostics::toStandardError();
  // A mistake in these must not show only after minutes of measuring.
  if (options.output != "-" && !options.output.ends_with(".json"))
    throw Error("a description's name must end in .json, which is how device= "
                "knows a file");
  if (!options.base.empty())
    chooseBase(options, {});

  StoredTimes stored;
  bool measures = namesHardware(options.device) ||
                  (!options.worker.empty() && !options.device.empty());
  std::vector<std::string> sources = options.sources, tables;
  if (measures) {
    std::string database =
        options.database.empty() ? CostDB::getDefaultPath() : options.database;
    std::string name =
        probeDevice(options.device, options.worker, database, options.seconds);
    addStoredTimes(database, "its own kernels", name, stored, diagnostics);
  } else if (!options.database.empty() ||
             (sources.empty() && !options.device.empty())) {
    sources.push_back(options.database.empty() ? CostDB::getDefaultPath()
                                               : options.database);
  } else if (sources.empty()) {
    throw Error(
        "give tables or a database, or a device to measure with --device");
  }
  for (const std::string &path : sources)
    if (isDatabase(path))
      addStoredTimes(path, std::filesystem::path(path).filename(),
                     measures ? "" : options.device, stored, diagnostics);
    else
      tables.push_back(path);

  DeviceDescription base = chooseBase(options, stored);
  std::vector<KernelSample> samples = std::move(stored.samples);
  for (const std::string &path : tables)
    std::ranges::move(
        readKernelTable(path, options.gpu.empty() ? base.name : options.gpu,
                        base, diagnostics),
        std::back_inserter(samples));

  // A built-in base's models are borrowed. A file may move, so its are copied.
  DeviceDescription description = base;
  if (!options.base.ends_with(".json") &&
      DeviceDescription::isNamedBy(base.name)) {
    description.models.clear();
    description.borrowsFrom.insert(description.borrowsFrom.begin(), base.name);
    description.findRelatives();
  }
  if (stored.environment) {
    description.name = stored.environment->device;
    if (stored.ceilings.memoryBytes > 0)
      description.figures.memoryBytes = stored.ceilings.memoryBytes;
  } else if (options.output != "-") {
    description.name = std::filesystem::path(options.output).stem();
  }
  if (!options.name.empty())
    description.name = options.name;

  std::vector<CalibrationReport> reports =
      calibrate(description, base, samples, diagnostics);
  writeOutput(options.output, description.format());
  printReports(options.output == "-" ? std::cerr : std::cout, reports);
}

} // namespace mlir::prof
