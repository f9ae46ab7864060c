#include "Modules.h"

#include "prof/Support/Host.h"

#include <array>
#include <atomic>
#include <climits>
#include <nvJitLink.h>
#include <thread>

namespace mlir::prof::worker {

void Modules::assemble(const std::string &ptx, Module &module) const {
  std::string architecture = "-arch=sm_" + std::to_string(computeCapability);
  std::array options{architecture.c_str()};
  nvJitLinkHandle linker = nullptr;
  size_t size = 0;
  nvJitLinkResult created =
      nvJitLinkCreate(&linker, options.size(), options.data());
  if (created == NVJITLINK_ERROR_UNRECOGNIZED_OPTION) {
    // The GPU is newer than nvJitLink, so the driver compiles the PTX as it
    // loads it.
    module.cubin.assign(ptx.c_str(), ptx.c_str() + ptx.size() + 1);
  } else if (created == NVJITLINK_SUCCESS &&
             // Completing succeeds even after adding has failed.
             nvJitLinkAddData(linker, NVJITLINK_INPUT_PTX, ptx.c_str(),
                              ptx.size() + 1, "kernel") == NVJITLINK_SUCCESS &&
             nvJitLinkComplete(linker) == NVJITLINK_SUCCESS &&
             nvJitLinkGetLinkedCubinSize(linker, &size) == NVJITLINK_SUCCESS) {
    module.cubin.resize(size);
    nvJitLinkGetLinkedCubin(linker, module.cubin.data());
  } else {
    std::string log;
    if (linker &&
        nvJitLinkGetErrorLogSize(linker, &size) == NVJITLINK_SUCCESS) {
      log.resize(size + 1);
      nvJitLinkGetErrorLog(linker, log.data());
    }
    module.problem =
        "its PTX does not assemble with " + architecture + ": " +
        log.substr(0, log.find_first_of(std::string_view("\n\0", 2)));
  }
  if (linker)
    nvJitLinkDestroy(&linker);
}

void Modules::compile(const std::vector<Kernel> &kernels,
                      const Heartbeat &heartbeat) {
  std::vector<std::pair<const std::string, Module> *> fresh;
  for (const Kernel &kernel : kernels)
    if (!kernel.code.empty() && !modules.contains(kernel.code))
      fresh.push_back(&*modules.try_emplace(kernel.code).first);
  std::atomic<size_t> next = 0;
  auto work = [&](const Heartbeat &progress) {
    for (size_t i = next++; i < fresh.size(); i = next++) {
      assemble(fresh[i]->first, fresh[i]->second);
      progress();
    }
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 <
         std::min<size_t>(getHostThreadCount(), fresh.size()))
    helpers.emplace_back([&] { work([] {}); });
  work(heartbeat);
}

cudaKernel_t Modules::getFunction(const std::string &ptx,
                                  const std::string &name) {
  auto [entry, isNew] = modules.try_emplace(ptx);
  Module &module = entry->second;
  if (isNew)
    assemble(ptx, module);
  if (!module.problem.empty())
    throw Error(module.problem);
  if (!module.library)
    check(cudaLibraryLoadData(&module.library, module.cubin.data(), nullptr,
                              nullptr, 0, nullptr, nullptr, 0),
          "loading a kernel");
  cudaKernel_t function = nullptr;
  check(cudaLibraryGetKernel(&function, module.library, name.c_str()),
        "looking up a kernel");
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, function), "loading a kernel");
  return function;
}

void launchFunction(cudaKernel_t function, const GridCall &call,
                    std::span<char *const> pointers) {
  if (call.blocks > INT_MAX)
    throw Error("its grid has more blocks than a GPU takes");
  std::vector<void *> parameters;
  parameters.reserve(call.arguments.size() + pointers.size());
  for (const int64_t &argument : call.arguments)
    parameters.push_back(const_cast<int64_t *>(&argument));
  for (char *const &pointer : pointers)
    parameters.push_back(static_cast<void *>(const_cast<char **>(&pointer)));
  check(cudaLaunchKernel(function, dim3(call.blocks), dim3(call.threads),
                         parameters.data(), 0, getStream()),
        "launching a kernel");
}

} // namespace mlir::prof::worker
