#ifndef PROF_TOOLS_PROF_RUN_LAUNCHER_H
#define PROF_TOOLS_PROF_RUN_LAUNCHER_H

#include "prof/Conversion/Lowering.h"
#include "prof/Providers/Native/Workers.h"

namespace mlir::prof {

/// This process's place among those that mpirun or srun started.
struct Launch {
  /// None unless there are several.
  static std::optional<Launch> detect();

  /// The worker for this rank: on a GPU, the one with its number on the host.
  /// Throws `Error` if prof was built without MPI or NCCL.
  WorkerChoice chooseWorker(StringRef device, Diagnostics &diagnostics) const;

  /// "rankN" inside `folder`.
  std::string getOwnFolder(StringRef folder) const;

  Rank rank;
  int numberOnHost = 0, countOnHost = 1;
};

} // namespace mlir::prof

#endif // PROF_TOOLS_PROF_RUN_LAUNCHER_H
