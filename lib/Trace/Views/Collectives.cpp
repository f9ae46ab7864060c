// Each collective of a run, against what its cluster should take.

#include "Cells.h"

#include "prof/Comm/Cluster.h"
#include "prof/Support/Json.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Statistics.h"
#include "prof/Support/Terminal.h"

#include <set>

namespace mlir::prof::trace {

using Exchange = Graph::Exchange;

static std::optional<comm::Cluster> findCluster(const std::string &name,
                                                const Origin &origin) {
  if (!name.empty())
    return comm::Cluster::read(name);
  if (const comm::Fabric *fabric =
          comm::Fabric::findByDevice(origin.deviceModel))
    return comm::Cluster::getBuiltIn(fabric->name);
  return std::nullopt;
}

/// Launchers number the ranks host by host.
static comm::GroupShape findShape(const Exchange &exchange, int size,
                                  int ranksPerHost) {
  if (std::ssize(exchange.groupRanks) != size)
    return {(size + ranksPerHost - 1) / ranksPerHost,
            std::min(size, ranksPerHost)};
  std::map<int, int> counts;
  int most = 0;
  for (int rank : exchange.groupRanks)
    most = std::max(most, ++counts[rank / ranksPerHost]);
  return {static_cast<int>(counts.size()), most};
}

static std::optional<double> findExpectedUs(const comm::Cluster &cluster,
                                            comm::Collective collective,
                                            const Exchange &exchange,
                                            int size) try {
  // gloo does not use the GPUs' links.
  if ((exchange.device >= 0) != (cluster.kind == "gpu"))
    return std::nullopt;
  return cluster
      .query(collective, exchange.bytes,
             findShape(exchange, size, std::max(cluster.ranksPerHost, 1)))
      .timeUs;
} catch (const Error &) {
  // A cluster that was swept on one host knows nothing of a larger group.
  return std::nullopt;
}

static Json describe(const Graph &graph, const Graph::Meeting &meeting,
                     const std::optional<comm::Cluster> &cluster) {
  const Exchange &first = graph.exchanges[meeting.members.front()],
                 &last = graph.exchanges[meeting.members.back()];
  auto members = static_cast<double>(meeting.members.size());
  double timeUs = 0, exposedUs = 0;
  for (uint32_t member : meeting.members) {
    const Exchange &own = graph.exchanges[member];
    timeUs += toUs(own.end - own.start) / members;
    exposedUs += toUs(own.exposed) / members;
  }
  constexpr int64_t kLargestGroup = 1 << 20;
  auto size = static_cast<int>(
      std::min(kLargestGroup, first.groupSize > 0 ? first.groupSize
                              : meeting.isWhole   ? std::ssize(meeting.members)
                                                  : 0));
  std::optional<comm::Collective> collective = comm::findCollective(first.kind);
  auto getBandwidth = [&](std::optional<double> ownUs) {
    return collective && size > 1 && first.bytes > 0 && ownUs > 0
               ? Json(roundToDigits(comm::getBusFactor(*collective, size) *
                                        static_cast<double>(first.bytes) /
                                        *ownUs / 1e3,
                                    4))
               : Json();
  };
  std::optional<double> expectedUs =
      cluster && collective && size > 1 && first.bytes > 0
          ? findExpectedUs(*cluster, *collective, first, size)
          : std::nullopt;
  double transferUs = toUs(meeting.transfer);
  bool isMatched = meeting.members.size() > 1;
  return {
      {"step", graph.steps[first.step].name},
      {"rank", isMatched ? Json() : orNull(graph.ranks[first.rank].rank)},
      {"collective", first.kind},
      {"bytes", first.bytes > 0 ? Json(first.bytes) : Json()},
      {"group", first.group.empty() ? Json() : Json(first.group)},
      {"group_size", size > 0 ? Json(size) : Json()},
      {"traced_members", meeting.members.size()},
      {"time_us", roundMs(timeUs)},
      {"transfer_us", meeting.isBounded ? Json() : Json(transferUs)},
      {"exposed_us", roundMs(exposedUs)},
      {"algorithm_gb_per_s",
       first.bytes > 0 && transferUs > 0 && !meeting.isBounded
           ? Json(roundToDigits(
                 static_cast<double>(first.bytes) / transferUs / 1e3, 4))
           : Json()},
      {"bus_gb_per_s", meeting.isBounded ? Json() : getBandwidth(transferUs)},
      {"cluster_us", expectedUs ? Json(roundToDigits(*expectedUs, 4)) : Json()},
      {"cluster_bus_gb_per_s", getBandwidth(expectedUs)},
      {"late_rank", isMatched ? orNull(graph.ranks[last.rank].rank) : Json()},
      {"late_device",
       isMatched && last.device >= 0 ? Json(last.device) : Json()},
      {"late_by_us", isMatched ? Json(toUs(last.start - first.start)) : Json()},
      {"has_all_members", meeting.isWhole}};
}

static Json describe(const Run &run, const std::string &clusterName) {
  const Graph &graph = requireGraph(run);
  std::optional<comm::Cluster> cluster =
      findCluster(clusterName, graph.ranks[0]);
  Json rows = Json::array();
  double exposedMs = 0;
  size_t mostMembers = 1;
  for (const Graph::Meeting &meeting : graph.meetings) {
    if (int32_t step = graph.exchanges[meeting.members[0]].step;
        step < 0 || !graph.steps[step].counts)
      continue;
    mostMembers = std::max(mostMembers, meeting.members.size());
    rows.push_back({{"run", run.name}});
    rows.back().update(describe(graph, meeting, cluster));
    for (uint32_t member : meeting.members)
      exposedMs += toMs(graph.exchanges[member].exposed);
  }
  std::set<std::pair<uint32_t, int>> devices;
  for (const Exchange &exchange : graph.exchanges)
    devices.emplace(exchange.rank, std::max(exchange.device, -1));
  double steps = static_cast<double>(std::ranges::count(
                     graph.steps, true, &Graph::StepNodes::counts)) /
                 static_cast<double>(graph.ranks.size());
  size_t deviceCount = std::max(devices.size(), mostMembers);
  return {{"run", run.name},
          {"cluster", !cluster              ? Json()
                      : clusterName.empty() ? Json(cluster->base->name)
                                            : Json(clusterName)},
          {"steps", steps},
          {"devices", deviceCount},
          {"exposed_ms",
           roundMs(exposedMs / steps / static_cast<double>(deviceCount))},
          {"collectives", rows}};
}

/// A line for the collectives of one kind, size and group.
static std::vector<std::string> summarize(const std::vector<const Json *> &rows,
                                          double steps, double devices,
                                          bool namesDevices) {
  auto getUsual = [&](const char *key, int decimals) -> std::string {
    std::vector<double> values;
    for (const Json *row : rows)
      if (!(*row)[key].is_null())
        values.push_back((*row)[key]);
    return values.empty() ? "?" : formatFixed(getMedian(values), decimals);
  };
  double exposedUs = 0;
  std::map<std::string, std::pair<double, double>> lateUs;
  for (const Json *row : rows) {
    exposedUs += (*row)["exposed_us"].get<double>() *
                 (*row)["traced_members"].get<double>() / devices;
    if ((*row)[namesDevices ? "late_device" : "late_rank"].is_null())
      continue;
    auto &[sum, count] =
        lateUs[namesDevices ? "device " + (*row)["late_device"].dump()
                            : "rank " + (*row)["late_rank"].dump()];
    sum += (*row)["late_by_us"].get<double>();
    ++count;
  }
  auto late = std::ranges::max_element(
      lateUs, {}, [](const auto &entry) { return entry.second; });
  const Json &first = *rows[0];
  return {formatFixed(exposedUs / steps / 1e3, 3),
          formatFixed(static_cast<double>(rows.size()) / steps, 1),
          first["collective"],
          getUsual("bytes", 0),
          getUsual("group_size", 0),
          first["group"].is_null() ? "?" : shorten(first["group"], 30),
          getUsual("time_us", 1),
          getUsual("transfer_us", 1),
          getUsual("bus_gb_per_s", 2),
          getUsual("cluster_bus_gb_per_s", 2),
          late == lateUs.end()
              ? "?"
              : late->first + ", by " +
                    formatFixed(late->second.first / late->second.second, 1) +
                    " us in " +
                    formatPercent(late->second.second,
                                  static_cast<double>(rows.size()))};
}

static void print(std::ostream &out, const Run &run, const Json &report,
                  size_t top) {
  out << makePrintable(run.name) << ": ";
  if (report["collectives"].empty()) {
    out << "no collectives\n";
    return;
  }
  out << formatFixed(report["exposed_ms"], 3)
      << " ms of collectives a step that no compute hides\n";
  std::map<std::string, std::vector<const Json *>> kinds;
  bool lacksMembers = false;
  for (const Json &row : report["collectives"]) {
    kinds[formatJsonLine(
              Json{row["collective"], row["bytes"], row["group"], row["rank"]})]
        .push_back(&row);
    lacksMembers |= !row["has_all_members"].get<bool>();
  }
  Table table;
  for (const auto &[kind, rows] : kinds)
    table.push_back(summarize(rows, report["steps"], report["devices"],
                              run.graph->ranks.size() == 1));
  std::ranges::stable_sort(table, std::greater(), [](const auto &row) {
    return std::pair(row[0].size(), row[0]);
  });
  table.resize(top == 0 ? table.size() : std::min(table.size(), top));
  table.insert(table.begin(),
               {"exposed ms", "a step", "collective", "bytes", "ranks", "group",
                "median us", "transfer us", "bus GB/s", "cluster's", "late"});
  printTable(out, "rrlrrlrrrrl", table);
  printOmitted(out, kinds.size(), top);
  out << (report["cluster"].is_null()
              ? "No cluster is known for this device; --cluster names one.\n"
              : "The cluster is " +
                    makePrintable(report["cluster"].get<std::string>()) +
                    ".\n");
  if (lacksMembers)
    out << "Some members have no trace here, so who was late is not known, and "
           "a transfer is the\nshortest of its kind, which may still hold a "
           "wait for them.\n";
}

std::string showCollectives(const std::vector<Run> &runs,
                            const std::string &cluster, Format format,
                            size_t top) {
  if (format == Format::Json)
    return toJsonText(runs,
                      [&](const Run &run) { return describe(run, cluster); });
  PlainStream out;
  Json rows = Json::array();
  for (const Run &run : runs) {
    Json report = describe(run, cluster);
    rows.insert(rows.end(), report["collectives"].begin(),
                report["collectives"].end());
    print(out << (&run == runs.data() ? "" : "\n"), run, report, top);
  }
  return format == Format::Csv ? toCsv(rows, "run,step") : out.str();
}

} // namespace mlir::prof::trace
