// What a worker needs of MPI or NCCL to run as one rank of several.

#ifndef PROF_WORKER_COMMUNICATOR_H
#define PROF_WORKER_COMMUNICATOR_H

#include "prof/Support/Error.h"
#include "prof/Worker/Protocol.h"

#include <functional>
#include <memory>

namespace mlir::prof::worker {

/// Joins a worker to the other ranks of a run. Every rank makes each call.
class Communicator {
public:
  virtual ~Communicator() = default;

  /// On a GPU it only queues the work, on `stream`.
  virtual void exchange(const ExchangeCall &call, const char *from, char *to,
                        void *stream) = 0;

  /// Starts each run on all ranks together, and takes the slowest.
  virtual Timing time(int samples, const std::function<void()> &run) = 0;

  /// Ends the ranks' cooperation. Returns whether no lower rank has this label.
  virtual bool leave(const std::string &label) = 0;
};

inline Communicator &requireRanks(Communicator *ranks) {
  if (!ranks)
    throw Error(
        "this job has collectives, and the worker is not one of several ranks");
  return *ranks;
}

/// For host memory, and for a GPU's. Both join the launcher's ranks through
/// MPI.
std::unique_ptr<Communicator> createMpiCommunicator();
std::unique_ptr<Communicator> createNcclCommunicator();

} // namespace mlir::prof::worker

#endif // PROF_WORKER_COMMUNICATOR_H
