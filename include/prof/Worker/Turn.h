#ifndef PROF_WORKER_TURN_H
#define PROF_WORKER_TURN_H

#include "prof/Worker/Server.h"

namespace mlir::prof::worker {

/// Makes one user's workers on a device take turns, so that parallel runs do
/// not time each other. After a long wait it goes ahead out of turn.
class Turn {
public:
  /// Turns that time nothing may overlap each other.
  Turn(const std::string &device, const Heartbeat &heartbeat,
       bool isTimed = true, double maxWaitSeconds = 120);
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;
  ~Turn();

  /// Flags the times as noisy if they were taken out of turn, so that a later
  /// run takes them again.
  JobResult vouchFor(JobResult result) const;

private:
  int file;
  bool isOutOfTurn = false;
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_TURN_H
