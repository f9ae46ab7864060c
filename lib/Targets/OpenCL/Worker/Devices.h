// Finding OpenCL devices, and what their errors mean.

#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_DEVICES_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_DEVICES_H

#include "../Architecture.h"

#include <CL/opencl.hpp>

namespace mlir::prof::opencl {

/// Those of every platform, in the order of their numbers. Throws `Error` if
/// there are none.
std::vector<cl::Device> listDevices();
/// Throws `Error`, which lists the devices that there are.
cl::Device findDevice(int number);

/// Such as "opencl:0  Radeon RX 7600 (AMD Accelerated Parallel Processing)".
std::string describeDevice(int number, const cl::Device &device);
Architecture getArchitecture(const cl::Device &device);
bool hasExtension(const cl::Device &device, const std::string &name);
/// The lock that every worker on this hardware takes, whatever its target.
std::string getLockName(const cl::Device &device, int number);

/// Throws `std::bad_alloc` if memory ran out, `FatalError` if the queue is of
/// no more use, and otherwise `Error`.
[[noreturn]] void fail(cl_int status, const std::string &activity);

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_DEVICES_H
