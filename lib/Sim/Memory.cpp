// A buffer lives from the start of the task that creates it to the end of the
// last that uses it.

#include "Internals.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <set>

namespace mlir::prof::sim {

namespace {

class MemoryTracker {
public:
  MemoryTracker(const Context &context, const Program &program,
                const Schedule &schedule);

  /// Calls `visit` with `kNone` for the start, and then with each task as it
  /// starts, for as long as that returns true.
  template <typename Visit>
  void run(Visit visit);

  int64_t getLiveBytes() const {
    return static_cast<int64_t>(std::min(live, 9e18));
  }
  void listLive(std::vector<Buffer> &buffers) const;

private:
  void hold(int buffer) {
    live += held[buffer] = static_cast<double>(program.buffers[buffer].bytes);
  }
  void drop(int buffer) { live -= std::exchange(held[buffer], 0); }
  bool endsWithNextUse(int buffer) const {
    return uses[buffer] == 1 && !program.buffers[buffer].isKept;
  }
  double getInnerBytes(const Task &task) const {
    return static_cast<double>(context.getInnerBytes(task, schedule.rank));
  }
  void start(const Task &task);
  void finish(const Task &task);

  const Context &context;
  const Program &program;
  const Schedule &schedule;
  std::vector<int> uses;
  /// Sizes near the limit of a tensor's could overflow an integer.
  std::vector<double> held;
  double live = 0;
  /// Each with its end.
  std::set<std::pair<double, int>> running;
};

} // namespace

MemoryTracker::MemoryTracker(const Context &context, const Program &program,
                             const Schedule &schedule)
    : context(context), program(program), schedule(schedule),
      uses(program.buffers.size()), held(program.buffers.size()) {
  for (const Task &task : program.tasks)
    for (const std::vector<int> *buffers : {&task.reads, &task.creates})
      for (int buffer : *buffers)
        ++uses[buffer];
  for (int buffer = 0; buffer < std::ssize(uses); ++buffer)
    if (program.buffers[buffer].isInitial)
      hold(buffer);
}

void MemoryTracker::start(const Task &task) {
  live += getInnerBytes(task);
  if (task.bodiesHoldBuffers) {
    for (int buffer : task.reads)
      if (endsWithNextUse(buffer))
        drop(buffer);
    return;
  }
  std::set<int> placed;
  for (auto [old, created] : task.overwrites)
    if (endsWithNextUse(old) && held[old] > 0 && placed.insert(created).second)
      drop(old);
  for (int buffer : task.creates)
    hold(buffer);
}

void MemoryTracker::finish(const Task &task) {
  live -= getInnerBytes(task);
  if (task.bodiesHoldBuffers)
    for (int buffer : task.creates)
      hold(buffer);
  for (const std::vector<int> *buffers : {&task.reads, &task.creates})
    for (int buffer : *buffers) {
      if (endsWithNextUse(buffer))
        drop(buffer);
      --uses[buffer];
    }
}

template <typename Visit>
void MemoryTracker::run(Visit visit) {
  if (!visit(Task::kNone))
    return;
  for (int buffer = 0; buffer < std::ssize(uses); ++buffer)
    if (uses[buffer] == 0 && !program.buffers[buffer].isKept)
      drop(buffer);
  std::vector<int> order(program.tasks.size());
  std::iota(order.begin(), order.end(), 0);
  auto getTurn = [&](int task) {
    return std::pair(schedule.slots[task].startUs, task);
  };
  if (!program.allocatesOnHost && !std::ranges::is_sorted(order, {}, getTurn))
    std::ranges::sort(order, {}, getTurn);
  for (int number : order) {
    const Schedule::Slot &slot = schedule.slots[number];
    for (; !running.empty() &&
           (program.allocatesOnHost || running.begin()->first <= slot.startUs);
         running.erase(running.begin()))
      finish(program.tasks[running.begin()->second]);
    start(program.tasks[number]);
    running.emplace(slot.endUs, number);
    if (!visit(number))
      return;
  }
}

static void listPeak(const Context &context, const Schedule &schedule,
                     std::vector<Buffer> &buffers) {
  MemoryTracker tracker(context, context.job.programs[schedule.program],
                        schedule);
  tracker.run([&](int task) { return task != schedule.peakTask; });
  tracker.listLive(buffers);
}

void MemoryTracker::listLive(std::vector<Buffer> &buffers) const {
  for (size_t buffer = 0; buffer < held.size(); ++buffer)
    if (held[buffer] > 0)
      buffers.push_back(program.buffers[buffer]);
  auto getSchedule = [&](int body) -> const Schedule & {
    return context.bodies[body].find(schedule.rank);
  };
  for (auto [endUs, task] : running)
    if (const std::vector<int> &bodies = program.tasks[task].bodies;
        !bodies.empty())
      listPeak(context,
               getSchedule(std::ranges::max(
                   bodies, {},
                   [&](int body) { return getSchedule(body).peakBytes; })),
               buffers);
}

void trackMemory(const Context &context, const Program &program,
                 Schedule &schedule) {
  // A body that never runs holds nothing.
  if (program.trips == 0)
    return;
  MemoryTracker tracker(context, program, schedule);
  tracker.run([&](int task) {
    int64_t bytes = tracker.getLiveBytes();
    if (task != Task::kNone)
      schedule.slots[task].bytes = bytes;
    if (bytes > schedule.peakBytes) {
      schedule.peakBytes = bytes;
      schedule.peakTask = task;
    }
    return true;
  });
}

std::vector<Buffer> listPeakBuffers(const Job &job, const Outcome &outcome,
                                    int rank) {
  std::vector<Buffer> buffers;
  listPeak({job, outcome.bodies}, outcome.step.find(rank), buffers);
  return buffers;
}

} // namespace mlir::prof::sim
