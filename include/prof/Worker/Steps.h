// A job's program, apart from the device that runs it.

#ifndef PROF_WORKER_STEPS_H
#define PROF_WORKER_STEPS_H

#include "prof/Worker/Protocol.h"

#include <functional>
#include <unordered_map>

namespace mlir::prof::worker {

/// Throws `Error` if the job refers to anything that it does not have.
void checkJob(const Job &job);

/// The size of the block that the buffers with an offset share.
int64_t getSharedBytes(const Job &job);

/// Where a job's buffers and each kernel's scratch lie in one block. Kernels
/// run one at a time, so they share their scratch.
struct MemoryLayout {
  /// Throws `std::bad_alloc` if no device could hold it.
  MemoryLayout(const Job &job, int64_t alignment);

  std::vector<int64_t> buffers;
  std::vector<std::vector<int64_t>> scratch;
  int64_t bytes;
};

using Launcher = std::function<void(const Step &)>;

/// Follows the control flow, and swaps the handles in `buffers` as it says.
/// `read(to, handle, bytes)` copies from a buffer to the host.
template <typename Handle, typename Read>
void runSteps(const std::vector<Step> &steps, std::vector<Handle> &buffers,
              const Launcher &launch, const Read &read) {
  for (const Step &step : steps) {
    auto readAs = [&](auto value) {
      read(&value, buffers[step.buffers[0]], sizeof(value));
      return value;
    };
    auto runBody = [&](size_t body) {
      runSteps(step.bodies[body], buffers, launch, read);
    };
    switch (step.kind) {
    case Step::Kind::Launch:
      launch(step);
      break;
    case Step::Kind::Swap:
      std::swap(buffers[step.buffers[0]], buffers[step.buffers[1]]);
      break;
    case Step::Kind::While:
      for (int64_t trip = 0;; ++trip) {
        runBody(0);
        if (step.trips >= 0 ? trip == step.trips : readAs(uint8_t{}) == 0)
          break;
        runBody(1);
      }
      break;
    case Step::Kind::Case:
      runBody(std::min<size_t>(readAs(uint32_t{}), step.bodies.size() - 1));
      break;
    }
  }
}

/// Each launch step's position in pre-order.
using LaunchNumbers = std::unordered_map<const Step *, size_t>;
LaunchNumbers numberLaunches(const std::vector<Step> &steps);

} // namespace mlir::prof::worker

#endif // PROF_WORKER_STEPS_H
