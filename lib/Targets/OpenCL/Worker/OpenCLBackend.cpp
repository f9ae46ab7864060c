#include "OpenCLBackend.h"

#include "Program.h"
#include "prof/Support/Host.h"
#include "prof/Worker/DeviceLock.h"
#include "prof/Worker/Sampler.h"
#include "prof/Worker/Stopwatch.h"

#include <link.h>

namespace mlir::prof::opencl {

using namespace worker;

/// Turns the bindings' exceptions into prof's.
template <typename Function>
static auto translatingErrors(const Function &function) {
  try {
    return function();
  } catch (const cl::Error &error) {
    fail(error.err(), error.what());
  }
}

/// Drivers' libraries have no common name, so this lists all that are loaded.
static std::vector<std::string> listLoadedFiles() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *found) {
        if (info->dlpi_name[0] == '/')
          static_cast<std::vector<std::string> *>(found)->emplace_back(
              info->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

static JobResult timeWholeProgram(Program &program, Communicator *ranks) {
  auto runOnce = [&] {
    // A loop of many trips must not queue them all.
    constexpr int kLaunchesPerWait = 1024;
    Stopwatch watch;
    int launches = 0;
    program.run([&](const Step &step) {
      program.launch(step);
      if (++launches % kLaunchesPerWait == 0)
        program.wait();
    });
    program.wait();
    return watch.getMicroseconds();
  };
  if (ranks)
    return {
        JobResult::Status::Ok, "", {ranks->time(program.job.samples, runOnce)}};
  Sampler sampler(program.job.samples, program.job.budgetSeconds);
  for (Stopwatch sampling; !sampler.isDone(sampling.getSeconds());)
    sampler.add(runOnce(), /*disturbed=*/false);
  return {JobResult::Status::Ok, "", {sampler.summarize()}};
}

namespace {

class OpenCLBackend : public Backend {
public:
  OpenCLBackend(const cl::Device &own, int number,
                const std::string &architecture)
      : lockName(getLockName(own, number)), session(own) {
    Architecture limits = getArchitecture(own);
    device.kind = "opencl";
    device.model = own.getInfo<CL_DEVICE_NAME>();
    device.threads = limits.computeUnits;
    // One processor's name serves for hosts of every size.
    device.name = makeDeviceName(
        device.kind,
        device.model +
            (limits.isCpu ? " " + std::to_string(device.threads) + "t" : ""));
    device.architecture =
        Architecture::parse(architecture.empty() ? limits.format()
                                                 : architecture)
            .format();
    device.availableBytes = session.memory.getAvailableBytes();
    if (!own.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>())
      device.totalBytes =
          static_cast<int64_t>(own.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>());
    device.libraries = {
        {"clblast", getBlasVersion()},
        {"driver", own.getInfo<CL_DRIVER_VERSION>()},
        {"platform", cl::Platform(own.getInfo<CL_DEVICE_PLATFORM>())
                         .getInfo<CL_PLATFORM_NAME>()}};
    device.files = listLoadedFiles();
  }

  DeviceInfo describe() override { return device; }

  /// A driver's compiler may crash or hang, which must cost only its own
  /// kernel, so each is built in its job.
  void precompile(const std::vector<Kernel> &, const Heartbeat &) override {}

  JobResult run(const Job &job, std::string_view payload, std::string &outputs,
                const Heartbeat &heartbeat) override {
    checkJob(job);
    std::optional<DeviceLock> lock;
    if (!ranks)
      lock.emplace(lockName, heartbeat, job.timing != Job::Timing::None);
    session.ranks = ranks.get();
    session.queue.heartbeat = heartbeat;
    auto drain = [&] { translatingErrors([&] { session.queue.wait(); }); };
    try {
      JobResult result = translatingErrors(
          [&] { return runProgram(job, payload, outputs, heartbeat); });
      return lock ? lock->vouchFor(result) : result;
    } catch (const std::bad_alloc &) {
      drain();
      session.memory.release();
      throw;
    } catch (const FatalError &) {
      throw;
    } catch (const Error &) {
      drain();
      throw;
    }
  }

private:
  JobResult runProgram(const Job &job, std::string_view payload,
                       std::string &outputs, const Heartbeat &heartbeat) {
    Program program(job, payload, session);
    if (std::set<int> refused = program.runFirst(); !refused.empty())
      return {JobResult::Status::Refused,
              "CLBlast has no kernel for this type and shape",
              {},
              {refused.begin(), refused.end()}};
    if (job.timing == Job::Timing::Isolated)
      return timeIsolated(program, heartbeat);
    outputs = program.readOutputs();
    if (job.timing == Job::Timing::EachLaunch)
      return timeEachLaunch(program, heartbeat);
    if (job.timing == Job::Timing::WholeProgram)
      return timeWholeProgram(program, ranks.get());
    return {};
  }

  DeviceInfo device;
  std::string lockName;
  Session session;
};

} // namespace

std::unique_ptr<Backend> createBackend(int device,
                                       const std::string &architecture) {
  return translatingErrors([&] {
    return std::make_unique<OpenCLBackend>(findDevice(device), device,
                                           architecture);
  });
}

std::string describeDevices() {
  return translatingErrors([] {
    std::string lines;
    int number = 0;
    for (const cl::Device &device : listDevices())
      lines += describeDevice(number++, device) + " " +
               getArchitecture(device).format() + "\n";
    return lines;
  });
}

} // namespace mlir::prof::opencl
