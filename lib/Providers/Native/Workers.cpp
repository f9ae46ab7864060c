#include "prof/Providers/Native/Workers.h"
#include "prof/Cost/DeviceDescription.h"

#include "prof/Support/Error.h"
#include "prof/Support/Host.h"
#include "prof/Worker/Process.h"

#include "prof/Support/Text.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>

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

static std::string findObstacle(const TargetBackend &backend) {
  return backend.findObstacle(!findLocalWorker(backend.kind).empty());
}

Environment getEnvironment(const worker::DeviceInfo &device) {
  return {device.name, device.kind, device.model, device.threads,
          device.libraries};
}

void WorkerChoice::chooseLocalDevice() {
  for (const auto &backend : getTargets()) {
    if (!backend->isPreferred)
      continue;
    std::string obstacle = findObstacle(*backend);
    if (obstacle.empty()) {
      kind = backend->kind;
      fallbackReason.clear();
      return;
    }
    fallbackReason += (fallbackReason.empty() ? "" : ", and ") + obstacle;
  }
  kind = "cpu";
}

WorkerChoice::WorkerChoice(StringRef device, StringRef command)
    : isAuto(device == "auto"), command(command) {
  if (isAuto) {
    if (isLocal())
      chooseLocalDevice();
    return;
  }
  auto [prefix, number] = device.split(':');
  if (const TargetBackend *backend = findTarget(prefix);
      backend && (backend->isGpu || prefix == device)) {
    kind = prefix;
    if (prefix != device && number.getAsInteger(10, index))
      throw Error("device '" + device.str() + "' is malformed; a GPU is " +
                  kind + ":0, " + kind + ":1 and so on");
    return;
  }
  name = device;
  // A device's name starts with its kind.
  if (StringRef own = device.split('-').first; isLocal())
    kind = findTarget(own) ? own : "cpu";
}

bool WorkerChoice::isGpu() const {
  const TargetBackend *backend = findTarget(kind);
  return backend && backend->isGpu;
}

std::string WorkerChoice::getFrameworkCommand() const {
  std::string own = command;
  if (own.empty()) {
    std::string path = findLocalWorker(framework);
    if (path.empty())
      throw Error("prof-worker-" + framework +
                  " is neither beside this program nor on PATH; give its "
                  "command with worker=");
    own = "exec " + quoteForShell(path);
  }
  return own + " --device " +
         (isGpu()        ? kind + ":" + std::to_string(index)
          : kind.empty() ? "auto"
                         : kind) +
         (framework == "pytorch" ? " --threads " + std::to_string(threads)
                                 : "");
}

std::string WorkerChoice::getCommand() const {
  if (!framework.empty())
    return getFrameworkCommand();
  std::string arguments = index > 0 ? " --device " + std::to_string(index) : "";
  if (!isLocal())
    return command + arguments;
  if (std::string path = findLocalWorker(kind); !path.empty())
    return "exec " + quoteForShell(path) + arguments;
  throw Error(findObstacle(*findTarget(kind)));
}

void WorkerChoice::explainFallback(Diagnostics &diagnostics) {
  if (!fallbackReason.empty())
    diagnostics.note("using the CPU, as " + std::exchange(fallbackReason, ""));
}

std::unique_ptr<worker::Client> WorkerChoice::start(double timeoutSeconds,
                                                    Diagnostics &diagnostics) {
  explainFallback(diagnostics);
  std::string asked = name;
  if (asked.empty())
    asked = isGpu() ? kind + ":" + std::to_string(index) : kind;
  std::string unavailable = "device '" + asked + "' is not available: ";
  std::unique_ptr<worker::Client> client;
  try {
    client = std::make_unique<worker::Client>(getCommand(), timeoutSeconds);
    client->getDevice();
  } catch (const Error &error) {
    if (!isGpu())
      throw;
    if (!isAuto)
      throw Error(unavailable + error.what() +
                  (framework.empty()
                       ? ". Use device=cpu, or reach a GPU elsewhere with "
                         "worker= or job-file="
                       : ". Use a built-in device such as h100, or reach a GPU "
                         "elsewhere with worker="));
    fallbackReason = error.what();
    kind = "cpu";
    return start(timeoutSeconds, diagnostics);
  }
  const worker::DeviceInfo &device = client->getDevice();
  if ((!name.empty() && name != device.name) ||
      (!kind.empty() && kind != device.kind))
    throw Error(
        unavailable + "the worker runs on " + device.name +
        ". Use device=" + device.kind + ", a built-in device (" +
        DeviceDescription::listBuiltIn() +
        "), a description FILE.json, or execute=never for stored times");
  return client;
}

std::string WorkerChoice::getIdentity() const {
  std::string identity =
      getHostDeviceName() + "|" + std::to_string(kCodegenVersion) + "|" +
      (isLocal() ? getFileStamp(findLocalWorker(kind)) : command) + "|" +
      std::to_string(index);
  if (std::string variables = describeThreadingVariables(); !variables.empty())
    identity += "|" + variables;
  if (!framework.empty()) {
    for (const char *variable :
         {"PROF_PYTHON", "PATH", "PYTHONPATH", "GLIBC_TUNABLES"})
      identity.append("|").append(std::getenv(variable) ? std::getenv(variable)
                                                        : "");
    identity += "|" + framework + " " + std::to_string(threads);
    if (const char *flags = std::getenv("XLA_FLAGS");
        flags && framework == "xla")
      identity.append("|").append(flags);
  }
  if (isGpu())
    identity += "|" + findTarget(kind)->describeLocalDevices();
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

} // namespace mlir::prof
