// Plays a job in the order that its programs give. A body is played once,
// however often it runs. See docs/predicting.md.

#ifndef PROF_SIM_SIMULATOR_H
#define PROF_SIM_SIMULATOR_H

#include "prof/Sim/Job.h"

namespace mlir::prof::sim {

/// What one rank did in one program, over all of that program's trips.
struct Schedule {
  struct Slot {
    double startUs = 0, endUs = 0;
    /// When the host had queued it.
    double queuedUs = 0;
    /// The bytes in use while it runs.
    int64_t bytes = 0;
  };

  int rank = 0, program = 0;
  double timeUs = 0;
  /// With no overlap of any kind.
  double serialUs = 0;
  double computeUs = 0, communicationUs = 0, copyUs = 0;
  /// The communication that no compute runs beside.
  double exposedCommunicationUs = 0;
  /// The copies that neither runs beside.
  double exposedCopyUs = 0;
  int64_t peakBytes = 0;
  /// The task that starts the peak; none if the program starts with it.
  int peakTask = Task::kNone;
  /// One for each listed task.
  std::vector<Slot> slots;
};

/// Some ranks' programs, played together.
struct Run {
  struct Step {
    /// A position in `schedules`, and a task of its program.
    int schedule, task;
    /// How many runs of the task it stands for.
    double runs = 1;
  };

  /// The rank's, or if it took no part, the first.
  const Schedule &find(int rank) const;

  std::vector<Schedule> schedules;
  double timeUs = 0;
  /// The longest chain of dependent tasks, which no schedule can beat.
  double criticalPathUs = 0;
  std::vector<Step> criticalPath;
  /// The streams that it keeps busy.
  std::vector<int> streams;
};

struct Outcome {
  /// Its schedules are in the order of the job's ranks.
  Run step;
  /// By program; empty for a rank's own. One that nothing runs is played alone.
  std::vector<Run> bodies;
};

/// Throws `Error`, which names the tasks, if ranks wait for each other for good
/// or meet in unlike tasks.
Outcome simulate(const Job &job);

/// The step's time with every task at one end of its range.
double simulateBound(const Job &job, Bound bound);

/// Visits each task that a rank lists, in bodies too, with its runs in the step
/// and the device's time for them, less that of its bodies.
void sumTasks(
    const Job &job, const Outcome &outcome, int rank,
    const std::function<void(const Task &, double runs, double timeUs)> &visit);

/// The buffers that hold memory at a rank's peak, with those in bodies.
std::vector<Buffer> listPeakBuffers(const Job &job, const Outcome &outcome,
                                    int rank);

/// Visits a rank's tasks with their times in the step, and goes into bodies. It
/// makes about `budget` visits in bodies at most: past that, a loop is shown as
/// its listed trips, stretched, and a body as the one task that runs it.
/// Returns whether it visited every run.
bool visitTasks(
    const Job &job, const Outcome &outcome, int rank, double budget,
    const std::function<void(const Task &, const Schedule::Slot &)> &visit);

} // namespace mlir::prof::sim

#endif // PROF_SIM_SIMULATOR_H
