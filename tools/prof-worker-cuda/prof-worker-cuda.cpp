#include "prof/Support/Host.h"
#include "prof/Support/TextInput.h"
#include "prof/Targets/CUDA/CudaBackend.h"
#include "prof/Worker/JobFile.h"
#include "prof/Worker/WorkerMain.h"

#include <iostream>

using namespace mlir::prof;
using namespace mlir::prof::worker;

/// Returns the exit status: 1 if a convolution has no plan.
static int printPlans(const JobFile &jobs, const std::string &description) {
  int status = 0;
  for (const std::vector<Attempt> &entry : jobs.entries)
    for (const Kernel &kernel : entry[0].job.kernels)
      for (const Stage &stage : kernel.stages)
        if (const auto *conv = std::get_if<ConvCall>(&stage.call)) {
          std::vector<int64_t> engines = planConvolution(*conv, description);
          std::cout << nlohmann::json{{"label", entry[0].label},
                                      {"engines", engines}}
                    << "\n";
          status |= engines.empty();
        }
  return status;
}

int main(int argc, char **argv) {
  WorkerCommandLine line("prof-worker-cuda");
  int device = -1;
  std::string timer = "cupti", plan;
  bool describes = false;
  line.add_option("--device", device,
                  "The GPU, as CUDA counts them (default: 0, or for --jobs "
                  "under a launcher, the rank's own)")
      ->check(isAtLeast(0));
  line.add_option("--timer", timer, "Default: cupti, or events if it is taken")
      ->check(CLI::IsMember({"cupti", "events"}));
  line.add_flag("--print-cudnn-device", describes,
                "Print cuDNN's description of the GPU");
  line.add_option("--plan", plan,
                  "List cuDNN's engines for the convolutions of --jobs, on the "
                  "GPU that this file describes, or on this one for `local`")
      ->needs("--jobs");
  return line.run(argc, argv, [&] {
    if (device < 0)
      device = line.jobsPath.empty()
                   ? 0
                   : LaunchedRank::detect().value_or(LaunchedRank()).getGpu();
    if (describes) {
      std::cout << describeForCudnn(device) << "\n";
      return 0;
    }
    if (plan.empty())
      return line.runWorker(
          [&] { return createCudaBackend(device, timer == "cupti"); },
          " --device=" + std::to_string(device) + " --timer=" + timer);
    std::string description = plan == "local"
                                  ? describeForCudnn(device)
                                  : readTextFile(plan, /*maxBytes=*/1 << 20);
    return printPlans(JobFile::read(line.jobsPath), description);
  });
}
