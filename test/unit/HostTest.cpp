#include "prof/Support/Host.h"
#include "prof/Worker/DeviceLock.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <unistd.h>

namespace mlir::prof {

static CgroupLimits readTree(const std::map<std::string, std::string> &files) {
  std::filesystem::path root =
      testing::TempDir() + "cgroups" + std::to_string(getpid());
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  CgroupLimits limits = CgroupLimits::read(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(Cgroups, AJobsLimitIsInAGroupAroundItsOwn) {
  CgroupLimits limits =
      readTree({{"proc/self/cgroup", "0::/slurm/job_7/step_0\n"},
                {"sys/fs/cgroup/slurm/memory.max", "9000"},
                {"sys/fs/cgroup/slurm/job_7/memory.max", "4096"},
                {"sys/fs/cgroup/slurm/job_7/cpu.max", "400000 100000"},
                {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max"},
                {"sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000"},
                {"sys/fs/cgroup/slurm/job_8/memory.max", "1"}});
  EXPECT_EQ(limits.bytes, 4096);
  EXPECT_EQ(limits.cpus, 4);
}

TEST(Cgroups, Version1HasATreeForEachController) {
  CgroupLimits limits =
      readTree({{"proc/self/cgroup", "5:memory:/job\n4:cpu,cpuacct:/hidden\n"},
                {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "2048"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(limits.bytes, 2048);
  EXPECT_EQ(limits.cpus, 3);
}

TEST(DeviceLock, TimesTakenWithoutTheLockAreNoisyUntilTheLockIsFree) {
  std::string device = "test-" + std::to_string(getpid());
  auto isNoisy = [&] {
    worker::DeviceLock lock(
        device, [] {}, /*isTimed=*/true, /*maxWaitSeconds=*/0.01);
    return lock.vouchFor({.timings = {{}}}).timings[0].noisy;
  };
  {
    worker::DeviceLock holder(device, [] {});
    EXPECT_TRUE(isNoisy());
    EXPECT_TRUE(isNoisy());
  }
  EXPECT_FALSE(isNoisy());
  std::filesystem::remove("/tmp/prof-" + device + "-" +
                          std::to_string(getuid()) + ".lock");
}

} // namespace mlir::prof
