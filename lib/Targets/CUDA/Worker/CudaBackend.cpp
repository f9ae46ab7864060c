#include "prof/Targets/CUDA/CudaBackend.h"

#include "GpuProgram.h"
#include "prof/Support/Host.h"
#include "prof/Worker/DeviceLock.h"

#include <array>
#include <cublasLt.h>
#include <cudnn.h>
#include <link.h>
#include <nvJitLink.h>

namespace mlir::prof::worker {

static std::string formatVersion(size_t version) {
  return std::to_string(version / 10000) + "." +
         std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

static void describeLibraries(DeviceInfo &device) {
  unsigned major = 0, minor = 0;
  nvJitLinkVersion(&major, &minor);
  device.libraries["nvjitlink"] =
      std::to_string(major) + "." + std::to_string(minor);
  device.libraries["cublaslt"] = formatVersion(cublasLtGetVersion());
  device.libraries["cudnn"] = formatVersion(cudnnGetVersion());
  for (const char *name :
       {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION",
        "CUBLAS_EMULATE_DOUBLE_PRECISION", "CUBLAS_EMULATION_STRATEGY"})
    if (const char *value = std::getenv(name))
      device.libraries[name] = value;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *files) {
        std::string_view path = info->dlpi_name;
        if (path.find("/libcu") != path.npos ||
            path.find("/libnv") != path.npos)
          static_cast<std::vector<std::string> *>(files)->emplace_back(path);
        return 0;
      },
      &device.files);
}

namespace {

class CudaBackend : public Backend {
public:
  CudaBackend(const cudaDeviceProp &properties, const std::string &pciBusId,
              bool useCupti)
      : lockName("cuda-" + pciBusId), gpu(properties, pciBusId, useCupti) {
    device.name = makeDeviceName("cuda", properties.name);
    device.kind = "cuda";
    device.model = properties.name;
    device.threads = properties.multiProcessorCount;
    device.computeCapability = 10 * properties.major + properties.minor;
    device.nativeBf16 = properties.major >= 8;
    device.availableBytes = getAvailableDeviceBytes();
    device.totalBytes = static_cast<int64_t>(properties.totalGlobalMem);
    device.libraries["timer"] = gpu.profiler.getTimerName();
    if (!gpu.clocks.driverVersion.empty())
      device.libraries["driver"] = gpu.clocks.driverVersion;
    describeLibraries(device);
  }

  DeviceInfo describe() override { return device; }

  void precompile(const std::vector<Kernel> &kernels,
                  const Heartbeat &heartbeat) override {
    gpu.modules.compile(kernels, heartbeat);
  }

  JobResult run(const Job &job, std::string_view payload, std::string &outputs,
                const Heartbeat &heartbeat) override {
    checkJob(job);
    gpu.modules.compile(job.kernels, heartbeat);
    std::optional<DeviceLock> lock;
    if (!ranks)
      lock.emplace(lockName, heartbeat, job.timing != Job::Timing::None);
    gpu.ranks = ranks.get();
    try {
      JobResult result = runProgram(job, payload, outputs, heartbeat);
      return lock ? lock->vouchFor(result) : result;
    } catch (const std::bad_alloc &) {
      synchronize();
      gpu.buffers.release();
      gpu.workspace.release();
      throw;
    } catch (const Error &) {
      // A library's failure may hide a sticky error, which this brings out.
      synchronize();
      throw;
    }
  }

private:
  JobResult runProgram(const Job &job, std::string_view payload,
                       std::string &outputs, const Heartbeat &heartbeat);

  DeviceInfo device;
  std::string lockName;
  Gpu gpu;
};

} // namespace

JobResult CudaBackend::runProgram(const Job &job, std::string_view payload,
                                  std::string &outputs,
                                  const Heartbeat &heartbeat) {
  GpuProgram program(job, payload, gpu, heartbeat);
  if (!program.refusedKernels.empty())
    return {JobResult::Status::Refused,
            "the library has no kernel for this type and shape",
            {},
            program.refusedKernels};
  if (job.timing == Job::Timing::Isolated)
    return timeIsolated(program, heartbeat);

  program.run([&](const Step &step) {
    program.launchAndRead(step, heartbeat);
    heartbeat();
  });
  synchronize();
  for (int buffer : job.outputs) {
    size_t start = outputs.size();
    outputs.resize(start + job.buffers[buffer].bytes);
    copyToHost(&outputs[start], program.buffers[buffer],
               outputs.size() - start);
  }
  if (job.timing == Job::Timing::EachLaunch)
    return timeEachLaunch(program, heartbeat);
  if (job.timing == Job::Timing::WholeProgram)
    return timeWholeProgram(program, heartbeat);
  return {};
}

std::unique_ptr<Backend> createCudaBackend(int device, bool useCupti) {
  selectDevice(device);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "describing the GPU");
  constexpr int kOldest = 75;
  if (10 * properties.major + properties.minor < kOldest)
    throw Error(std::string(properties.name) +
                " is older than sm_75, which the kernels need");
  std::array<char, 32> pciBusId{};
  check(cudaDeviceGetPCIBusId(pciBusId.data(), pciBusId.size(), device),
        "describing the GPU");
  return std::make_unique<CudaBackend>(properties, pciBusId.data(), useCupti);
}

} // namespace mlir::prof::worker
