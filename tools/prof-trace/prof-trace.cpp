#include "prof/Support/CommandLine.h"
#include "prof/Support/Files.h"
#include "prof/Support/Json.h"
#include "prof/Support/Terminal.h"
#include "prof/Trace/Report.h"
#include "prof/Trace/Views.h"

#include <malloc.h>

using namespace mlir::prof;
using namespace mlir::prof::trace;

namespace {
struct Options {
  std::string command, format, output = "-", rules = "default",
                               plainSgd = "auto", database, cluster;
  std::vector<std::string> paths, kernelScales, hostScales;
  ReadOptions reading;
  WhatIf whatIf;
  int top = 20;
};
} // namespace

static WhatIf makeWhatIf(const Options &options) {
  WhatIf whatIf = options.whatIf;
  for (const std::string &text : options.kernelScales)
    whatIf.kernelScales.push_back(WhatIf::Scale::parse(text));
  for (const std::string &text : options.hostScales)
    whatIf.hostScales.push_back(WhatIf::Scale::parse(text));
  if (!(whatIf.networkSpeedup >= 1e-6))
    throw Error("--network-speedup must be a number above 0");
  if (std::string given = whatIf.formatOptions();
      !given.empty() && options.command != "replay")
    throw Error("only replay takes " + given);
  return whatIf;
}

static std::string makeReport(const Options &options) {
  const std::string &command = options.command;
  const std::vector<std::string> &paths = options.paths;
  Format format =
      chooseFormat(options.format, options.output, command == "steps");
  PhaseRules rules(options.rules);
  if (options.plainSgd != "auto")
    rules.isPlainSgd = options.plainSgd == "true";
  WhatIf whatIf = makeWhatIf(options);
  ReadOptions reading = options.reading;
  reading.keepsShapes = command == "ops" || !whatIf.device.empty();
  reading.listsIdleGaps = command == "critical-path";
  reading.sketchesStep = command == "report";
  bool needsPlaces = !options.database.empty() || command == "phases" ||
                     command == "ops" || command == "report" ||
                     command == "diff";
  auto read = [&](const std::vector<std::string> &files) {
    return readRuns(files, reading, needsPlaces ? &rules : nullptr,
                    printWarning);
  };
  if (command == "diff") {
    if (paths.size() != 2)
      throw Error(
          "diff takes two traces or folders: the good run, then the bad");
    auto readOne = [&](const std::string &path) {
      std::vector<Run> runs = read({path});
      if (runs.size() > 1)
        throw Error("'" + path + "' holds " + std::to_string(runs.size()) +
                    " runs, such as '" + runs[0].name + "' and '" +
                    runs[1].name + "'; diff takes one");
      return std::move(runs[0]);
    };
    Run good = readOne(paths[0]);
    return showDiff(good, readOne(paths[1]), format, options.top);
  }
  std::vector<Run> runs = read(paths);
  if (!options.database.empty())
    storeMatmuls(runs, options.database, printNote);
  if (command == "report") {
    Report report(runs.size() == 1
                      ? runs[0].name.substr(runs[0].name.rfind('/') + 1)
                      : paths[0]);
    const Origin &origin = runs[0].ranks[0].origin;
    report.data["subtitle"] =
        runs.size() > 1 ? std::to_string(runs.size()) + " recorded runs"
                        : "recorded on " + (origin.deviceModel.empty()
                                                ? origin.hardware
                                                : origin.deviceModel);
    report.addView("recorded", runs);
    report.addKernels(runs);
    return format == Format::Json ? formatJsonLine(report.data) + "\n"
                                  : report.render();
  }
  if (command == "replay")
    return showReplay(runs, whatIf, format, printWarning);
  if (command == "critical-path")
    return showCriticalPath(runs, format, options.top);
  if (command == "collectives")
    return showCollectives(runs, options.cluster, format, options.top);
  if (command == "phases")
    return showPhases(runs, runs.size() > 1 && format == Format::Text &&
                                    options.format.empty()
                                ? Format::Csv
                                : format);
  return command == "steps"
             ? showSteps(runs, format)
             : showOps(runs, format, options.top, whatIf.recordedDevice);
}

static int run(const Options &options) {
  if (options.command != "rules") {
    writeOutput(options.output, makeReport(options));
    return 0;
  }
  if (options.paths.size() != 1 || !findRuleSet(options.paths[0]))
    throw Error("the built-in rules are default and dp-sgd");
  writeOutput(options.output, findRuleSet(options.paths[0]));
  return 0;
}

static void addWhatIfOptions(CommandLine &line, Options &options) {
  auto add = [&](const char *name, auto &value, const char *help) {
    return line.add_option(name, value, help)->group("Changes for replay");
  };
  // Each may be given several times, and must not take the traces after it.
  auto addList = [&](const char *name, std::vector<std::string> &values,
                     const char *help) {
    return add(name, values, help)->take_all()->allow_extra_args(false);
  };
  addList("--without", options.whatIf.without, "This takes no time")
      ->delimiter(',')
      ->check(CLI::IsMember(WhatIf::listRemovable()));
  addList("--scale", options.kernelScales, "Multiply these kernels' times by X")
      ->type_name("REGEX=X");
  addList("--scale-host", options.hostScales,
          "The same for the host's ops, annotations and functions")
      ->type_name("REGEX=X");
  add("--network-speedup", options.whatIf.networkSpeedup,
      "Collectives transfer so many times as fast")
      ->check(isAtLeast(0));
  add("--device", options.whatIf.device,
      "Another GPU: a built-in name or a description's file");
}

int main(int argc, char **argv) {
  // glibc raises this as large lists are freed, and then keeps their memory.
  mallopt(M_MMAP_THRESHOLD, 1 << 21);
  CommandLine line(
      "prof-trace",
      "Reads profilers' traces.\n\n"
      "steps          Where each step's time goes, and what would shorten it\n"
      "critical-path  What the step waited for, and why the device was idle\n"
      "replay         The step with something changed\n"
      "collectives    Each one's size, bandwidth and exposed time, and who was "
      "late\n"
      "phases         The device's time by forward, backward and other phases\n"
      "ops            The kernels, costliest first, and against the device's "
      "model\n"
      "report         The advice, a timeline, steps, phases and ops as one "
      "HTML page\n"
      "diff           What changed from a good run to a bad one\n"
      "rules          Prints the built-in phase rules default or dp-sgd\n");
  Options options;
  line.add_option("command", options.command)
      ->required()
      ->check(CLI::IsMember({"steps", "critical-path", "replay", "collectives",
                             "phases", "ops", "report", "diff", "rules"}));
  line.add_option("traces", options.paths, "Traces, or folders of them")
      ->take_all();
  line.add_option("--format", options.format,
                  "text, json, csv, or for steps gviz");
  addOutputOption(line, options.output, "Write here, not to standard output");
  line.add_flag("--per-device", options.reading.perDevice,
                "Give each of a host's devices its own steps");
  line.add_option("--rules", options.rules,
                  "Phase rules: default, dp-sgd or a JSON file");
  line.add_option("--plain-sgd", options.plainSgd,
                  "With auto, true if the path has _SGD_")
      ->check(CLI::IsMember({"auto", "true", "false"}));
  line.add_option("--step-marker", options.reading.stepMarker,
                  "Host events that mark the steps")
      ->type_name("REGEX");
  line.add_option("--input-events", options.reading.inputEvents,
                  "More host events that wait for input")
      ->type_name("REGEX");
  line.add_option("--collective-kernels", options.reading.collectiveKernels,
                  "More kernels that communicate")
      ->type_name("REGEX");
  line.add_option("--top", options.top, "Rows in each table of text; 0 is all")
      ->check(isAtLeast(0))
      ->capture_default_str();
  line.add_option("--db", options.database,
                  "Store PyTorch's matmuls in this cost database");
  line.add_option("--cluster", options.cluster,
                  "For collectives: a cluster's file or built-in name");
  line.add_option(
      "--recorded-device", options.whatIf.recordedDevice,
      "The description of the trace's GPU, if prof does not know it");
  addWhatIfOptions(line, options);
  return line.run(argc, argv, [&] { return run(options); });
}
