// What the simulator's tests build their jobs from.

#ifndef PROF_TEST_UNIT_RANDOMPROGRAMS_H
#define PROF_TEST_UNIT_RANDOMPROGRAMS_H

#include "prof/Sim/Compiler.h"
#include "prof/Sim/Simulator.h"

#include <algorithm>
#include <map>
#include <random>

namespace mlir::prof::sim {

inline Task compute(double timeUs, std::vector<int> after = {}) {
  return {timeUs, TaskKind::Compute, std::move(after)};
}

inline Task collective(double timeUs, std::vector<int> after = {}) {
  return {timeUs, TaskKind::Collective, std::move(after), /*stream=*/1};
}

inline Job makeJob(Program program) { return {{std::move(program)}, {{0}}}; }

inline double getTimeUs(const Job &job) { return simulate(job).step.timeUs; }

inline int64_t getPeakBytes(const Job &job) {
  return simulate(job).step.schedules[0].peakBytes;
}

/// Each task creates one buffer, and reads those of the tasks that it follows.
inline Program makeRandomProgram(std::mt19937 &random, int depth, Job &job) {
  auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Program program{.tripsOverlap = true};
  int count = 1 + below(20);
  for (int number = 0; number < count; ++number) {
    int stream = below(3);
    Task task{static_cast<double>(below(50)),
              std::array{TaskKind::Compute, TaskKind::Collective,
                         TaskKind::Copy}[stream],
              {},
              stream};
    if (depth > 0 && below(8) == 0) {
      Program body = makeRandomProgram(random, depth - 1, job);
      body.trips = below(2) ? below(4) : below(40);
      task = {.bodies = {job.add(std::move(body))}};
    }
    task.isContended = task.kind == TaskKind::Compute;
    for (int before = 0; before < number; ++before)
      if (below(5) == 0)
        task.after.push_back(before);
    task.reads = task.after;
    task.creates = {number};
    program.buffers.push_back({1 + below(100)});
    program.tasks.push_back(task);
    if (below(4) == 0)
      program.carried.emplace_back(number, below(count));
  }
  return program;
}

inline Job makeRandomJob(unsigned seed, int depth) {
  std::mt19937 random(seed);
  Job job;
  job.ranks = {{job.add(makeRandomProgram(random, depth, job))}};
  return job;
}

} // namespace mlir::prof::sim

#endif // PROF_TEST_UNIT_RANDOMPROGRAMS_H
