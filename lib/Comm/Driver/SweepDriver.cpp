#include "prof/Comm/SweepDriver.h"

#include "prof/Comm/Curve.h"
#include "prof/Comm/SweepData.h"
#include "prof/Support/Error.h"

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

using Json = nlohmann::ordered_json;

namespace mlir::prof::comm {

static constexpr int64_t kFloatBytes = sizeof(float);
static constexpr double kNoiseUs = 5;

/// Whether the time falls, or rises faster than any bandwidth explains.
static bool isSwitch(Point a, Point b) {
  constexpr double kMargin = 1.25;
  double proportional =
      a.timeUs * static_cast<double>(b.bytes) / static_cast<double>(a.bytes);
  return kMargin * b.timeUs + kNoiseUs < a.timeUs ||
         b.timeUs > kMargin * proportional + kNoiseUs;
}

static std::vector<std::pair<Point, Point>>
findSwitches(const std::map<int64_t, double> &medians) {
  std::vector<std::pair<Point, Point>> switches;
  Point previous;
  for (auto [bytes, timeUs] : medians) {
    Point current{bytes, timeUs};
    if (previous.bytes > 0 && isSwitch(previous, current))
      switches.emplace_back(previous, current);
    previous = current;
  }
  return switches;
}

namespace {

/// One collective in one set of groups. All ranks see all times, so they agree
/// on what to run next.
class SeriesRunner {
public:
  SeriesRunner(const World &world, Transport &transport, const GroupSet &set,
               Collective collective, int repeats)
      : world(world), transport(transport), set(set), collective(collective),
        repeats(repeats), members(std::ssize(set.groups[0])) {
    for (const std::vector<int> &group : set.groups)
      if (auto found = std::ranges::find(group, world.rank);
          found != group.end())
        member = found - group.begin();
  }

  /// The nearest size at or below that divides as the collective needs.
  int64_t round(int64_t bytes) const {
    bool isSplit = collective == Collective::AllGather ||
                   collective == Collective::ReduceScatter ||
                   collective == Collective::AllToAll;
    constexpr int64_t kBlockAlignment = 16;
    int64_t unit = isSplit ? members * kBlockAlignment : kFloatBytes;
    return bytes / unit * unit;
  }
  std::vector<double> measure(int64_t bytes);

private:
  bool runChecked(int64_t floats);
  double runTimed(int64_t floats);

  const World &world;
  Transport &transport;
  const GroupSet &set;
  Collective collective;
  int repeats;
  /// This rank's position in its group is negative if it has none.
  int64_t members, member = -1;
};

} // namespace

bool SeriesRunner::runChecked(int64_t floats) {
  constexpr int64_t kChunkFloats = 1 << 20;
  SweepData data(collective, members);
  std::vector<float> chunk;
  for (int64_t first = 0; first < floats; first += kChunkFloats) {
    chunk.resize(std::min(kChunkFloats, floats - first));
    for (int64_t i = 0; i < std::ssize(chunk); ++i)
      chunk[i] = data.getInput(member, first + i);
    transport.write(first, chunk);
  }
  transport.run(collective, floats);
  int64_t received =
      collective == Collective::ReduceScatter ? floats / members : floats;
  // MPI's broadcast leaves the root's receive buffer alone.
  if (collective == Collective::Broadcast && member == 0)
    return true;
  for (int64_t first = 0; first < received; first += kChunkFloats) {
    chunk.resize(std::min(kChunkFloats, received - first));
    transport.read(first, chunk);
    for (int64_t i = 0; i < std::ssize(chunk); ++i)
      if (chunk[i] != data.getExpected(member, floats, first + i))
        return false;
  }
  return true;
}

/// The last rank to enter a symmetric collective waits for nobody, so its time
/// is the least. In the others, a sender may be done before its data arrives.
double SeriesRunner::runTimed(int64_t floats) {
  world.barrier();
  std::vector<double> times =
      world.gather(member < 0 ? 0 : transport.run(collective, floats));
  bool isSymmetric =
      collective != Collective::Broadcast && collective != Collective::SendRecv;
  double slowestGroup = 0;
  for (const std::vector<int> &group : set.groups) {
    auto [least, most] =
        std::ranges::minmax(group, {}, [&](int rank) { return times[rank]; });
    slowestGroup = std::max(slowestGroup, times[isSymmetric ? least : most]);
  }
  // In whole nanoseconds, and never none.
  return std::max(std::round(slowestGroup * 1000), 1.0) / 1000;
}

std::vector<double> SeriesRunner::measure(int64_t bytes) {
  int64_t floats = bytes / kFloatBytes;
  std::vector<double> passed =
      world.gather(member < 0 || runChecked(floats) ? 1.0 : 0.0);
  if (auto failed = std::ranges::find(passed, 0.0); failed != passed.end())
    throw Error("rank " + std::to_string(failed - passed.begin()) +
                " received wrong data");
  // A call is steady only after many: its code and queues must be warm, and the
  // caches must have settled on buffers of about their own size.
  constexpr double kWarmUpUs = 20'000;
  constexpr int kMaxWarmUps = 50;
  double spentUs = 0;
  for (int run = 0; run < kMaxWarmUps && spentUs < kWarmUpUs; ++run)
    spentUs += runTimed(floats);
  std::vector<double> times(repeats);
  std::ranges::generate(times, [&] { return runTimed(floats); });
  return times;
}

static Json describeGroup(const GroupSet &set,
                          const std::vector<std::string> &hosts) {
  std::map<std::string, int> counts;
  int most = 0;
  for (int rank : set.groups[0])
    most = std::max(most, ++counts[hosts[rank]]);
  Json fields{{"group", set.label},
              {"hosts", Json::array()},
              {"ranks", set.groups[0].size()},
              {"ranks_per_host", most},
              {"groups_at_once", set.groups.size()}};
  for (const auto &[host, count] : counts)
    fields["hosts"].push_back(host);
  return fields;
}

/// A machine that changes speed in mid-sweep looks like a protocol switch, but
/// the times beside it do not come again. Describes the first such time, if
/// any.
static std::string
findUnsteadyTime(const std::map<int64_t, double> &medians,
                 const std::function<std::vector<double>(int64_t)> &measure) {
  constexpr double kMargin = 1.5;
  for (auto [before, after] : findSwitches(medians)) {
    for (Point point : {before, after}) {
      double againUs = getMedian(measure(point.bytes));
      auto [least, most] = std::minmax(point.timeUs, againUs);
      if (most > kMargin * least + kNoiseUs)
        return std::to_string(point.bytes) + " bytes took " +
               std::to_string(std::lround(point.timeUs)) + " us and then " +
               std::to_string(std::lround(againUs)) + " us";
    }
  }
  return "";
}

/// Returns each size's median.
static std::map<int64_t, double>
sweepSizes(SeriesRunner &runner, const SweepOptions &options,
           const std::function<double(int64_t)> &measure) {
  std::map<int64_t, double> medians;
  auto add = [&](int64_t wanted) {
    if (int64_t bytes = runner.round(wanted);
        bytes > 0 && !medians.contains(bytes))
      medians[bytes] = measure(bytes);
  };
  for (int64_t bytes : options.sizes)
    add(bytes);
  constexpr int kBisections = 3;
  for (int round = 0; round < kBisections && options.refines; ++round)
    for (auto [before, after] : findSwitches(medians))
      add((before.bytes + after.bytes) / 2);
  return medians;
}

void runSweep(const World &world, Transport &transport,
              const std::vector<std::string> &hosts, const SweepPlan &plan,
              SweepOptions options, std::ostream &out,
              const std::function<void(const std::string &)> &progress) {
  auto write = [&](const Json &line) {
    if (world.rank == 0 && !(out << line << "\n" << std::flush))
      throw Error("cannot write the sweep's file");
  };
  // Two buffers, and as much again for the library's own.
  double limit = std::ranges::min(world.gather(
                     static_cast<double>(transport.getAvailableBytes()))) /
                 4;
  size_t dropped = std::erase_if(options.sizes, [&](int64_t bytes) {
    return static_cast<double>(bytes) > limit;
  });
  if (options.sizes.empty())
    throw Error("no size fits in memory");
  if (dropped > 0 && world.rank == 0)
    std::cerr << "note: memory caps the sizes at " << options.sizes.back()
              << " bytes\n";
  transport.allocate(options.sizes.back() / kFloatBytes);
  auto [kind, device, library] = transport.describe();
  write({{"format", "prof-sweep"},
         {"version", kSweepFileVersion},
         {"kind", kind},
         {"device", device},
         {"library", library},
         {"method", "single calls after a barrier; the minimum over ranks, or "
                    "the maximum for broadcast and send_recv"},
         {"coverage", plan.coverage}});

  for (const GroupSet &set : plan.sets) {
    Json line = describeGroup(set, hosts);
    std::string place = set.label + " " + line["hosts"].dump();
    progress("connecting " + place);
    auto own = std::ranges::find_if(set.groups, [&](const auto &group) {
      return std::ranges::count(group, world.rank) > 0;
    });
    transport.connect(own == set.groups.end() ? std::vector<int>() : *own);
    for (Collective collective : options.collectives) {
      if (world.rank == 0)
        std::cerr << "sweeping " << getName(collective) << " in " << place
                  << "\n";
      SeriesRunner runner(world, transport, set, collective, options.repeats);
      auto measure = [&](int64_t bytes) {
        progress(getName(collective) + " of " + std::to_string(bytes) +
                 " bytes in " + place);
        return runner.measure(bytes);
      };
      auto medians = sweepSizes(runner, options, [&](int64_t bytes) {
        std::vector<double> times = measure(bytes);
        line.update({{"collective", getName(collective)},
                     {"bytes", bytes},
                     {"times_us", times}});
        write(line);
        return getMedian(times);
      });
      if (std::string change = findUnsteadyTime(medians, measure);
          !change.empty() && world.rank == 0)
        std::cerr << "warning: " << getName(collective) << " of " << change
                  << ", so a jump in its curve may not repeat; "
                     "sweep again when nothing else shares it\n";
    }
  }
  progress("disconnecting");
  transport.connect({});
  write({{"finished", true}});
}

} // namespace mlir::prof::comm
