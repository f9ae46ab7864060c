#include "ClockMonitor.h"

#include <array>
#include <dlfcn.h>

namespace mlir::prof::worker {

ClockMonitor::ClockMonitor(const std::string &pciBusId) {
  // It comes with the driver, and its header with neither that nor the wheels.
  void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return;
  auto call = [&](const char *name, auto... arguments) {
    auto *function =
        reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name));
    return function && function(arguments...) == 0;
  };
  // NVML numbers GPUs differently from CUDA.
  if (!call("nvmlInit_v2") ||
      !call("nvmlDeviceGetHandleByPciBusId_v2", pciBusId.c_str(), &device))
    return;
  std::array<char, 80> version{};
  if (call("nvmlSystemGetDriverVersion", version.data(),
           unsigned{version.size()}))
    driverVersion = version.data();
  for (const char *name : {"nvmlDeviceGetCurrentClocksEventReasons",
                           "nvmlDeviceGetCurrentClocksThrottleReasons"})
    if (!getReasons)
      getReasons = reinterpret_cast<decltype(getReasons)>(dlsym(library, name));
}

ClockLimits ClockMonitor::read() const {
  constexpr unsigned kPowerCap = 0x4, kHardwareOrThermal = 0xe8;
  unsigned long long reasons = 0;
  if (!getReasons || getReasons(device, &reasons) != 0)
    return {};
  return {(reasons & kPowerCap) != 0, (reasons & kHardwareOrThermal) != 0};
}

} // namespace mlir::prof::worker
