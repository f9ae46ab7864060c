// The worker's side of the OpenCL target.

#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_OPENCLBACKEND_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_OPENCLBACKEND_H

#include "prof/Worker/Server.h"

namespace mlir::prof::opencl {

/// Throws `Error` if there is no platform, or no device of that number. An
/// `architecture` replaces the device's own in what kernels are generated for.
std::unique_ptr<worker::Backend>
createBackend(int device, const std::string &architecture = "");

/// A line for each device.
std::string describeDevices();

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_OPENCLBACKEND_H
