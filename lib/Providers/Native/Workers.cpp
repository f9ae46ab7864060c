#include "prof/Providers/Native/Workers.h"

#include "prof/Support/Error.h"
#include "prof/Support/Host.h"
#include "prof/Support/Terminal.h"
#include "prof/Worker/Process.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>
#include <set>
#include <unistd.h>

namespace mlir::prof {

std::string findProgram(const std::string &name) {
  // In a plugin or a shared library, the programs lie beside that one's folder.
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&findProgram), &self);
  std::string own = getExecutableFolder(),
              library = llvm::sys::path::parent_path(
                            self.dli_fname ? self.dli_fname : "")
                            .str() +
                        "/../bin";
  auto path = llvm::sys::findProgramByName(name, {own, library});
  if (!path)
    path = llvm::sys::findProgramByName(name);
  return path ? *path : "";
}

static std::string findLocalWorker(const std::string &kind) {
  return findProgram("prof-worker-" + kind);
}

/// Why no GPU can be used, as far as that shows without starting a worker.
static std::string findGpuObstacle() {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!driver)
    return "there is no NVIDIA driver (libcuda.so.1 was not found)";
  dlclose(driver);
  return findLocalWorker("cuda").empty()
             ? "prof was built without CUDA, so there is no prof-worker-cuda"
             : "";
}

WorkerChoice::WorkerChoice(StringRef device, StringRef command)
    : isAuto(device == "auto"), command(command) {
  if (isAuto && isLocal()) {
    fallbackReason = findGpuObstacle();
    kind = fallbackReason.empty() ? "cuda" : "cpu";
  } else if (device == "cpu" || device == "cuda") {
    kind = device;
  } else if (StringRef number = device; number.consume_front("cuda:")) {
    kind = "cuda";
    if (number.getAsInteger(10, index))
      throw Error("device '" + device.str() +
                  "' is malformed; a GPU is cuda:0, cuda:1 and so on");
  } else if (!isAuto) {
    name = device;
    if (isLocal())
      kind = device.starts_with("cuda-") ? "cuda" : "cpu";
  }
}

std::string WorkerChoice::getCommand() const {
  std::string arguments = index > 0 ? " --device " + std::to_string(index) : "";
  if (!isLocal())
    return command + arguments;
  if (std::string path = findLocalWorker(kind); !path.empty())
    return "exec " + worker::quoteForShell(path) + arguments;
  throw Error(kind == "cuda" ? findGpuObstacle()
                             : "prof-worker-cpu is neither beside this program "
                               "nor on PATH; give its command with worker=");
}

void WorkerChoice::explainFallback() {
  if (!fallbackReason.empty())
    printNote("using the CPU, as " + std::exchange(fallbackReason, ""));
}

std::unique_ptr<worker::Client> WorkerChoice::start(double timeoutSeconds) {
  explainFallback();
  std::string asked = !name.empty()    ? name
                      : kind == "cuda" ? "cuda:" + std::to_string(index)
                                       : kind;
  std::string unavailable = "device '" + asked + "' is not available: ";
  std::unique_ptr<worker::Client> client;
  try {
    client = std::make_unique<worker::Client>(getCommand(), timeoutSeconds);
    client->getDevice();
  } catch (const Error &error) {
    if (kind != "cuda")
      throw;
    if (!isAuto)
      throw Error(unavailable + error.what() +
                  ". Use device=cpu, or reach a GPU elsewhere with worker= or "
                  "job-file=");
    fallbackReason = error.what();
    kind = "cpu";
    return start(timeoutSeconds);
  }
  const worker::DeviceInfo &device = client->getDevice();
  if ((!name.empty() && name != device.name) ||
      (!kind.empty() && kind != device.kind))
    throw Error(unavailable + "the worker runs on " + device.name +
                ". Use device=" + device.kind +
                ", or execute=never for stored times");
  return client;
}

/// Hosts that share a home folder and a CPU model may differ in their GPUs.
static std::string describeLocalGpus() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::set<std::string> models;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator gpu("/proc/driver/nvidia/gpus", error),
       end;
       gpu != end && !error; gpu.increment(error))
    if (auto text =
            llvm::MemoryBuffer::getFileAsStream(gpu->path() + "/information"))
      models.insert((*text)->getBuffer().split('\n').first.str());
  std::string description = host.data();
  for (const std::string &model : models)
    description += "|" + model;
  return description;
}

std::string WorkerChoice::getIdentity() const {
  std::string identity =
      getHostDeviceName() + "|" + std::to_string(kCodegenVersion) + "|" +
      (isLocal() ? getFileStamp(findLocalWorker(kind)) : command) + "|" +
      std::to_string(index);
  if (std::string variables = describeThreadingVariables(); !variables.empty())
    identity += "|" + variables;
  if (kind == "cuda")
    identity += "|" + describeLocalGpus();
  for (const char *variable :
       {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "OPENBLAS_CORETYPE",
        "PROF_EMULATE_BF16", "LD_LIBRARY_PATH", "LD_PRELOAD",
        "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_INJECTION64_PATH",
        "NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION",
        "CUBLAS_EMULATE_DOUBLE_PRECISION", "CUBLAS_EMULATION_STRATEGY"})
    if (const char *value = std::getenv(variable))
      identity += std::string("|") + variable + "=" + value;
  return identity;
}

Target getPortableTarget(StringRef kind, StringRef architecture) {
  Target target;
  if (kind != "cuda")
    return target;
  StringRef number = architecture.empty() ? "sm_80" : architecture;
  constexpr int kOldest = 75;
  if (!number.consume_front("sm_") ||
      number.getAsInteger(10, target.computeCapability) ||
      target.computeCapability < kOldest)
    throw Error("gpu-arch '" + architecture.str() +
                "' is not sm_75, sm_80, sm_90 or the like");
  return target;
}

} // namespace mlir::prof
