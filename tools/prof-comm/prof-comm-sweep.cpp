// `prof-comm sweep`: one of its ranks, or the process that starts them.

#include "prof/Comm/Cluster.h"
#include "prof/Comm/SweepDriver.h"
#include "prof/Support/CommandLine.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Host.h"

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
} // namespace

static SweepOptions readOptions(const CommandLine &line) {
  SweepOptions options{
      {}, {}, line.getInteger("--repeats", 1, "5"), !line.has("--sizes")};
  for (const std::string &name : splitList(
           line.get("--collectives", "all_reduce,all_gather,reduce_scatter,all_"
                                     "to_all,broadcast,send_recv")))
    if (options.collectives.emplace_back(parseCollective(name)) >
        Collective::SendRecv)
      throw Error(name + " is not swept; its time is derived from the others'");
  std::set<int64_t> sizes;
  for (const std::string &size : splitList(line.get("--sizes", "")))
    sizes.insert(parseInteger("--sizes", size, 4));
  int64_t largest =
      parseInteger("--max-bytes", line.get("--max-bytes", "1G"), 4);
  for (int64_t bytes =
           parseInteger("--min-bytes", line.get("--min-bytes", "1K"), 4);
       options.refines && bytes <= std::min(largest, INT64_MAX / 2); bytes *= 2)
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

static void runRank(const CommandLine &line, const SweepOptions &options,
                    const std::string &backend, Watchdog &watchdog) {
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
  if (world.size == 1 && (!usesNccl || !line.has("--ranks")))
    throw Error("one rank has nothing to communicate; start more, or for host "
                "memory give --backend mpi --ranks N");
  SweepPlan plan =
      planGroups(hosts, splitList(line.get("--groups", "host,leaders,full")),
                 line.get("--mesh", ""));
  std::unique_ptr<Transport> transport =
      usesNccl ? createNcclTransport(world, countOnHost(world.rank))
               : createMpiTransport(countOnHost(world.size));

  std::string path = line.get("-o", "sweep.jsonl");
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
  Warn warn = [](const std::string &text) {
    std::cerr << "warning: " << text << "\n";
  };
  if (world.size > 1 && options.sizes.size() > 1)
    Cluster::fit(readSweeps(path, {}, warn), warn).print(std::cerr);
  std::cerr << "wrote " << path << "\n";
}

int main(int argc, char **argv) {
  CommandLine line(
      "prof-comm sweep [options]\nTimes collectives. Run it under mpirun or "
      "srun, with a rank per device, or alone to use this host.",
      {"-o FILE  (default: sweep.jsonl)",
       "--backend NAME  nccl, mpi or auto: NCCL if there are GPUs",
       "--ranks N  To start when run alone (default: the GPUs, or 2 to 8)",
       "--collectives A,B  (default: all six)", "--min-bytes N  (default: 1K)",
       "--max-bytes N  (default: 1G)",
       "--sizes N,N  Exactly these, in place of doublings",
       "--repeats N  (default: 5)",
       "--groups A,B  host, leaders and full (default: all), or none",
       "--mesh AXES  Also sweep each axis of a mesh such as data=2,model=4",
       "--timeout SECONDS  For one size, or one connection (default: 300)"});
  std::span<char *const> words(argv + 1, argv + argc);
  return line.run(words, [&] {
    SweepOptions options = readOptions(line);
    std::string backend = line.get("--backend", "auto");
    if (backend != "auto" && backend != "nccl" && backend != "mpi")
      throw Error("--backend is auto, nccl or mpi, not '" + backend + "'");
    int timeout = line.getInteger("--timeout", 1, "300");
    if (!World::isLaunched()) {
      int gpus = backend == "mpi" ? 0 : countGpus();
      int usual = gpus > 0 || backend == "nccl"
                      ? std::max(gpus, 1)
                      : std::clamp(getHostThreadCount(), 2, 8);
      int ranks = line.getInteger("--ranks", 1, std::to_string(usual).c_str());
      if (ranks > 1 && World::hasMpi())
        return launchRanks(ranks, words);
      if (ranks > 1)
        throw Error("prof was built without MPI, which starts the ranks");
    }
    Watchdog watchdog(timeout);
    runRank(line, options, backend, watchdog);
    return 0;
  });
}
