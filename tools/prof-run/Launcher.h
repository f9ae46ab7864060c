// What a rank of prof-run does differently under mpirun or srun.

#ifndef PROF_TOOLS_PROF_RUN_LAUNCHER_H
#define PROF_TOOLS_PROF_RUN_LAUNCHER_H

#include "prof/Providers/Native/Workers.h"
#include "prof/Support/Host.h"

namespace mlir::prof {

/// The worker for this rank: on a GPU, the one with its number on the host.
/// Throws `Error` if prof was built without MPI or NCCL.
WorkerChoice chooseWorker(const LaunchedRank &rank, StringRef device,
                          Diagnostics &diagnostics);

/// "rankN" inside `folder`.
std::string getOwnFolder(const LaunchedRank &rank, StringRef folder);

} // namespace mlir::prof

#endif // PROF_TOOLS_PROF_RUN_LAUNCHER_H
