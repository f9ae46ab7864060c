#include "Probing.h"
#include "prof/Cost/Calibration.h"
#include "prof/Cost/CostDB.h"
#include "prof/Support/Files.h"
#include "prof/Support/Host.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"
#include "prof/Support/TextInput.h"
#include "prof/Worker/Process.h"
#include "prof/Worker/Stopwatch.h"

#include <filesystem>
#include <iostream>

namespace mlir::prof {

namespace {
struct TemporaryFolder {
  TemporaryFolder()
      : path(std::filesystem::temp_directory_path() / "prof-calibrate-XXXXXX") {
    if (!mkdtemp(path.data()))
      throw Error("cannot make the folder '" + path + "'");
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};
} // namespace

/// As the value of a pass's option.
static std::string quoteOption(const std::string &value) {
  for (char quote : {'\'', '"'})
    if (value.find(quote) == std::string::npos)
      return (quote + value) += quote;
  throw Error(
      "'" + value +
      "' has both kinds of quote, which no option of prof-opt can hold");
}

bool namesHardware(const std::string &device) {
  std::string kind = device.substr(0, device.find(':'));
  std::error_code ignored;
  return kind == "cpu" || kind == "cuda" ||
         std::filesystem::exists(getExecutableFolder() + "/prof-worker-" + kind,
                                 ignored);
}

/// One round of a GPU's sizes would take such a device many minutes.
static bool isSlow(const std::string &path, const std::string &name) {
  constexpr double kFlopsPerUs = 1e6;
  CostDB database(path, CostDB::Access::Existing);
  double fastest = 0;
  for (const Environment &environment : database.getEnvironments())
    if (environment.device == name)
      for (Ceilings ceilings = Ceilings::read(
               database.getRecordsWithPrefix(environment, Ceilings::kPrefix));
           const auto &[type, rate] : ceilings.matmuls)
        fastest =
            std::max(fastest, static_cast<double>(rate.amount) / rate.timeUs);
  return fastest > 0 && fastest < kFlopsPerUs;
}

std::string probeDevice(const std::string &device, const std::string &worker,
                        const std::string &database, double seconds) {
  TemporaryFolder folder;
  std::string module = folder.path + "/probes.mlir",
              costs = folder.path + "/costs.json";
  auto measure = [&](const std::string &text, const std::string &cache) {
    writeOutput(module, text);
    std::string command =
        quoteForShell(getExecutableFolder() + "/prof-opt") + " " +
        quoteForShell(module) + " " +
        quoteForShell(
            "--measure-op-cost=run-iters=5 cache=" + cache +
            " device=" + quoteOption(device) + " db=" + quoteOption(database) +
            (worker.empty() ? "" : " worker=" + quoteOption(worker))) +
        " " + quoteForShell("--export-op-costs=file=" + quoteOption(costs)) +
        " -o /dev/null";
    // NOLINTNEXTLINE(bugprone-command-processor): every word is quoted.
    if (std::system(command.c_str()) != 0)
      throw Error("prof-opt could not time the kernels; those that it did are "
                  "stored in '" +
                  database + "'");
    return parseJson(readTextFile(costs, /*maxBytes=*/64 << 20))
        .at("device")
        .get<std::string>();
  };

  std::cerr << "timing kernels on " << device << " for about "
            << formatFixed(seconds, 0) << " seconds\n";
  // Stored rounds take no time, so without an end each run would add to them.
  constexpr unsigned kMostRounds = 24;
  worker::Stopwatch watch;
  // The ceilings are measured along with any kernel.
  std::string name = measure(
      "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {\n"
      "%y = \"stablehlo.negate\"(%x) : (tensor<8xf32>) -> tensor<8xf32>\n"
      "return %y : tensor<8xf32>\n}\n",
      "warm");
  bool hasGpuSizes = device != "cpu" && !isSlow(database, name);
  double longest = 0;
  for (unsigned round = 0; round < kMostRounds; ++round) {
    double start = watch.getSeconds();
    if (round > 0 && start + longest > seconds)
      break;
    ProbeModules probes = makeProbeModules(hasGpuSizes, round);
    measure(probes.cold, "cold");
    measure(probes.hot, "warm");
    longest = std::max(longest, watch.getSeconds() - start);
  }
  return name;
}

} // namespace mlir::prof
