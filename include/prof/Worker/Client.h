// Kernels run in another process, so that a crash costs one kernel and not the
// compiler. This is the compiler's end.

#ifndef PROF_WORKER_CLIENT_H
#define PROF_WORKER_CLIENT_H

#include "prof/Worker/Protocol.h"

#include <memory>
#include <optional>
#include <string_view>

namespace mlir::prof::worker {

/// Sends jobs to a worker process, which it starts on demand and replaces
/// after a crash or a hang.
class Client {
public:
  /// A worker that stays silent for `timeoutSeconds` counts as hung.
  Client(std::string command, double timeoutSeconds);
  ~Client();

  /// Throws `Error` if no worker can be started.
  const DeviceInfo &getDevice();

  /// Lets the worker compile many kernels at once, on all its cores. Faults
  /// are left for `run` to pin on the kernel that causes them.
  void precompile(const std::vector<Kernel> &kernels);

  /// A worker's crash, hang or fatal error is a `Failed` result. `outputs` gets
  /// the job's output buffers, end to end. Throws `Error` if no worker can be
  /// started.
  JobResult run(const Job &job, std::string_view payload = {},
                std::string *outputs = nullptr);

  /// Has XLA's worker compile and run a whole module. The result times the
  /// step, and `trace` gets an XPlane of it.
  JobResult profile(const ModuleJob &job, std::string_view text,
                    std::string &trace);

  /// Has a framework's worker time one of its own calls.
  JobResult time(const CallJob &job);

  /// Has a rank's worker part from the others, which ends its use. Returns
  /// whether no lower rank gave this label.
  bool leave(const std::string &label);

private:
  struct Connection;
  void connect();
  JobResult request(nlohmann::json message, std::string_view payload,
                    std::string *outputs);

  std::string command;
  double timeoutSeconds;
  std::optional<DeviceInfo> device;
  std::unique_ptr<Connection> connection;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_CLIENT_H
