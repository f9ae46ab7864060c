#include "prof/Support/CommandLine.h"
#include "prof/Targets/CUDA/CudaBackend.h"

using namespace mlir::prof;
using namespace mlir::prof::worker;

int main(int argc, char **argv) {
  CommandLine line("prof-rank-cuda",
                   "The worker that prof-run starts under a launcher.");
  int device = 0;
  line.add_option("--device", device,
                  "The GPU, as CUDA counts them (default: 0)")
      ->check(isAtLeast(0));
  auto create = [&] {
    std::unique_ptr<Communicator> ranks = createNcclCommunicator();
    std::unique_ptr<Backend> backend =
        createCudaBackend(device, /*useCupti=*/false);
    backend->ranks = std::move(ranks);
    return backend;
  };
  return line.run(argc, argv, [&] { return serve(create); });
}
