// From `device=` to a running worker process.

#ifndef PROF_PROVIDERS_NATIVE_WORKERS_H
#define PROF_PROVIDERS_NATIVE_WORKERS_H

#include "prof/Cost/CostRecord.h"
#include "prof/Support/Diagnostics.h"
#include "prof/Targets/Registry.h"
#include "prof/Worker/Client.h"

namespace mlir::prof {

/// The path of one of prof's programs; empty if it is not found.
std::string findProgram(const std::string &name);

/// What `device=` and `worker=` ask for.
class WorkerChoice {
public:
  /// With `auto`, it picks the first GPU if there is a driver. Throws `Error`
  /// for a malformed device.
  WorkerChoice(StringRef device, StringRef command);

  /// Throws `Error` unless the worker runs on the device. With `auto`, a GPU
  /// that fails gives way to the CPU.
  std::unique_ptr<worker::Client> start(double timeoutSeconds,
                                        Diagnostics &diagnostics);

  /// Notes once why `auto` chose the CPU, if it did.
  void explainFallback(Diagnostics &diagnostics);

  /// All that could change which worker answers, and how.
  std::string getIdentity() const;
  bool isGpu() const;
  bool isLocal() const { return command.empty(); }

  /// A registered target's; empty if any will do.
  std::string kind;
  /// Empty unless a device was asked for by its name.
  std::string name;
  bool isAuto = false;
  /// "pytorch" or "xla" for that framework's worker; empty for prof's own.
  std::string framework;
  /// PyTorch's, on a CPU.
  int64_t threads = 0;

private:
  void chooseLocalDevice();
  std::string getFrameworkCommand() const;
  std::string getCommand() const;

  std::string command;
  unsigned index = 0;
  std::string fallbackReason;
};

Environment getEnvironment(const worker::DeviceInfo &device);

} // namespace mlir::prof

#endif // PROF_PROVIDERS_NATIVE_WORKERS_H
