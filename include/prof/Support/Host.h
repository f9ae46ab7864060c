// What this machine is, and how much of it this process may use.

#ifndef PROF_SUPPORT_HOST_H
#define PROF_SUPPORT_HOST_H

#include <cstdint>
#include <optional>
#include <string>

namespace mlir::prof {

/// The processor's marketing name.
std::string getHostCpuModel();

/// What the control groups that hold a process allow it: a container's, a batch
/// job's, and all those around them.
struct CgroupLimits {
  /// Of this process. `root` stands before every path that is read.
  static CgroupLimits read(const std::string &root = "");

  int64_t cpus = INT64_MAX, bytes = INT64_MAX;
};

/// Threads that kernels use: `OMP_NUM_THREADS` if set, else the CPUs that the
/// affinity mask and the control groups allow, and at most `OMP_THREAD_LIMIT`.
int getHostThreadCount();

/// The other variables that are set and change how threads run, such as
/// "OMP_PROC_BIND=true".
std::string describeThreadingVariables();

/// How many ranks mpirun or srun started with this process; 0 if neither
/// started it, or it descends from an interactive shell of Slurm's.
int getLaunchedRankCount();

/// This process's place among those that mpirun or srun started.
struct LaunchedRank {
  /// None unless there are several.
  static std::optional<LaunchedRank> detect();

  /// The GPU that is its own, as CUDA counts them.
  int getGpu() const;

  int number = 0, count = 1;
  int numberOnHost = 0, countOnHost = 1;
};

/// Throws `Error` unless MPI's count of ranks is the launcher's.
void requireAllRanksJoined(int joined);

/// A name that needs no quoting, such as "cuda-h100-80gb-hbm3".
std::string makeDeviceName(const std::string &kind, std::string model);

/// The name under which this host's CPU costs are stored.
std::string getHostDeviceName();

/// Memory that this process could take, within its control groups' limits.
int64_t getHostAvailableBytes();

/// Size and modification time, or an empty string for a missing file.
std::string getFileStamp(const std::string &path);

/// The folder that holds the running program.
std::string getExecutableFolder();

} // namespace mlir::prof

#endif // PROF_SUPPORT_HOST_H
