// The command line that all workers share.

#ifndef PROF_WORKER_WORKERMAIN_H
#define PROF_WORKER_WORKERMAIN_H

#include "prof/Support/CommandLine.h"
#include "prof/Worker/Server.h"

namespace mlir::prof::worker {

/// The options that every worker has. A worker may add its own.
class WorkerCommandLine : public CommandLine {
public:
  explicit WorkerCommandLine(const std::string &program);

  /// Speaks the protocol, or with `--jobs` has a copy of this program do so,
  /// which gets `arguments`. Returns the exit status.
  int runWorker(const std::function<std::unique_ptr<Backend>()> &createBackend,
                const std::string &arguments = "") const;

  std::string jobsPath, resultsPath;
  int timeoutSeconds = 60;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_WORKERMAIN_H
