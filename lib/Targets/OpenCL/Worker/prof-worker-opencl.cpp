#include "OpenCLBackend.h"
#include "prof/Support/Host.h"
#include "prof/Support/Text.h"
#include "prof/Worker/Process.h"
#include "prof/Worker/WorkerMain.h"

#include <iostream>

using namespace mlir::prof;

int main(int argc, char **argv) {
  worker::WorkerCommandLine line("prof-worker-opencl");
  int device = -1;
  std::string architecture;
  bool lists = false;
  line.add_option("--device", device,
                  "The device's number in --list (default: 0, or for --jobs "
                  "under a launcher, the rank's own)")
      ->check(isAtLeast(0));
  line.add_option(
      "--architecture", architecture,
      "Have kernels generated for these limits, and not the device's own");
  line.add_flag("--list", lists, "Print each device and its architecture");
  return line.run(argc, argv, [&] {
    if (lists) {
      std::cout << opencl::describeDevices();
      return 0;
    }
    if (device < 0)
      device = line.jobsPath.empty()
                   ? 0
                   : LaunchedRank::detect().value_or(LaunchedRank()).getGpu();
    return line.runWorker(
        [&] { return opencl::createBackend(device, architecture); },
        " --device=" + std::to_string(device) + " --architecture " +
            quoteForShell(architecture));
  });
}
