#include "Probing.h"
#include "prof/Cost/Calibration.h"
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
  };

  std::cerr << "timing kernels on " << device << " for about "
            << formatFixed(seconds, 0) << " seconds\n";
  // Stored rounds take no time, so without an end each run would add to them.
  constexpr unsigned kMostRounds = 24;
  worker::Stopwatch watch;
  double longest = 0;
  for (unsigned round = 0; round < kMostRounds; ++round) {
    double start = watch.getSeconds();
    if (round > 0 && start + longest > seconds)
      break;
    ProbeModules probes = makeProbeModules(/*isGpu=*/device != "cpu", round);
    measure(probes.cold, "cold");
    measure(probes.hot, "warm");
    longest = std::max(longest, watch.getSeconds() - start);
  }
  return parseJson(readTextFile(costs, /*maxBytes=*/64 << 20)).at("device");
}

} // namespace mlir::prof
