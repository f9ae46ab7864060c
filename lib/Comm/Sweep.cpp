#include "LogRun.h"
#include "prof/Support/Error.h"
#include "prof/Support/TextInput.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <sstream>
#include <utility>

namespace mlir::prof::comm {

static std::string readText(const std::string &path) {
  std::string text = readTextFile(path, /*maxBytes=*/1 << 30);
  std::string plain;
  plain.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    // A log copied from a web page has no-break spaces.
    if (text.compare(i, 2, "\xc2\xa0") == 0) {
      plain += ' ';
      ++i;
    } else if (text[i] != '\r') {
      plain += text[i];
    } else if (text[i + 1] != '\r' && text[i + 1] != '\n') {
      plain += '\n';
    }
  }
  return plain;
}

/// Whether the run's bandwidths could be those of the collective.
static bool fitsBandwidths(const LogRun &run, Collective collective,
                           int64_t ranks) {
  const LogRun::Row &row =
      *std::ranges::max_element(run.rows, {}, &LogRun::Row::algorithmBandwidth);
  double expected = row.algorithmBandwidth * getBusFactor(collective, ranks);
  constexpr double kRounding = 0.02;
  return std::abs(row.busBandwidth - expected) <= kRounding + 0.02 * expected;
}

static Collective identify(const LogRun &run, int64_t ranks,
                           const LogOptions &options) {
  if (run.collective && !(run.isEchoed && options.collective) &&
      fitsBandwidths(run, *run.collective, ranks))
    return *run.collective;
  if (run.collective && !run.isEchoed)
    throw Error(run.origin + ": the bus bandwidth of this " +
                getName(*run.collective) + " does not fit " +
                std::to_string(ranks) +
                " ranks; check --hosts and --ranks-per-host");
  if (options.collective && !fitsBandwidths(run, *options.collective, ranks))
    throw Error(run.origin + ": this table's bus bandwidth is not that of " +
                getName(*options.collective) + " on " + std::to_string(ranks) +
                " ranks. For logs of several collectives, write each as "
                "COLLECTIVE=FILE");
  if (options.collective)
    return *options.collective;
  // With two ranks, or bandwidths that round to zero, others fit as well.
  if (fitsBandwidths(run, Collective::AllReduce, ranks) &&
      run.rows[0].reduces && !run.rows[0].hasRoot &&
      !fitsBandwidths(run, Collective::Reduce, ranks) &&
      !fitsBandwidths(run, Collective::ReduceScatter, ranks))
    return Collective::AllReduce;
  throw Error(run.origin + ": the log does not say which collective it ran; "
                           "give --collective (collective= in a pass), "
                           "or write the file as COLLECTIVE=FILE");
}

/// `--hosts` and `--ranks-per-host` fill in what a list of ranks lacks, and
/// must not contradict what it has.
static void checkGivenShape(const LogRun &run, const Sweep &listed,
                            GroupShape given, bool isComplete,
                            const Warn &warn) {
  int64_t least = run.hosts.empty()     ? 0
                  : listed.isConcurrent ? std::ssize(run.hosts)
                                        : run.hosts.rbegin()->first + 1;
  if (least > given.getRanks())
    throw Error(run.origin + ": the log lists rank " +
                std::to_string(run.hosts.rbegin()->first) +
                ", and --hosts and --ranks-per-host give only " +
                std::to_string(given.getRanks()) +
                " ranks; fit logs of other shapes without them");
  if (!isComplete && listed.shape.hosts > given.hosts)
    throw Error(
        run.origin + ": the log lists " + std::to_string(listed.shape.hosts) +
        " hosts, and --hosts gives only " + std::to_string(given.hosts));
  if (isComplete && !run.hosts.empty())
    warn(run.origin + ": the log's ranks are " + listed.shape.describe() +
         ", and are taken as " + given.describe());
}

static Sweep toSweep(const LogRun &run, const LogOptions &options,
                     const Warn &warn) {
  Sweep sweep{.device = run.device, .origin = run.origin};
  std::map<std::string, int> counts;
  for (const auto &[rank, host] : run.hosts)
    sweep.shape.ranksPerHost =
        std::max(sweep.shape.ranksPerHost, ++counts[host]);
  for (const auto &[host, count] : counts)
    sweep.hostNames.push_back(host);
  sweep.shape.hosts = static_cast<int>(counts.size());
  bool hasGaps =
      !run.ranks.empty() && *run.ranks.rbegin() >= std::ssize(run.ranks);
  bool isComplete = !hasGaps && run.rankProblem.empty();
  sweep.ranks = isComplete ? std::ssize(run.hosts) : 0;
  sweep.isConcurrent = run.ranks.size() > run.hosts.size();
  if (std::optional<GroupShape> shape =
          options.shape ? options.shape : run.shape;
      shape && (!isComplete || *shape != sweep.shape)) {
    checkGivenShape(run, sweep, *shape, isComplete, warn);
    sweep.shape = *shape;
    sweep.ranks = shape->getRanks();
    sweep.hostNames.clear();
  }
  if (sweep.ranks == 0)
    throw Error(run.origin + ": the log " +
                (run.rankProblem.empty()
                     ? "does not list all of this run's ranks and hosts"
                     : run.rankProblem) +
                "; give --hosts and --ranks-per-host");
  sweep.collective = identify(run, sweep.ranks, options);
  return sweep;
}

/// With `-d all` or `-o all`, a run has a table for each type or reduction.
static void addByType(const LogRun &run, const Sweep &blank,
                      std::vector<Sweep> &sweeps) {
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const LogRun::Row &row : run.rows) {
    auto [entry, isNew] =
        positions.try_emplace({row.type, row.reduction}, sweeps.size());
    if (isNew) {
      sweeps.push_back(blank);
      std::tie(sweeps.back().type, sweeps.back().reduction) = entry->first;
    }
    sweeps[entry->second].points.push_back(row.point);
  }
}

/// Scripts often run one size at a time. Such runs are one table, whose larger
/// sizes tell what all of them ran.
static std::vector<LogRun> joinRuns(std::vector<LogRun> runs) {
  std::vector<LogRun> joined;
  for (LogRun &run : runs) {
    if (run.rows.empty())
      continue;
    if (joined.empty() || joined.back().hosts != run.hosts ||
        joined.back().shape != run.shape ||
        (run.collective && joined.back().collective != run.collective) ||
        joined.back().rows.back().point.bytes >= run.rows[0].point.bytes)
      joined.push_back(std::move(run));
    else
      joined.back().rows.insert(joined.back().rows.end(), run.rows.begin(),
                                run.rows.end());
  }
  return joined;
}

/// Makes one sweep of the runs of a collective and group that share no size.
/// Those that do stay apart, so that the fit can tell if they disagree.
static std::vector<Sweep> joinSweeps(std::vector<Sweep> sweeps) {
  std::vector<Sweep> joined;
  std::map<std::tuple<Collective, GroupShape, std::vector<std::string>, bool,
                      std::array<std::string, 3>>,
           std::pair<size_t, std::set<int64_t>>>
      latest;
  for (Sweep &sweep : sweeps) {
    auto &[position, sizes] =
        latest[{sweep.collective,
                sweep.shape,
                sweep.hostNames,
                sweep.isConcurrent,
                {sweep.device, sweep.type, sweep.reduction}}];
    std::vector<Point> points = std::exchange(sweep.points, {});
    if (sizes.empty() || std::ranges::any_of(points, [&](Point point) {
          return sizes.contains(point.bytes);
        })) {
      position = joined.size();
      sizes.clear();
      joined.push_back(std::move(sweep));
    }
    for (Point point : points)
      sizes.insert(joined[position].points.emplace_back(point).bytes);
  }
  return joined;
}

std::vector<Sweep> readSweeps(const std::string &argument, LogOptions options,
                              const Warn &warn) {
  std::string path = argument;
  size_t equals = argument.find('=');
  if (std::optional<Collective> named =
          findCollective(argument.substr(0, equals));
      named && equals != std::string::npos &&
      !std::filesystem::exists(argument)) {
    options.collective = named;
    path = argument.substr(equals + 1);
  }
  std::string text = readText(path), start = text.substr(0, 1000);
  std::vector<Sweep> sweeps;
  if (start.find("\"prof-cluster\"") != std::string::npos)
    throw Error("'" + path + "' is a fitted cluster file, not a sweep");
  if (start.find("\"prof-sweep\"") != std::string::npos) {
    sweeps = readSweepFile(text, path, warn);
  } else {
    size_t first = start.find_first_not_of("[ \t\n");
    bool isJson = first != std::string::npos && start[first] == '{';
    for (const LogRun &run :
         joinRuns((isJson ? readJsonLog : readTextLog)(text, path, warn)))
      addByType(run, toSweep(run, options, warn), sweeps);
    sweeps = joinSweeps(std::move(sweeps));
  }
  if (sweeps.empty())
    throw Error(
        "'" + path +
        "' has no usable rows of nccl-tests, rccl-tests or `prof-comm sweep`");
  return sweeps;
}

} // namespace mlir::prof::comm
