#include "Compiler.h"

#include <sstream>

namespace mlir::prof::opencl {

Compiler::Compiler(const Queue &queue) : queue(queue) {
  // As on the other devices. OpenCL's default may be 2.5 ulp off.
  if (queue.device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() &
      CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  // The default language, 1.2, has no sub-groups.
  if (hasExtension(queue.device, "cl_khr_subgroup_shuffle"))
    options += queue.device.getInfo<CL_DEVICE_VERSION>().starts_with("OpenCL 2")
                   ? " -cl-std=CL2.0"
                   : " -cl-std=CL3.0";
}

static std::string findComplaint(const std::string &log) {
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);)
    if (line.find("error") != std::string::npos)
      return line;
  return log.substr(0, log.find('\n'));
}

Compiler::Built Compiler::build(const std::string &code) const {
  Built built{cl::Program(queue.context, code)};
  try {
    built.program.build(options.c_str());
  } catch (const cl::BuildError &) {
    built.problem =
        "its OpenCL C does not build: " +
        findComplaint(
            built.program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(queue.device));
  }
  queue.heartbeat();
  return built;
}

static std::string renameFunctions(const worker::Kernel &kernel,
                                   const std::string &suffix) {
  std::ostringstream before, after;
  for (const worker::Stage &stage : kernel.stages)
    if (const auto *grid = std::get_if<worker::GridCall>(&stage.call)) {
      before << "#define " << grid->function << " " << grid->function << suffix
             << "\n";
      after << "\n#undef " << grid->function << "\n";
    }
  return before.str() + kernel.code + after.str();
}

void Compiler::buildTogether(std::span<const worker::Kernel> kernels) {
  // The client hears nothing during a build.
  constexpr size_t kMostKernels = 32;
  std::unordered_map<std::string, std::string> suffixes;
  std::string joined;
  for (const worker::Kernel &kernel : kernels) {
    std::string suffix = "_" + std::to_string(suffixes.size());
    if (!kernel.code.empty() && !programs.contains(kernel.code) &&
        suffixes.emplace(kernel.code, suffix).second)
      joined += renameFunctions(kernel, suffix);
    if (suffixes.size() < kMostKernels && &kernel != &kernels.back())
      continue;
    if (suffixes.size() > 1)
      if (Built built = build(joined); built.problem.empty())
        for (const auto &[code, own] : suffixes)
          programs.emplace(code, Built{built.program, own});
    suffixes.clear();
    joined.clear();
  }
}

cl::Kernel Compiler::getKernel(const std::string &code,
                               const std::string &name) {
  if (!programs.contains(code))
    programs.emplace(code, build(code));
  const Built &built = programs.at(code);
  if (!built.problem.empty())
    throw Error(built.problem);
  return {built.program, (name + built.suffix).c_str()};
}

} // namespace mlir::prof::opencl
