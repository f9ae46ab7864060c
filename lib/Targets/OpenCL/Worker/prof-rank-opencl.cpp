#include "OpenCLBackend.h"
#include "prof/Support/CommandLine.h"

using namespace mlir::prof;

int main(int argc, char **argv) {
  CommandLine line("prof-rank-opencl",
                   "The worker that prof-run starts under a launcher.");
  int device = 0;
  line.add_option("--device", device, "The device's number")
      ->check(isAtLeast(0));
  auto create = [&] {
    std::unique_ptr<worker::Communicator> ranks =
        worker::createMpiCommunicator();
    std::unique_ptr<worker::Backend> backend = opencl::createBackend(device);
    backend->ranks = std::move(ranks);
    return backend;
  };
  return line.run(argc, argv, [&] { return worker::serve(create); });
}
