#include "Devices.h"

#include "prof/Worker/Server.h"

#include <map>

namespace mlir::prof::opencl {

std::vector<cl::Device> listDevices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0)
    throw Error("there is no OpenCL platform; install the device's OpenCL "
                "driver, or PoCL to run on the CPU");
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> devices;
  for (const cl::Platform &platform : platforms) {
    std::vector<cl::Device> own;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &own);
    devices.insert(devices.end(), own.begin(), own.end());
  }
  if (devices.empty())
    throw Error("the OpenCL platform '" +
                platforms[0].getInfo<CL_PLATFORM_NAME>() + "' has no device");
  return devices;
}

cl::Device findDevice(int number) {
  std::vector<cl::Device> devices = listDevices();
  if (number < std::ssize(devices))
    return devices[number];
  std::string listed;
  for (int other = 0; other < std::ssize(devices); ++other)
    listed += (other > 0 ? ", " : "") + describeDevice(other, devices[other]);
  throw Error("there is no OpenCL device " + std::to_string(number) +
              ", only " + listed);
}

std::string describeDevice(int number, const cl::Device &device) {
  return "opencl:" + std::to_string(number) + " " +
         device.getInfo<CL_DEVICE_NAME>() + " (" +
         cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>())
             .getInfo<CL_PLATFORM_NAME>() +
         ")";
}

Architecture getArchitecture(const cl::Device &device) {
  return {.isCpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0,
          .computeUnits =
              static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
          .maxGroupSize = static_cast<int>(
              std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                       device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>()[0])),
          .localKiB = static_cast<int>(
              device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>() >> 10),
          .hasDoubles = hasExtension(device, "cl_khr_fp64")};
}

bool hasExtension(const cl::Device &device, const std::string &name) {
  return (" " + device.getInfo<CL_DEVICE_EXTENSIONS>() + " ")
             .find(" " + name + " ") != std::string::npos;
}

std::string getLockName(const cl::Device &device, int number) {
  if (getArchitecture(device).isCpu)
    return "cpu";
  constexpr cl_uint kNvidia = 0x10de;
  if (device.getInfo<CL_DEVICE_VENDOR_ID>() != kNvidia ||
      !hasExtension(device, "cl_khr_pci_bus_info"))
    return "opencl-" + std::to_string(number);
  cl_device_pci_bus_info_khr bus{};
  device.getInfo(CL_DEVICE_PCI_BUS_INFO_KHR, &bus);
  std::array<char, 48> name{};
  std::snprintf(name.data(), name.size(), "cuda-%04X:%02X:%02X.%X",
                bus.pci_domain, bus.pci_bus, bus.pci_device, bus.pci_function);
  return name.data();
}

void fail(cl_int status, const std::string &activity) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
      status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE)
    throw std::bad_alloc();
  static const std::map<cl_int, const char *> harmless{
      {CL_BUILD_PROGRAM_FAILURE, "a program does not build"},
      {CL_COMPILER_NOT_AVAILABLE, "the driver has no compiler"},
      {CL_INVALID_KERNEL_NAME, "the code lacks that kernel"},
      {CL_INVALID_ARG_INDEX, "the kernel takes fewer arguments"},
      {CL_INVALID_KERNEL_ARGS, "the kernel takes more arguments"},
      {CL_INVALID_WORK_GROUP_SIZE,
       "the work-group is too large for the device"},
      {CL_INVALID_WORK_ITEM_SIZE, "the work-group is too large for the device"},
      {CL_INVALID_GLOBAL_WORK_SIZE, "the grid is too large for the device"}};
  std::string message =
      activity + " failed with OpenCL error " + std::to_string(status);
  if (auto found = harmless.find(status); found != harmless.end())
    throw Error(message + ": " + found->second);
  // Drivers report a kernel's fault under several codes, and some of their own.
  throw worker::FatalError(message);
}

} // namespace mlir::prof::opencl
