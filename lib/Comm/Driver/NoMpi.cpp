// Built in place of Mpi.cpp without MPI. One GPU can still check NCCL's calls.

#include "prof/Comm/Transport.h"
#include "prof/Support/Error.h"
#include "prof/Support/Host.h"

namespace mlir::prof::comm {

bool World::hasMpi() { return false; }
World::World() {
  if (getLaunchedRankCount() > 1)
    throw Error("prof was built without MPI, which joins a launcher's ranks");
}
void World::barrier() const {}
std::vector<double> World::gather(double value) const { return {value}; }
std::vector<std::string> World::gather(const std::string &text) const {
  return {text};
}
void World::finish() const {}

std::unique_ptr<Transport> createMpiTransport(int) {
  throw Error(
      "prof was built without MPI; install libopenmpi-dev and build it again");
}

} // namespace mlir::prof::comm
