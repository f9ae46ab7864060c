#include "prof/Comm/Cluster.h"
#include "prof/Support/CommandLine.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Host.h"
#include "prof/Support/Terminal.h"

#include <cstring>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unistd.h>

using namespace mlir::prof;
using namespace mlir::prof::comm;

namespace {
/// A count of 0, and a negative link's figure, were not given.
struct Options {
  std::vector<std::string> logs;
  std::string cluster, base, output, plot, collective, format = "text";
  int hosts = 0, ranksPerHost = 0;
  int64_t bytes = 0;
  double linkLatencyUs = -1, linkGBytesPerSecond = -1;
};
} // namespace

static void applyLink(const Options &options, Cluster &cluster) {
  if (options.linkGBytesPerSecond == 0)
    throw Error("--link-gbytes-per-s must be above 0");
  if (options.linkGBytesPerSecond > 0)
    cluster.link = {options.linkLatencyUs, 1e9 * options.linkGBytesPerSecond};
}

static void fit(const Options &options) {
  requireDistinctOutputs({options.output, options.plot});
  LogOptions given;
  if (!options.collective.empty())
    given.collective = parseCollective(options.collective);
  if (options.hosts > 0)
    given.shape = {options.hosts, options.ranksPerHost};
  std::vector<Sweep> sweeps;
  for (const std::string &log : options.logs)
    for (const Sweep &sweep : readSweeps(log, given, printWarning)) {
      std::cerr << makePrintable(sweep.origin) << ": "
                << getName(sweep.collective) << ", " << sweep.ranks
                << " ranks on " << sweep.shape.hosts
                << (sweep.shape.hosts == 1 ? " host, " : " hosts, ")
                << sweep.points.size() << " rows\n";
      sweeps.push_back(sweep);
    }
  if (options.logs.empty() && options.base.empty())
    throw Error("give logs to fit, or --base");
  Cluster cluster = options.logs.empty() ? Cluster::getBuiltIn(options.base)
                                         : Cluster::fit(sweeps, printWarning);
  if (!options.base.empty())
    cluster.setBase(options.base);
  applyLink(options, cluster);
  std::ostringstream table;
  cluster.print(table);
  writeOutput("-", makePrintable(table.str(), /*keepsLines=*/true));
  if (!options.output.empty())
    cluster.write(options.output);
  if (!options.plot.empty()) {
    std::ostringstream svg;
    cluster.plot(svg, sweeps);
    writeOutput(options.plot, svg.str());
  }
}

static void query(const Options &options) {
  Cluster cluster = Cluster::read(options.cluster);
  applyLink(options, cluster);
  GroupShape shape{std::max(options.hosts, 1), options.ranksPerHost > 0
                                                   ? options.ranksPerHost
                                                   : cluster.ranksPerHost};
  Estimate estimate =
      cluster.query(parseCollective(options.collective), options.bytes, shape);
  if (options.format == "json")
    std::cout << nlohmann::ordered_json{{"time_us", estimate.timeUs},
                                        {"low_us", estimate.lowUs},
                                        {"high_us", estimate.highUs},
                                        {"basis", estimate.explanation}}
              << "\n";
  else
    std::cout << std::fixed << std::setprecision(3) << estimate.timeUs
              << " us (" << estimate.lowUs << " to " << estimate.highUs << "), "
              << estimate.explanation << "\n";
}

static void addLinkOptions(CLI::App &command, Options &options) {
  CLI::Option *latency =
      command
          .add_option(
              "--link-latency-us", options.linkLatencyUs,
              "For groups across hosts when no sweep is: a hop's latency")
          ->check(isAtLeast(0));
  latency->needs(command
                     .add_option("--link-gbytes-per-s",
                                 options.linkGBytesPerSecond,
                                 "And the bandwidth out of one host")
                     ->check(isAtLeast(0))
                     ->needs(latency));
}

static void addFit(CLI::App &line, Options &options) {
  CLI::App &command = *line.add_subcommand(
      "fit", "Fit sweeps, or the output of nccl-tests or rccl-tests");
  command.callback([&] { fit(options); });
  command.add_option("logs", options.logs, "Each LOG or COLLECTIVE=LOG")
      ->take_all();
  command.add_option(
      "--base", options.base,
      "The built-in cluster that answers where the logs cannot: " +
          Fabric::listBuiltIn());
  addOutputOption(command, options.output, "Write the cluster file");
  command.add_option("--plot", options.plot,
                     "Write an SVG of the points and fits");
  command.add_option("--collective", options.collective,
                     "For logs that do not say what they ran");
  CLI::Option *hosts = command
                           .add_option("--hosts", options.hosts,
                                       "For logs that do not list their ranks")
                           ->check(isAtLeast(1));
  hosts->needs(command.add_option("--ranks-per-host", options.ranksPerHost)
                   ->check(isAtLeast(1))
                   ->needs(hosts));
  addLinkOptions(command, options);
}

static void addQuery(CLI::App &line, Options &options) {
  CLI::App &command = *line.add_subcommand(
      "query",
      "Print a collective's microseconds, their likely range and their basis");
  command.callback([&] { query(options); });
  command
      .add_option("cluster", options.cluster,
                  "A cluster file, or one of " + Fabric::listBuiltIn())
      ->required();
  command.add_option("--collective", options.collective, "Such as all_reduce")
      ->required();
  command
      .add_option("--bytes", options.bytes,
                  "As in the size column of nccl-tests")
      ->required()
      ->transform(isSizeFrom(0));
  command.add_option("--hosts", options.hosts, "Default: 1")
      ->check(isAtLeast(1));
  command
      .add_option("--ranks-per-host", options.ranksPerHost,
                  "Default: the cluster's")
      ->check(isAtLeast(1));
  command.add_option("--format", options.format)
      ->check(CLI::IsMember({"text", "json"}));
  addLinkOptions(command, options);
}

int main(int argc, char **argv) {
  if (argc > 1 && argv[1] == std::string_view("sweep")) {
    // A program of its own, since only it needs MPI and NCCL.
    std::string program = getExecutableFolder() + "/prof-comm-sweep";
    argv[1] = program.data();
    execv(argv[1], argv + 1);
    printError("cannot run '" + program + "': " + std::strerror(errno));
    return 1;
  }
  CommandLine line("prof-comm",
                   "Measures, fits and predicts the times of collectives.");
  Options options;
  line.require_subcommand(1);
  line.add_subcommand("sweep", "Time collectives on these hosts");
  addFit(line, options);
  addQuery(line, options);
  return line.run(argc, argv, [] { return 0; });
}
