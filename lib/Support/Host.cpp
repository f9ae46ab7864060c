#include "prof/Support/Host.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace mlir::prof {

/// The value of the first `key: value` line in a file under /proc.
static std::string readProcField(const char *path, const std::string &key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    size_t colon = line.find(':');
    if (!line.starts_with(key) || colon == std::string::npos)
      continue;
    size_t start = line.find_first_not_of(" \t", colon + 1);
    return start == std::string::npos ? "" : line.substr(start);
  }
  return "";
}

std::string getHostCpuModel() {
  std::string model = readProcField("/proc/cpuinfo", "model name");
  if (!model.empty())
    return model;
  utsname host{};
  uname(&host);
  return std::string(host.machine) + " " +
         readProcField("/proc/cpuinfo", "CPU part");
}

CgroupLimits CgroupLimits::read(const std::string &root) {
  CgroupLimits limits;
  auto readFolder = [&](const std::filesystem::path &folder) {
    int64_t quota = 0, period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0)
      limits.cpus = std::min(limits.cpus, quota / period);
    for (const char *name : {"memory.max", "memory.limit_in_bytes"})
      if (int64_t bytes = 0; std::ifstream(folder / name) >> bytes)
        limits.bytes = std::min(limits.bytes, bytes);
  };
  // A line is "id:controllers:path". Version 2 names no controllers.
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path folder = root + "/sys/fs/cgroup";
    readFolder(folder /= controllers);
    for (const auto &part : std::filesystem::path(path).relative_path())
      readFolder(folder /= part);
  }
  return limits;
}

/// 0 unless the variable starts with a positive number.
static int readCount(const char *variable) {
  const char *text = std::getenv(variable);
  return static_cast<int>(
      std::clamp(text ? std::strtol(text, nullptr, 10) : 0, 0L, 1L << 24));
}

int getHostThreadCount() {
  int64_t count = std::min(readCount("OMP_NUM_THREADS"), 4096);
  if (count == 0) {
    cpu_set_t allowed;
    count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                ? CPU_COUNT(&allowed)
                : sysconf(_SC_NPROCESSORS_ONLN);
    count = std::min(count, CgroupLimits::read().cpus);
  }
  if (int limit = readCount("OMP_THREAD_LIMIT"))
    count = std::min<int64_t>(count, limit);
  return static_cast<int>(std::max<int64_t>(count, 1));
}

std::string describeThreadingVariables() {
  std::string description;
  for (const char *name :
       {"GOMP_CPU_AFFINITY", "GOMP_SPINCOUNT", "KMP_AFFINITY", "KMP_BLOCKTIME",
        "OMP_MAX_ACTIVE_LEVELS", "OMP_NESTED", "OMP_PLACES", "OMP_PROC_BIND",
        "OMP_SCHEDULE", "OMP_WAIT_POLICY", "OPENBLAS_NUM_THREADS"})
    if (const char *value = std::getenv(name))
      description +=
          std::string(description.empty() ? "" : " ") + name + "=" + value;
  return description;
}

int getLaunchedRankCount() {
  if (int count = readCount("OMPI_COMM_WORLD_SIZE"))
    return count;
  int count = readCount("PMI_SIZE");
  // Under `srun --pty`, one task is a shell, and the others never join it.
  if (count == 0 && !std::getenv("SLURM_PTY_PORT"))
    count = readCount("SLURM_STEP_NUM_TASKS");
  bool isSlurms = std::getenv("SLURM_STEP_ID") || std::getenv("SLURM_PROCID");
  return count == 1 && isSlurms ? 0 : count;
}

/// The first of the variables that is set.
static int readFirstCount(std::initializer_list<const char *> names) {
  for (const char *name : names)
    if (std::getenv(name))
      return readCount(name);
  return 0;
}

std::optional<LaunchedRank> LaunchedRank::detect() {
  if (getLaunchedRankCount() < 2)
    return std::nullopt;
  return LaunchedRank{
      readFirstCount({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}),
      getLaunchedRankCount(),
      readFirstCount(
          {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}),
      std::max(readFirstCount({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                               "SLURM_NTASKS_PER_NODE"}),
               1)};
}

int LaunchedRank::getGpu() const {
  // A scheduler may show each rank only its own GPU.
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible && std::string_view(visible).find(',') == std::string::npos
             ? 0
             : numberOnHost;
}

void requireAllRanksJoined(int joined) {
  if (int launched = getLaunchedRankCount(); launched != joined)
    throw Error("MPI sees " + std::to_string(joined) +
                (joined == 1 ? " rank" : " ranks") + ", and the launcher " +
                std::to_string(launched) +
                "; start them with mpirun, or with `srun --mpi=pmix` and an "
                "MPI that was built for Slurm");
}

std::string makeDeviceName(const std::string &kind, std::string model) {
  std::ranges::transform(model, model.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  for (std::string_view word : {"(r)", "(tm)", "processor", "cpu", "nvidia"})
    for (size_t at = model.find(word); at != std::string::npos;
         at = model.find(word, at))
      model.erase(at, word.size());
  std::string words = kind + " " + model, name;
  for (char c : words)
    if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.')
      name += c;
    else if (!name.ends_with('-'))
      name += '-';
  return name;
}

std::string getHostDeviceName() {
  std::string model = getHostCpuModel();
  // Virtual machines give one name to several processor generations.
  std::string generation = readProcField("/proc/cpuinfo", "model\t");
  if (!generation.empty())
    model += " m" + generation;
  model += " " + std::to_string(getHostThreadCount()) + "t";
  return makeDeviceName("cpu", model);
}

int64_t getHostAvailableBytes() {
  std::string kilobytes = readProcField("/proc/meminfo", "MemAvailable");
  int64_t bytes = std::strtoll(kilobytes.c_str(), nullptr, 10) * 1024;
  if (bytes <= 0)
    bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  bytes = std::min(bytes, CgroupLimits::read().bytes);
  if (rlimit limit{};
      getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    bytes = std::min(bytes, static_cast<int64_t>(limit.rlim_cur));
  return bytes;
}

std::string getFileStamp(const std::string &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0)
    return "";
  return std::to_string(status.st_size) + "@" + std::to_string(status.st_mtime);
}

std::string getExecutableFolder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
}

} // namespace mlir::prof
