// `prof-comm sweep`: one of its ranks, or the process that starts them.

#include "prof/Comm/Cluster.h"
#include "prof/Comm/SweepDriver.h"
#include "prof/Support/CommandLine.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Host.h"
#include "prof/Support/Terminal.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <set>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>

using namespace mlir::prof;
using namespace mlir::prof::comm;

namespace {
/// Ends the process if an activity outlasts the timeout. Neither MPI nor NCCL
/// has one, and the launcher then ends the other ranks.
class Watchdog {
public:
  explicit Watchdog(int seconds)
      : thread([this, seconds](const std::stop_token &stop) {
          std::unique_lock lock(mutex);
          while (changed.wait_for(lock, stop, std::chrono::seconds(seconds),
                                  [&] { return std::exchange(isNew, false); }))
            continue;
          if (!stop.stop_requested())
            fail("no progress in " + std::to_string(seconds) +
                 " s; a rank may have hung or died (see --timeout)");
        }) {}

  void begin(const std::string &next) {
    std::scoped_lock lock(mutex);
    activity = next;
    isNew = true;
    changed.notify_one();
  }

  /// Clean-up would wait for the other ranks.
  [[noreturn]] void fail(const std::string &problem) const {
    std::cerr << "error: " + activity + ": " + problem +
                     ". Finished points are kept.\n";
    _exit(1);
  }

private:
  std::mutex mutex;
  std::condition_variable_any changed;
  std::string activity = "starting";
  bool isNew = false;
  std::jthread thread;
};

struct Options {
  std::string output = "sweep.jsonl", backend = "auto", mesh;
  std::vector<std::string> collectives{"all_reduce",     "all_gather",
                                       "reduce_scatter", "all_to_all",
                                       "broadcast",      "send_recv"},
      groups{"host", "leaders", "full"};
  std::vector<int64_t> sizes;
  int64_t minBytes = 1 << 10, maxBytes = 1 << 30;
  /// No ranks means as many as suit the host.
  int ranks = 0, repeats = 5, timeoutSeconds = 300;
};
} // namespace

static SweepOptions chooseSizes(const Options &given) {
  SweepOptions options{{}, {}, given.repeats, given.sizes.empty()};
  for (const std::string &name : given.collectives)
    if (options.collectives.emplace_back(parseCollective(name)) >
        Collective::SendRecv)
      throw Error(name + " is not swept; its time is derived from the others'");
  std::set<int64_t> sizes(given.sizes.begin(), given.sizes.end());
  for (int64_t bytes = given.minBytes;
       options.refines && bytes <= std::min(given.maxBytes, INT64_MAX / 2);
       bytes *= 2)
    sizes.insert(bytes);
  options.sizes.assign(sizes.begin(), sizes.end());
  if (sizes.empty() || options.collectives.empty())
    throw Error("there is nothing to sweep; check the sizes and collectives");
  return options;
}

/// Returns the exit status.
static int launchRanks(int count, std::span<char *const> words) {
  // The ranks are all here, so Open MPI needs neither a network nor ssh.
  for (auto [name, value] :
       {std::pair("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
        {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
        {"OMPI_MCA_plm_rsh_agent", "false"},
        {"OMPI_MCA_oob_tcp_if_include", "lo"},
        {"OMPI_MCA_btl_tcp_if_include", "lo"}})
    setenv(name, value, /*replace=*/0);
  std::array<std::string, 4> start{
      "mpiexec", "-n", std::to_string(count),
      std::filesystem::read_symlink("/proc/self/exe")};
  std::vector<char *> command(start.size());
  std::ranges::transform(start, command.begin(),
                         [](std::string &word) { return word.data(); });
  command.insert(command.end(), words.begin(), words.end());
  command.push_back(nullptr);
  pid_t launcher = fork();
  if (launcher == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    execvp(command[0], command.data());
    std::cerr << "error: cannot run mpiexec, which starts the ranks: "
              << std::strerror(errno) << "\n";
    _exit(1);
  }
  int status = 0;
  if (launcher < 0 || waitpid(launcher, &status, 0) < 0 || status != 0)
    throw Error("the sweep did not finish; its file has the points that did");
  return 0;
}

static void runRank(const Options &given, const SweepOptions &options,
                    Watchdog &watchdog) {
  const std::string &backend = given.backend;
  World world;
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  std::vector<std::string> hosts = world.gather(std::string(name.data()));
  auto countOnHost = [&](int end) {
    return static_cast<int>(
        std::count(hosts.begin(), hosts.begin() + end, hosts[world.rank]));
  };
  bool usesNccl =
      backend == "nccl" ||
      (backend == "auto" && std::ranges::min(world.gather(countGpus())) > 0);
  if (world.size == 1 && (!usesNccl || given.ranks == 0))
    throw Error("one rank has nothing to communicate; start more, or for host "
                "memory give --backend mpi --ranks N");
  SweepPlan plan = planGroups(hosts, given.groups, given.mesh);
  std::unique_ptr<Transport> transport =
      usesNccl ? createNcclTransport(world, countOnHost(world.rank))
               : createMpiTransport(countOnHost(world.size));

  const std::string &path = given.output;
  std::ofstream out;
  if (world.rank == 0) {
    out = startLog(path);
    std::cerr << "sweeping " << world.size << " ranks on "
              << transport->describe().library << ", over " << plan.coverage
              << "\n";
  }
  try {
    runSweep(world, *transport, hosts, plan, options, out,
             [&](const std::string &activity) { watchdog.begin(activity); });
  } catch (const std::exception &error) {
    watchdog.fail(error.what());
  }
  world.finish();
  if (world.rank != 0)
    return;
  if (world.size > 1 && options.sizes.size() > 1)
    Cluster::fit(readSweeps(path, {}, printWarning), printWarning)
        .print(std::cerr);
  std::cerr << "wrote " << path << "\n";
}

static int run(const Options &given, std::span<char *const> words) {
  SweepOptions options = chooseSizes(given);
  if (getLaunchedRankCount() == 0) {
    int gpus = given.backend == "mpi" ? 0 : countGpus();
    int usual = gpus > 0 || given.backend == "nccl"
                    ? std::max(gpus, 1)
                    : std::clamp(getHostThreadCount(), 2, 8);
    int ranks = given.ranks > 0 ? given.ranks : usual;
    if (ranks > 1 && World::hasMpi())
      return launchRanks(ranks, words);
    if (ranks > 1)
      throw Error("prof was built without MPI, which starts the ranks");
  }
  Watchdog watchdog(given.timeoutSeconds);
  runRank(given, options, watchdog);
  return 0;
}

int main(int argc, char **argv) {
  CommandLine line(
      "prof-comm sweep",
      "Times collectives. Run it under mpirun or srun, with a rank "
      "per device, or alone to use this host.");
  Options options;
  auto addList = [&](const char *name, auto &list, const char *help) {
    return line.add_option(name, list, help)->delimiter(',')->take_all();
  };
  addOutputOption(line, options.output, "Default: sweep.jsonl");
  line.add_option("--backend", options.backend,
                  "With auto, NCCL if there are GPUs")
      ->check(CLI::IsMember({"auto", "nccl", "mpi"}));
  line.add_option("--ranks", options.ranks,
                  "To start when run alone (default: the GPUs, or 2 to 8)")
      ->check(isAtLeast(1));
  addList("--collectives", options.collectives, "Default: all six");
  line.add_option("--min-bytes", options.minBytes, "Default: 1K")
      ->transform(isSizeFrom(4));
  line.add_option("--max-bytes", options.maxBytes, "Default: 1G")
      ->transform(isSizeFrom(4));
  addList("--sizes", options.sizes, "Exactly these, in place of doublings")
      ->transform(isSizeFrom(4));
  line.add_option("--repeats", options.repeats, "Default: 5")
      ->check(isAtLeast(1));
  addList("--groups", options.groups,
          "host, leaders and full (default: all), or none");
  line.add_option("--mesh", options.mesh,
                  "Also sweep each axis of a mesh such as data=2,model=4");
  line.add_option("--timeout", options.timeoutSeconds,
                  "Seconds for one size, or one connection (default: 300)")
      ->check(isAtLeast(1));
  return line.run(argc, argv,
                  [&] { return run(options, {argv + 1, argv + argc}); });
}
