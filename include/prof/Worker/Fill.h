// Generates the contents of buffers.

#ifndef PROF_WORKER_FILL_H
#define PROF_WORKER_FILL_H

#include "prof/Worker/Protocol.h"

#include <span>
#include <string_view>

namespace mlir::prof::worker {

/// Drawing gigabytes of floats would take longer than timing the kernel, so a
/// block is repeated. Its length is prime, so that rows differ.
inline constexpr size_t kRandomBlockElements = 4099;

inline uint64_t getBufferSeed(const Job &job, size_t buffer) {
  return job.seed * 0x9e3779b97f4a7c15 + buffer;
}

/// Gives `memory` the contents that `fill` describes. The same seed gives the
/// same bytes. Synthetic floats are finite, and normal or zero.
void fillMemory(std::span<char> memory, const Fill &fill,
                std::string_view payload, uint64_t seed);

/// The start of a buffer's contents, which repeats to its end. Empty if it has
/// none.
std::vector<char> makeFillPeriod(const Job &job, size_t buffer,
                                 std::string_view payload);

} // namespace mlir::prof::worker

#endif // PROF_WORKER_FILL_H
