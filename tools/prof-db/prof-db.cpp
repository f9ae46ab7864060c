#include "Calibrate.h"
#include "prof/Cost/CostDB.h"
#include "prof/Cost/DeviceDescription.h"
#include "prof/Cost/MatmulTable.h"
#include "prof/Support/CommandLine.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/RankFiles.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/Text.h"

#include "Probing.h"
#include <ctime>
#include <iostream>
#include <sstream>

using namespace mlir::prof;

namespace {
struct Options {
  std::string database, device, output = "-", table;
  std::vector<std::string> sources;
  double unusedDays = 0;
};
} // namespace

static std::string getPath(const Options &options) {
  return options.database.empty() ? CostDB::getDefaultPath() : options.database;
}

static std::unique_ptr<CostDB> openToChange(const Options &options,
                                            CostDB::Access access) {
  auto database = std::make_unique<CostDB>(getPath(options), access);
  if (database->isText())
    throw Error("'" + getPath(options) +
                "' is exported text, which is only read; " +
                "merge it into a database, and export that again");
  return database;
}

static std::unique_ptr<CostDB> openToRead(const std::string &path) {
  auto database = std::make_unique<CostDB>(path, CostDB::Access::Existing);
  Diagnostics::toStandardError().append(database->getDiagnostics());
  return database;
}

static std::string describeSettings(const CostRecord &record) {
  std::string text = record.settings;
  if (record.key.isGenerated)
    text += ", libraries off";
  if (record.isRefused)
    text += ", refused by the library";
  if (record.timing.noisy)
    text += ", noisy";
  return text;
}

static void list(const Options &options) {
  std::unique_ptr<CostDB> database = openToRead(getPath(options));
  std::string text;
  auto addLine = [&](const std::string &line) {
    text += makePrintable(line) + "\n";
  };
  for (const Environment &environment : database->getEnvironments()) {
    if (!options.device.empty() && environment.device != options.device)
      continue;
    std::vector<CostRecord> records = database->getRecords(environment);
    addLine(environment.device + ": " + std::to_string(records.size()) +
            " records, " + environment.model + ", " +
            std::to_string(environment.threads) + " threads");
    for (const auto &[library, version] : environment.libraries)
      addLine(("  " + library).append(": ").append(version));
    for (const CostRecord &record : records) {
      constexpr size_t kTimeWidth = 14;
      std::string time = formatFixed(record.timing.medianUs, 3);
      time.insert(0, kTimeWidth - std::min(time.size(), kTimeWidth), ' ');
      addLine("  " + record.key.id + " " + time + " us  " + record.summary +
              " [" + describeSettings(record) + "]");
    }
  }
  if (text.empty() && !options.device.empty())
    throw Error("the database has no device named '" + options.device + "'");
  writeOutput("-", text);
}

static void exportText(const Options &options) {
  std::ostringstream text;
  openToRead(getPath(options))->exportText(text);
  writeOutput(options.output, text.str());
}

static void merge(const Options &options) {
  // All are read first, so that a bad one changes nothing.
  std::vector<std::unique_ptr<CostDB>> sources;
  for (const std::string &source : options.sources)
    for (const std::string &file : findRankFiles(source))
      sources.push_back(openToRead(file));
  std::unique_ptr<CostDB> database =
      openToChange(options, CostDB::Access::Create);
  int64_t taken = 0;
  for (const std::unique_ptr<CostDB> &source : sources)
    taken += database->merge(*source);
  std::cerr << "merged " << taken << " records\n";
}

static void importTable(const Options &options) {
  const std::string &device = options.device;
  if (device.empty() || device == "auto" || namesHardware(device))
    throw Error("give the table's device a name of its own with --device, such "
                "as h100");
  std::vector<CostRecord> table = readMatmulTable(options.table, device);
  std::string kind = device.starts_with("cpu") ? "cpu" : "cuda";
  openToChange(options, CostDB::Access::Create)
      ->store({device, kind, device, 0, {{"source", "table"}}}, table);
  std::cerr << "imported " << table.size() << " matmuls as "
            << makePrintable(device) << "\n";
}

static void prune(const Options &options) {
  if (!(options.unusedDays >= 0 && options.unusedDays < 1e6))
    throw Error("--unused-days must be between 0 and a million");
  auto seconds = static_cast<int64_t>(options.unusedDays * 24 * 3600);
  int64_t removed = openToChange(options, CostDB::Access::Existing)
                        ->prune(std::time(nullptr) - seconds);
  std::cerr << "removed " << removed << " records\n";
}

static void describe(const Options &options) {
  DeviceDescription::Pointer own = DeviceDescription::open(options.device);
  if (!own)
    own = DeviceDescription::findSameChip(options.device);
  if (!own)
    throw Error("nothing describes the device '" + options.device + "'; " +
                DeviceDescription::listBuiltIn() +
                " are built in, and FILE.json is a description");
  DeviceDescription figures = *own;
  figures.models.clear();
  writeOutput("-", figures.format());
}

int main(int argc, char **argv) {
  CommandLine line("prof-db", "Manages cost databases.");
  line.require_subcommand(0, 1);
  Options options;
  auto addCommand = [&](const char *name, const char *help,
                        void (*action)(const Options &), const char *database) {
    CLI::App *command = line.add_subcommand(name, help);
    command->add_option(database, options.database,
                        "The database (default: the one in the cache folder)");
    return command->callback([&options, action] { action(options); });
  };
  addCommand("list", "Show the devices and their kernels", list,
             "--db,database")
      ->add_option("--device", options.device, "The device to show");
  addOutputOption(*addCommand("export", "Write stable text, which db= can read",
                              exportText, "--db,database"),
                  options.output, "Write here, not to standard output");
  addCommand("merge", "Add other databases, exports or job results", merge,
             "--db")
      ->add_option("sources", options.sources, "Databases, exports or results")
      ->required()
      ->take_all();
  CLI::App *import = addCommand("import", "Add a CSV table of matmuls' times",
                                importTable, "--db");
  import->add_option("table", options.table)->required();
  import->add_option("--device", options.device,
                     "The device that the table is of");
  addCommand("prune", "Remove records that have not been used", prune,
             "--db,database")
      ->add_option("--unused-days", options.unusedDays,
                   "Remove records not used for this many days")
      ->required();
  line.add_subcommand(
          "describe",
          "Show a device's figures, as a description with no models")
      ->callback([&] { describe(options); })
      ->add_option("device", options.device,
                   "A built-in device, a name like one, or FILE.json")
      ->required();
  CalibrateOptions calibration;
  CLI::App *calibrate = line.add_subcommand(
      "calibrate",
      "Fit a device description to tables, a database or a device");
  calibrate
      ->add_option("sources", calibration.sources,
                   "Tables of kernels' times, databases or exports")
      ->take_all();
  calibrate->add_option("--device", calibration.device,
                        "Hardware to measure, such as cpu or cuda:0, or a "
                        "device of the database");
  calibrate->add_option(
      "--base", calibration.base,
      "The built-in device or FILE.json whose figures it has");
  calibrate->add_option(
      "--gpu", calibration.gpu,
      "Whose rows to take from the tables (default: the base's)");
  calibrate->add_option(
      "--name", calibration.name,
      "The description's name (default: the stored device's, or the file's)");
  calibrate->add_option("--db", calibration.database,
                        "The database (default: the one in the cache folder)");
  calibrate->add_option("--worker", calibration.worker,
                        "The command that starts the device's worker");
  calibrate
      ->add_option("--seconds", calibration.seconds,
                   "How long to measure for (default: 280)")
      ->check(CLI::Range(0.0, 86400.0));
  addOutputOption(*calibrate, calibration.output,
                  "Write the description here, not to standard output");
  calibrate->callback([&] { calibrateDevice(calibration); });

  return line.run(argc, argv, [&] {
    if (line.get_subcommands().empty())
      throw Error("give a command: list, export, import, merge, prune, "
                  "describe or calibrate");
    return 0;
  });
}
