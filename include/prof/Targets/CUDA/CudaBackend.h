// The worker's side of the CUDA target.

#ifndef PROF_TARGETS_CUDA_CUDABACKEND_H
#define PROF_TARGETS_CUDA_CUDABACKEND_H

#include "prof/Worker/Server.h"

namespace mlir::prof::worker {

/// Throws `Error` if there is no driver, no device, or none of that number.
std::unique_ptr<Backend> createCudaBackend(int device, bool useCupti);

/// The JSON from which cuDNN can plan for that GPU on a machine without it.
std::string describeForCudnn(int device);

/// The engines that the worker would time on the described GPU. It needs none.
std::vector<int64_t> planConvolution(const ConvCall &call,
                                     const std::string &description);

} // namespace mlir::prof::worker

#endif // PROF_TARGETS_CUDA_CUDABACKEND_H
