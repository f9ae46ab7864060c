#include "prof/Targets/CPU/CpuBackend.h"

#include "Threads.h"
#include "Timers.h"
#include "prof/Support/Host.h"
#include "prof/Worker/DeviceLock.h"

#include <optional>

namespace mlir::prof::worker {
namespace {

class CpuBackend : public Backend {
public:
  CpuBackend() {
    undoOpenMpBinding();
    // Pinning narrows the affinity mask that the name is derived from.
    device.name = getHostDeviceName();
    startThreads();
  }

  DeviceInfo describe() override {
    device.kind = "cpu";
    device.model = getHostCpuModel();
    device.threads = getThreadCount();
    device.availableBytes = getHostAvailableBytes();
    device.libraries["llvm"] = Jit::describe();
    describeLibraries(device);
    if (std::string variables = describeThreadingVariables();
        !variables.empty())
      device.libraries["threading"] = variables;
    return device;
  }

  void precompile(const std::vector<Kernel> &kernels,
                  const Heartbeat &heartbeat) override {
    DeviceLock lock("cpu", heartbeat);
    jit.compile(kernels, heartbeat);
  }

  JobResult run(const Job &job, std::string_view payload, std::string &outputs,
                const Heartbeat &heartbeat) override {
    if (ranks)
      return runProgram(job, payload, outputs, heartbeat);
    DeviceLock lock("cpu", heartbeat);
    return lock.vouchFor(runProgram(job, payload, outputs, heartbeat));
  }

private:
  JobResult runProgram(const Job &job, std::string_view payload,
                       std::string &outputs, const Heartbeat &heartbeat) {
    Program program(job, payload, jit, arena, ranks.get(), heartbeat);
    if (job.timing == Job::Timing::Isolated)
      return timeIsolated(job, program, spare, heartbeat);

    auto runOnce = [&] {
      program.run([&](const Step &step) {
        program.launch(step);
        heartbeat();
      });
    };
    runOnce();
    for (int buffer : job.outputs) {
      int64_t bytes = job.buffers.at(buffer).bytes;
      outputs.append(program.getBuffers()[buffer], bytes);
    }
    if (job.timing == Job::Timing::EachLaunch)
      return timeEachLaunch(job, program, heartbeat);
    if (job.timing == Job::Timing::WholeProgram && ranks)
      return {JobResult::Status::Ok, "", {ranks->time(job.samples, runOnce)}};
    if (job.timing == Job::Timing::WholeProgram)
      return timeWholeProgram(job, program, heartbeat);
    return {};
  }

  DeviceInfo device;
  Jit jit;
  Arena arena, spare;
};

} // namespace

std::unique_ptr<Backend> createCpuBackend() {
  return std::make_unique<CpuBackend>();
}

} // namespace mlir::prof::worker
