#ifndef PROF_LIB_WORKER_RANKS_MPICOMMUNICATOR_H
#define PROF_LIB_WORKER_RANKS_MPICOMMUNICATOR_H

#include "prof/Worker/Communicator.h"

#include <deque>
#include <mpi.h>

namespace mlir::prof::worker {

/// MPI's default handler ends the whole job on an error.
class MpiCommunicator : public Communicator {
public:
  MpiCommunicator();

  void exchange(const ExchangeCall &call, const char *from, char *to,
                void *stream) override;
  Timing time(int samples, const std::function<void()> &run) override;
  bool leave(const std::string &label) override;

protected:
  /// Its members, which alone take part in making it, are numbered in order.
  MPI_Comm getGroup(const std::vector<int> &members);

  int rank = 0, size = 1;

private:
  /// A send's own copy of its data, since the program reuses the buffer.
  struct Outgoing {
    std::vector<char> data;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void startSend(const ExchangeCall &call, const char *from);
  void finishSends();

  std::deque<Outgoing> outgoing;
  std::map<std::vector<int>, MPI_Comm> groups;
  std::map<std::pair<std::string, std::string>, MPI_Op> narrowOps;
};

} // namespace mlir::prof::worker

#endif // PROF_LIB_WORKER_RANKS_MPICOMMUNICATOR_H
