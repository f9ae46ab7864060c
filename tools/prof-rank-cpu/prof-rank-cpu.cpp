#include "prof/Support/CommandLine.h"
#include "prof/Targets/CPU/CpuBackend.h"

using namespace mlir::prof;
using namespace mlir::prof::worker;

int main(int argc, char **argv) {
  CommandLine line("prof-rank-cpu",
                   "The worker that prof-run starts under a launcher.");
  auto create = [&] {
    std::unique_ptr<Communicator> ranks = createMpiCommunicator();
    std::unique_ptr<Backend> backend = createCpuBackend();
    backend->ranks = std::move(ranks);
    return backend;
  };
  return line.run(argc, argv, [&] { return serve(create); });
}
