#include "prof/Worker/WorkerMain.h"

#include "prof/Support/Host.h"
#include "prof/Support/RankFiles.h"
#include "prof/Support/Text.h"
#include "prof/Worker/JobFile.h"
#include "prof/Worker/Process.h"

#include <filesystem>
#include <iostream>

namespace mlir::prof::worker {

WorkerCommandLine::WorkerCommandLine(const std::string &program)
    : CommandLine(program,
                  "Runs kernels for prof-opt and prof-run, which start it. It "
                  "speaks protocol " +
                      std::to_string(kProtocolVersion) +
                      " on standard input and output.") {
  add_option("--jobs", jobsPath,
             "Time the kernels of a job file, or under mpirun or srun a share "
             "of them");
  add_option("--results", resultsPath,
             "Where their times go, for `prof-db merge`")
      ->needs("--jobs");
  add_option("--timeout", timeoutSeconds,
             "Seconds of silence after which a job counts as hung")
      ->check(isAtLeast(1))
      ->capture_default_str();
}

int WorkerCommandLine::runWorker(
    const std::function<std::unique_ptr<Backend>()> &createBackend,
    const std::string &arguments) const {
  if (jobsPath.empty())
    return serve(createBackend);
  if (resultsPath.empty())
    throw Error("--results is needed with --jobs; see --help");
  JobFile jobs = JobFile::read(jobsPath);
  std::string ownResults = resultsPath;
  if (std::optional<LaunchedRank> rank = LaunchedRank::detect()) {
    if (resultsPath == "-" || resultsPath.starts_with("/dev/"))
      throw Error("under a launcher, --results must be a file");
    jobs.keepShare(rank->number, rank->count);
    ownResults = getRankFile(resultsPath, rank->number);
  }
  // A fault ends the process that has the device, so that is another one.
  Client client(
      "exec " + quoteForShell(std::filesystem::read_symlink("/proc/self/exe")) +
          arguments,
      timeoutSeconds);
  int failures = runJobFile(jobs, client, ownResults);
  std::cerr << "timed " << jobs.entries.size() - failures << " of "
            << jobs.entries.size() << " kernels on " << client.getDevice().name
            << "\n";
  return failures > 0 ? 1 : 0;
}

} // namespace mlir::prof::worker
