#include "Launcher.h"

#include "prof/Support/Error.h"
#include "prof/Support/Text.h"
#include "prof/Worker/Process.h"

#include <unistd.h>

namespace mlir::prof {

WorkerChoice chooseWorker(const LaunchedRank &rank, StringRef device,
                          Diagnostics &diagnostics) {
  WorkerChoice plain(device, "");
  plain.explainFallback(diagnostics);
  std::string program = findProgram("prof-rank-" + plain.kind);
  if (program.empty())
    throw Error("there is no prof-rank-" + plain.kind +
                ", which runs collectives; build prof with MPI" +
                (plain.kind == "cuda" ? " and NCCL" : ""));
  // Ranks that are not bound to cores of their own must not each take them all.
  int threads = getHostThreadCount();
  if (!std::getenv("OMP_NUM_THREADS") &&
      threads == sysconf(_SC_NPROCESSORS_ONLN))
    threads = std::max(threads / rank.countOnHost, 1);
  return {plain.kind == "cpu" ? "cpu"
          : device.contains(':')
              ? device.str()
              : plain.kind + ":" + std::to_string(rank.getGpu()),
          "OMP_NUM_THREADS=" + std::to_string(threads) + " exec " +
              quoteForShell(program)};
}

std::string getOwnFolder(const LaunchedRank &rank, StringRef folder) {
  return folder.str() + "/rank" + std::to_string(rank.number);
}

} // namespace mlir::prof
