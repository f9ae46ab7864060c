// The worker's end: it reads jobs and hands them to a device's backend.

#ifndef PROF_WORKER_SERVER_H
#define PROF_WORKER_SERVER_H

#include "prof/Support/Error.h"
#include "prof/Worker/Communicator.h"

#include <functional>
#include <memory>
#include <string_view>

namespace mlir::prof::worker {

/// Call it often during long work, outside timed regions: it tells the client
/// that the worker has not hung.
using Heartbeat = std::function<void()>;

/// A failure that leaves the device unusable to this process.
class FatalError : public Error {
public:
  using Error::Error;
};

/// The device-specific half of a worker. Methods throw `Error` on failure and
/// `std::bad_alloc` when memory runs out.
class Backend {
public:
  virtual ~Backend() = default;
  virtual DeviceInfo describe() = 0;
  virtual void precompile(const std::vector<Kernel> &kernels,
                          const Heartbeat &heartbeat) = 0;
  virtual JobResult run(const Job &job, std::string_view payload,
                        std::string &outputs, const Heartbeat &heartbeat) = 0;

  /// Null unless the worker is one of several ranks, which take no turns.
  std::unique_ptr<Communicator> ranks;
};

/// Answers requests on standard input and output until the client leaves.
/// If `createBackend` throws, the client is told why. Returns the exit status.
int serve(const std::function<std::unique_ptr<Backend>()> &createBackend);

} // namespace mlir::prof::worker

#endif // PROF_WORKER_SERVER_H
