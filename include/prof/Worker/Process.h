// Starting, watching and ending a worker process.

#ifndef PROF_WORKER_PROCESS_H
#define PROF_WORKER_PROCESS_H

#include <string>
#include <sys/types.h>

namespace mlir::prof::worker {

/// A shell command whose standard input and output are a socket. It ends,
/// with its children, when this object or this process does.
class Process {
public:
  explicit Process(const std::string &command);
  Process(const Process &) = delete;
  Process &operator=(const Process &) = delete;
  ~Process();

  int getSocket() const { return socket; }

  /// Gives the process a moment to end, and says how it did.
  std::string describeExit() const;

private:
  pid_t pid = -1;
  int socket = -1;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_PROCESS_H
