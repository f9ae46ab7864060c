// Lays bodies and unlisted trips out in the step's time, for views.

#include "Internals.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof::sim {

namespace {

/// Where a schedule's own times and bytes lie in the step.
struct Frame {
  double at(double timeUs) const { return startUs + stretch * timeUs; }

  double startUs = 0, stretch = 1;
  int64_t baseBytes = 0;
};

class Visitor {
public:
  using Visit = std::function<void(const Task &, const Schedule::Slot &)>;

  Visitor(const Job &job, const Outcome &outcome, int rank, const Visit &visit);
  void visitProgram(const Schedule &schedule, Frame frame, double budget);

  bool isWhole = true;

private:
  void visitTask(const Task &task, const Schedule::Slot &slot, Frame frame,
                 double budget);

  Context context;
  int rank;
  const Visit &visit;
  /// By program, the visits that all of its trips take.
  std::vector<double> counts;
};

} // namespace

Visitor::Visitor(const Job &job, const Outcome &outcome, int rank,
                 const Visit &visit)
    : context{job, outcome.bodies}, rank(rank), visit(visit) {
  for (const Program &program : job.programs) {
    double count = 1;
    for (const Task &task : program.tasks) {
      ++count;
      for (int body : task.bodies)
        count += counts[body];
    }
    counts.push_back(count * static_cast<double>(program.trips) /
                     program.listedTrips);
  }
}

void Visitor::visitTask(const Task &task, const Schedule::Slot &slot,
                        Frame frame, double budget) {
  double listed = 0, all = 0;
  for (int body : task.bodies) {
    listed += static_cast<double>(context.job.programs[body].tasks.size());
    all += counts[body];
  }
  Schedule::Slot own{frame.at(slot.startUs), frame.at(slot.endUs),
                     frame.at(slot.queuedUs), frame.baseBytes + slot.bytes};
  double innerUs = context.sumBodies(task, rank, &Schedule::timeUs);
  if (innerUs == 0 || listed > budget) {
    isWhole &= innerUs == 0;
    return visit(task, own);
  }
  Frame inner{own.startUs, (own.endUs - own.startUs) / innerUs,
              own.bytes - context.getInnerBytes(task, rank)};
  for (int body : task.bodies) {
    const Schedule &schedule = context.bodies[body].find(rank);
    // A loop's condition is small, and must not lose its place to the body.
    visitProgram(schedule, inner,
                 std::max(budget * counts[body] / all, listed));
    inner.startUs = inner.at(schedule.timeUs);
  }
}

void Visitor::visitProgram(const Schedule &schedule, Frame frame,
                           double budget) {
  const Program &program = context.job.programs[schedule.program];
  double listedUs = 0, calls = 0;
  for (size_t number = 0; number < program.tasks.size(); ++number) {
    listedUs = std::max(listedUs, schedule.slots[number].endUs);
    calls += !program.tasks[number].bodies.empty();
  }
  if (program.trips == 0)
    return;
  bool fits = counts[schedule.program] <= budget;
  isWhole &= fits || program.trips == program.listedTrips;
  if (!fits && listedUs > 0)
    frame.stretch *= schedule.timeUs / listedUs;
  int64_t unlisted = fits ? program.trips - program.listedTrips : 0;
  double paceUs = unlisted > 0 ? (schedule.timeUs - listedUs) /
                                     static_cast<double>(unlisted)
                               : 0;
  int repeated = program.listedTrips == 1 ? 0 : kFirstSteadyTrip;
  for (size_t number = 0; number < program.tasks.size(); ++number) {
    const Task &task = program.tasks[number];
    for (int64_t later = task.trip > repeated ? unlisted : 0;
         later <= (task.trip < repeated ? 0 : unlisted); ++later)
      visitTask(task, schedule.slots[number],
                {frame.at(static_cast<double>(later) * paceUs), frame.stretch,
                 frame.baseBytes},
                fits ? INFINITY : budget / std::max(calls, 1.0));
  }
}

bool visitTasks(const Job &job, const Outcome &outcome, int rank, double budget,
                const Visitor::Visit &visit) {
  Visitor visitor(job, outcome, rank, visit);
  visitor.visitProgram(outcome.step.find(rank), {}, budget);
  return visitor.isWhole;
}

} // namespace mlir::prof::sim
