// Elapsed time on the host's steady clock.

#ifndef PROF_WORKER_STOPWATCH_H
#define PROF_WORKER_STOPWATCH_H

#include <chrono>

namespace mlir::prof::worker {

class Stopwatch {
public:
  double getMicroseconds() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start)
        .count();
  }
  double getSeconds() const { return getMicroseconds() / 1e6; }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

} // namespace mlir::prof::worker

#endif // PROF_WORKER_STOPWATCH_H
