// Two workers that time kernels on one device at once would slow each other.

#ifndef PROF_WORKER_DEVICELOCK_H
#define PROF_WORKER_DEVICELOCK_H

#include "prof/Worker/Server.h"

namespace mlir::prof::worker {

/// Makes one user's workers on a device take turns, so that parallel runs do
/// not time each other. After a long wait it goes ahead without the lock.
class DeviceLock {
public:
  /// Holders that time nothing may overlap each other.
  DeviceLock(const std::string &device, const Heartbeat &heartbeat,
             bool isTimed = true, double maxWaitSeconds = 120);
  DeviceLock(const DeviceLock &) = delete;
  DeviceLock &operator=(const DeviceLock &) = delete;
  ~DeviceLock();

  /// Flags the times as noisy if they were taken without the lock, so that a
  /// later run takes them again.
  JobResult vouchFor(JobResult result) const;

private:
  int file;
  bool isUnlocked = false;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_DEVICELOCK_H
