#include "prof/Worker/DeviceLock.h"

#include "prof/Worker/Stopwatch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

namespace mlir::prof::worker {

DeviceLock::DeviceLock(const std::string &device, const Heartbeat &heartbeat,
                       bool isTimed, double maxWaitSeconds) {
  std::string path =
      "/tmp/prof-" + device + "-" + std::to_string(getuid()) + ".lock";
  file = open(path.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

  // A holder that has stopped would otherwise cost that wait for every kernel.
  static bool isHolderStuck = false;
  for (Stopwatch wait;
       file >= 0 && flock(file, (isTimed ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
       errno == EWOULDBLOCK;) {
    isUnlocked = isHolderStuck || wait.getSeconds() > maxWaitSeconds;
    if (isUnlocked)
      break;
    heartbeat();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  isHolderStuck = isUnlocked;
}

JobResult DeviceLock::vouchFor(JobResult result) const {
  for (Timing &timing : result.timings)
    timing.noisy |= isUnlocked;
  return result;
}

DeviceLock::~DeviceLock() {
  if (file >= 0)
    close(file);
}

} // namespace mlir::prof::worker
