// What the simulator's parts share.

#ifndef PROF_LIB_SIM_INTERNALS_H
#define PROF_LIB_SIM_INTERNALS_H

#include "prof/Sim/Simulator.h"

#include <set>
#include <span>

namespace mlir::prof::sim {

/// A rank's part in a run.
struct Part {
  const Program *program;
  Schedule schedule;
  /// For each task, its longest chain of dependencies, with itself, and the
  /// task before it there.
  std::vector<double> chainsUs;
  std::vector<Run::Step> chainedTo;
};

/// All that playing a program needs to know of the rest.
struct Context {
  /// A figure of a task's bodies, summed.
  double sumBodies(const Task &task, int rank, double Schedule::*figure) const {
    double sum = 0;
    for (int body : task.bodies)
      sum += bodies[body].find(rank).*figure;
    return sum;
  }
  /// A task's own time on a rank, when nothing contends with it.
  double getOwnTimeUs(const Task &task, int rank) const;
  /// Its own, and those that its bodies keep busy.
  std::set<int> getStreams(const Task &task) const;
  /// The most that its bodies hold.
  int64_t getInnerBytes(const Task &task, int rank) const;

  const Job &job;
  const std::vector<Run> &bodies;
  Bound bound = Bound::Likely;
};

/// Fills each part's slots and chains. Groups' members that take no part are
/// not waited for if `isAlone`.
void play(const Context &context, std::span<Part> parts, bool isAlone);

/// Plays the parts, and sums them up over their programs' trips.
Run run(const Context &context, std::vector<Part> parts, bool isAlone = false);

/// Plays a program on one rank at full speed.
Run runAlone(const Context &context, const Program &program);

/// Fills the peak and the slots' bytes.
void trackMemory(const Context &context, const Program &program,
                 Schedule &schedule);

/// The listed trips whose pace the unlisted ones keep. The first ones fill the
/// streams, and the last has nothing to prefetch.
inline constexpr int kFirstSteadyTrip = 3, kSteadyTrips = 2,
                     kListedTrips = kFirstSteadyTrip + kSteadyTrips + 1;

inline bool isSteady(const Task &task) {
  return task.trip >= kFirstSteadyTrip &&
         task.trip < kFirstSteadyTrip + kSteadyTrips;
}

/// For each task, those that need its result.
std::vector<std::vector<int>> findUsers(const Program &program);

/// The program with these of its tasks, in this order.
Program reorder(Program program, const std::vector<int> &order);

} // namespace mlir::prof::sim

#endif // PROF_LIB_SIM_INTERNALS_H
