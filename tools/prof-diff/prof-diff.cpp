#include "prof/Analysis/StepOptions.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Export/CostDiff.h"
#include "prof/Export/Report.h"
#include "prof/Frontend/InputFile.h"
#include "prof/Support/CommandLine.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Terminal.h"

using namespace mlir;
using namespace mlir::prof;

static std::unique_ptr<StoredCosts> readCosts(const ParsedModule &parsed,
                                              const std::string &path) {
  std::unique_ptr<StoredCosts> costs =
      parsed.module ? StoredCosts::read(parsed.module.get()) : nullptr;
  if (!costs)
    throw Error("cannot compare '" + path + "'");
  if (llvm::none_of(costs->table.costs,
                    [](const OpCost &cost) { return cost.timeUs; }))
    throw Error(
        "'" + path +
        "' has no costs; run --measure-op-cost or --import-trace first");
  return costs;
}

namespace {
struct Options {
  std::vector<std::string> paths, names;
  std::string format, failOn, output = "-";
  CostDiff::Limits limits;
};
} // namespace

static void comparePlans(const Options &options,
                         const DialectRegistry &needed) {
  if (!options.names.empty() && options.names.size() != options.paths.size())
    throw Error("give --name once for each module, or not at all");
  PlanComparison page;
  for (auto [number, path] : llvm::enumerate(options.paths))
    if (ParsedModule parsed(path, needed);
        !parsed.module ||
        failed(page.add(options.names.empty() ? path : options.names[number],
                        *parsed.module)))
      throw Error("cannot compare '" + path + "'");
  writeOutput(options.output, page.render());
}

static int run(const Options &options) {
  std::string failOn = options.failOn.empty() ? "regression" : options.failOn;
  DialectRegistry needed;
  registerLoweringDialects(needed);
  if (options.format.empty() ? options.output.ends_with(".html")
                             : options.format == "html") {
    if (!options.failOn.empty() && failOn != "never")
      throw Error(
          "a page gates nothing, so --fail-on needs --format text or json");
    comparePlans(options, needed);
    return 0;
  }
  if (options.paths.size() != 2)
    throw Error(
        "give the old module and the new one; only --format html takes more");
  ParsedModule before(options.paths[0], needed);
  std::unique_ptr<StoredCosts> old = readCosts(before, options.paths[0]);
  ParsedModule after(options.paths[1], needed);
  std::unique_ptr<StoredCosts> now = readCosts(after, options.paths[1]);
  if (std::string first = StepHardware::read(*before.module).deviceName,
      second = StepHardware::read(*after.module).deviceName;
      first != second && !first.empty() && !second.empty())
    printWarning("the times are of two devices, '" + first + "' and '" +
                 second + "'");
  CostDiff diff(old->table, now->table, options.limits);
  writeOutput(options.output, diff.show(options.format == "json"));
  return failOn == "regression" ? diff.hasRegressed()
         : failOn == "total"
             ? diff.total.verdict == "slower" || diff.total.verdict == "unknown"
             : failOn == "change" &&
                   (diff.total.verdict != "same" || !diff.rows.empty());
}

int main(int argc, char **argv) {
  CommandLine line("prof-diff", "Lists the times that changed by more than "
                                "their noise. The exit status is 1 "
                                "for a regression, and 2 for an error.");
  line.errorStatus = 2;
  Options options;
  line.add_option("modules", options.paths,
                  "Annotated modules: the old, then the new")
      ->required()
      ->take_all();
  auto addPercentage = [&](const char *name, double &share, const char *help) {
    line.add_option_function<double>(
            name, [&share](double percent) { share = percent / 100; }, help)
        ->type_name("PERCENT")
        ->check(isAtLeast(0));
  };
  addPercentage("--threshold", options.limits.threshold,
                "The least change of a time (default 5)");
  addPercentage("--least-share", options.limits.leastShare,
                "Of the total, for an op's change (default 1)");
  line.add_option("--fail-on", options.failOn,
                  "What gives the exit status 1 (default: regression)")
      ->check(CLI::IsMember({"regression", "total", "change", "never"}));
  line.add_option("--format", options.format,
                  "html sets any number of predicted steps side by side")
      ->check(CLI::IsMember({"text", "json", "html"}));
  line.add_option("--name", options.names, "For html: what to call each module")
      ->take_all()
      ->allow_extra_args(false);
  addOutputOption(line, options.output, "Write here, not to standard output");
  return line.run(argc, argv, [&] { return run(options); });
}
