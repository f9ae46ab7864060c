// The JSON of nccl-tests and of rccl-tests, and our own sweep files.

#include "LogRun.h"
#include "prof/Support/Error.h"
#include "prof/Support/Json.h"
#include "prof/Support/Locale.h"

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

using nlohmann::json;

namespace mlir::prof::comm {

/// Both tools write some numbers as strings.
static double getNumber(const json &object, const char *key, double otherwise) {
  json value = object.value(key, json());
  if (!value.is_string())
    return value.is_number() ? value.get<double>() : otherwise;
  PlainStream in(value.get<std::string>());
  double number = 0;
  return in >> number ? number : otherwise;
}

static int getCount(const json &object, const char *key) {
  return static_cast<int>(std::clamp(getNumber(object, key, 1), 1.0, 1e6));
}

static void addRow(LogRun &run, const json &result, double timeUs, double wrong,
                   const Warn &warn) {
  auto bytes =
      static_cast<int64_t>(std::clamp(getNumber(result, "size", 0), 0.0, 1e18));
  if (bytes > 0 && (wrong > 0 || timeUs <= 0))
    warn(run.origin + ": the row of " + std::to_string(bytes) + " bytes " +
         (wrong > 0 ? "reports wrong data" : "has no time") +
         ", and is left out");
  if (bytes == 0 || wrong > 0 || timeUs <= 0)
    return;
  LogRun::Row &row = run.rows.emplace_back(LogRun::Row{{bytes, timeUs}});
  row.type = result.value("type", row.type);
  row.reduction = result.value("redop", "");
  if (row.reduction == "sum" || row.reduction == "none")
    row.reduction.clear();
}

static LogRun readNcclTests(const json &log, const std::string &path,
                            const Warn &warn) {
  LogRun run{path};
  std::string program = log.value("args", json::array({""})).at(0);
  program.erase(0, program.rfind('/') + 1);
  run.collective = findCollective(program.substr(0, program.find("_perf")));
  json config = log.value("config", json::object());
  run.checkAggregation(getCount(config, "aggregated_iterations"));
  // Each process lists only its first GPU.
  int gpus = getCount(config, "nthreads") * getCount(config, "ngpus");
  json devices = config.value("devices", json::array());
  std::set<std::pair<std::string, double>> processes;
  for (const json &device : devices) {
    std::string host = device.at("hostname");
    bool isNew =
        processes
            .emplace(host, getNumber(device, "pid",
                                     static_cast<double>(processes.size())))
            .second;
    for (int gpu = 0; gpu < gpus && isNew; ++gpu)
      run.addRank({static_cast<int>(run.ranks.size()),
                   device.value("group", json(0)).dump(), host,
                   device.value("device", json()).dump(),
                   gpu == 0 ? device.value("device_hex", "") : ""});
    run.device = device.value("device_info", "");
  }
  for (const json &result : log.at("results")) {
    json inPlace = result.value("in_place", json()),
         times = result.value("out_of_place", json());
    if (times.is_null())
      times = inPlace.is_null() ? json::object() : inPlace;
    if (times.contains("cpu_time"))
      run.refuseCpuTime();
    addRow(run, result, getNumber(times, "time", 0),
           getNumber(times, "nwrong", 0) +
               (inPlace.is_object() ? getNumber(inPlace, "nwrong", 0) : 0),
           warn);
  }
  return run;
}

static void readRcclRow(const json &row, const std::string &path,
                        std::vector<LogRun> &runs, const Warn &warn) {
  if (getNumber(row, "inPlace", 0) != 0 && getNumber(row, "wrong", 0) == 0)
    return;
  LogRun &run = runs.emplace_back(
      LogRun{path, findCollective(row.at("name").get<std::string>())});
  run.shape = {getCount(row, "nodes"), getCount(row, "ranksPerNode") *
                                           getCount(row, "gpusPerRank") *
                                           getCount(row, "gpus")};
  // It counts all of an MPI run's processes as one node's.
  constexpr int kUsualGpusPerHost = 8;
  if (run.shape->hosts == 1 && getCount(row, "ranksPerNode") > 1) {
    if (run.shape->ranksPerHost > kUsualGpusPerHost)
      run.shape.reset();
    else if (runs.size() == 1)
      warn(path + ": rccl-tests' JSON reports any run as one host's; if it was "
                  "not, give --hosts and --ranks-per-host");
  }
  addRow(run, row, getNumber(row, "time", 0), getNumber(row, "wrong", 0), warn);
}

std::vector<LogRun> readJsonLog(const std::string &text,
                                const std::string &path, const Warn &warn) {
  std::vector<LogRun> runs;
  std::istringstream in(text);
  try {
    checkNesting(text);
    while (!(in >> std::ws).eof()) {
      json log;
      in >> log;
      for (const json &part : log.is_array() ? log : json::array({log})) {
        if (part.contains("results"))
          runs.push_back(readNcclTests(part, path, warn));
        else
          readRcclRow(part, path, runs, warn);
      }
    }
  } catch (const json::parse_error &) {
    in.clear();
    auto line =
        std::count(text.begin(),
                   text.begin() + std::max<ptrdiff_t>(in.tellg(), 1) - 1,
                   '\n') +
        1;
    throw Error(path + ":" + std::to_string(line) +
                ": the JSON is cut short or damaged; the run's text output may "
                "still be readable");
  } catch (const json::exception &error) {
    throw Error("'" + path + "' is not the JSON of nccl-tests or rccl-tests: " +
                getMessage(error));
  }
  return runs;
}

static Sweep readSweepLine(const json &line, const json &header) {
  Sweep sweep{parseCollective(line.at("collective").get<std::string>()),
              {},
              getInteger<int>(line.at("ranks")),
              line.at("hosts"),
              header.at("kind"),
              header.at("device"),
              "single"};
  sweep.shape = {static_cast<int>(sweep.hostNames.size()),
                 getInteger<int>(line.at("ranks_per_host"))};
  sweep.isConcurrent = line.value("groups_at_once", 1.0) > 1;
  for (double timeUs : line.at("times_us"))
    sweep.points.push_back({getInteger<int64_t>(line.at("bytes")), timeUs});
  if (sweep.shape.hosts < 1 || sweep.shape.ranksPerHost < 1 ||
      std::ranges::any_of(
          sweep.points,
          [](Point point) { return point.bytes <= 0 || point.timeUs <= 0; }))
    throw Error("a value is out of range");
  return sweep;
}

std::vector<Sweep> readSweepFile(const std::string &text,
                                 const std::string &path, const Warn &warn) {
  std::vector<Sweep> sweeps;
  std::istringstream in(text);
  json header;
  bool isFinished = false;
  int number = 0;
  std::string place;
  // For each collective and group of the current run, its position in `sweeps`.
  std::map<std::tuple<Collective, GroupShape, std::vector<std::string>, bool>,
           size_t>
      series;
  auto add = [&](Sweep sweep) {
    auto [entry, isNew] = series.try_emplace(
        {sweep.collective, sweep.shape, sweep.hostNames, sweep.isConcurrent},
        sweeps.size());
    if (isNew)
      sweeps.emplace_back(std::move(sweep)).origin = place;
    else
      std::ranges::copy(sweep.points,
                        std::back_inserter(sweeps[entry->second].points));
  };
  for (std::string content; std::getline(in, content);) {
    ++number;
    if (content.find_first_not_of(" \t") == std::string::npos)
      continue;
    place = path + ":" + std::to_string(number);
    json line = parseJson(content);
    isFinished = line.contains("finished");
    try {
      if (!line.is_object())
        warn(place + ": this line is cut short or damaged, and is left out");
      else if (line.contains("format") &&
               line.at("version") != kSweepFileVersion)
        throw Error("the sweep has version " + line.at("version").dump() +
                    "; upgrade prof");
      else if (line.contains("format")) {
        header = line;
        series.clear();
      } else if (!isFinished)
        add(readSweepLine(line, header));
    } catch (const std::exception &error) {
      throw Error(place + ": " + getMessage(error));
    }
  }
  if (!isFinished)
    warn(place + ": the sweep stopped here, before its end");
  return sweeps;
}

} // namespace mlir::prof::comm
