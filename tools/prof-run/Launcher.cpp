#include "Launcher.h"

#include "prof/Support/Error.h"
#include "prof/Support/Host.h"
#include "prof/Worker/Process.h"

#include <unistd.h>

namespace mlir::prof {

static int readVariable(ArrayRef<const char *> names, int otherwise) {
  for (const char *name : names)
    if (const char *text = std::getenv(name);
        text && !StringRef(text).getAsInteger(10, otherwise))
      break;
  return otherwise;
}

std::optional<Launch> Launch::detect() {
  Launch launch{
      {readVariable({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}, 0),
       getLaunchedRankCount()},
      readVariable(
          {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"},
          0),
      readVariable({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                    "SLURM_NTASKS_PER_NODE"},
                   1)};
  return launch.rank.count > 1 ? std::optional(launch) : std::nullopt;
}

WorkerChoice Launch::chooseWorker(StringRef device,
                                  Diagnostics &diagnostics) const {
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
    threads = std::max(threads / std::max(countOnHost, 1), 1);
  // A scheduler may show each rank only its own GPU.
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  int gpu = visible && !StringRef(visible).contains(',') ? 0 : numberOnHost;
  return {plain.kind == "cpu"    ? "cpu"
          : device.contains(':') ? device.str()
                                 : "cuda:" + std::to_string(gpu),
          "OMP_NUM_THREADS=" + std::to_string(threads) + " exec " +
              worker::quoteForShell(program)};
}

std::string Launch::getOwnFolder(StringRef folder) const {
  return folder.str() + "/rank" + std::to_string(rank.number);
}

} // namespace mlir::prof
