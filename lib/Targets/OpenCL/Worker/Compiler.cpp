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

cl::Kernel Compiler::getKernel(const std::string &code,
                               const std::string &name) {
  if (!programs.contains(code)) {
    Built built{cl::Program(queue.context, code)};
    try {
      built.program.build(options.c_str());
    } catch (const cl::BuildError &) {
      built.problem =
          "its OpenCL C does not build: " +
          findComplaint(
              built.program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(queue.device));
    }
    programs.emplace(code, std::move(built));
    queue.heartbeat();
  }
  const Built &built = programs.at(code);
  if (!built.problem.empty())
    throw Error(built.problem);
  return {built.program, name.c_str()};
}

} // namespace mlir::prof::opencl
