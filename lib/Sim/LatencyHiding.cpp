// A list scheduler that stays near the program's order, since that keeps memory
// low. Time is counted in compute: a task is due when it would end if transfers
// were free. A transfer is due when its first user would start, what only feeds
// it is due before that, and each stream takes the ready task that is due
// first.
//
// With layers of 10 us and all-gathers of 4, the third layer starts at 20. So
// its all-gather must start by 16, and is let go a margin earlier: while the
// second layer runs, and not at 0, when nothing else holds it back.

#include "Passes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>
#include <set>

namespace mlir::prof::sim {

static double sumBytes(const Program &program,
                       const std::vector<int> &buffers) {
  double bytes = 0;
  for (int buffer : buffers)
    bytes += static_cast<double>(program.buffers[buffer].bytes);
  return bytes;
}

static bool isTransfer(const Task &task) {
  return task.kind != TaskKind::Compute;
}

bool isFetch(const Program &program, const Task &task) {
  return isTransfer(task) &&
         sumBytes(program, task.creates) > sumBytes(program, task.reads);
}

Program sinkFetches(const Program &program) {
  std::vector<std::vector<int>> users = findUsers(program);
  // A task's place is its own number, or that of the task it goes before.
  std::vector<int> places(users.size()), order(users.size());
  for (int number = static_cast<int>(users.size()); number-- > 0;) {
    places[number] = order[number] = number;
    if (!users[number].empty() && isFetch(program, program.tasks[number]))
      places[number] = places[std::ranges::min(
          users[number], {}, [&](int user) { return places[user]; })];
  }
  std::ranges::sort(order, {},
                    [&](int task) { return std::pair(places[task], task); });
  return reorder(program, order);
}

namespace {

/// The greatest of any run of values, in constant time.
class RangeMaximum {
public:
  explicit RangeMaximum(const std::vector<Schedule::Slot> &slots) : levels(1) {
    for (const Schedule::Slot &slot : slots)
      levels[0].push_back(slot.bytes);
    for (size_t width = 1; 2 * width <= slots.size(); width *= 2) {
      std::vector<int64_t> wider(slots.size() - 2 * width + 1);
      for (size_t at = 0; at < wider.size(); ++at)
        wider[at] = std::max(levels.back()[at], levels.back()[at + width]);
      levels.push_back(std::move(wider));
    }
  }

  double get(int first, int last) const {
    int level = std::ilogb(last - first + 1);
    return static_cast<double>(
        std::max(levels[level][first], levels[level][last + 1 - (1 << level)]));
  }

private:
  std::vector<std::vector<int64_t>> levels;
};

class Scheduler {
public:
  Scheduler(const Context &context, const Program &program,
            const Schedule &serial, const HidingOptions &options);
  Program run();

private:
  using Queue = std::set<std::pair<double, int>>;
  struct Stream {
    /// By when they are due, and by their places in the program.
    Queue ready;
    std::set<int> inOrder;
    bool isBusy = false;
    /// Whether it has stood idle for want of memory since its last task.
    bool lacksRoom = false;
  };

  std::vector<bool> findScalarWork() const;
  void findDueTimes();
  void offer(int task);
  void enqueue(int task);
  void releaseFetches(double progressUs);
  bool fits(int task) const;
  int choose(const Stream &stream) const;
  bool startAny();
  void start(int task);
  void finish(int task);

  const Context &context;
  const HidingOptions &options;
  Program program;
  std::vector<std::vector<int>> users;
  RangeMaximum serialBytes;
  /// For each task. One that is no fetch is released from the start.
  std::vector<double> timesUs, dueUs, releaseUs;
  std::vector<size_t> pending;
  std::vector<bool> hasEnded;
  std::vector<int> uses, order;

  std::map<int, Stream> streams;
  Queue held, running;
  double nowUs = 0, computedUs = 0, liveBytes = 0;
  /// The first task that has not ended, and the latest that has.
  int frontier = 0, lastEnded = Task::kNone;
};

} // namespace

Scheduler::Scheduler(const Context &context, const Program &program,
                     const Schedule &serial, const HidingOptions &options)
    : context(context), options(options), program(program),
      users(findUsers(program)), serialBytes(serial.slots),
      hasEnded(users.size()), uses(program.buffers.size()) {
  for (const Task &task : program.tasks) {
    timesUs.push_back(task.gapUs + task.timeUs +
                      context.sumBodies(task, Task::kNone, &Schedule::timeUs));
    pending.push_back(task.after.size() + task.waits.size());
    for (const std::vector<int> *buffers : {&task.reads, &task.creates})
      for (int buffer : *buffers)
        ++uses[buffer];
  }
  for (size_t number = 0; number < uses.size(); ++number)
    if (const Buffer &buffer = program.buffers[number];
        buffer.isInitial && (buffer.isKept || uses[number] > 0))
      liveBytes += static_cast<double>(buffer.bytes);
  findDueTimes();
}

/// Such as on a loop's counter, which is cheap to do early for any user.
std::vector<bool> Scheduler::findScalarWork() const {
  constexpr double kScalarBytes = 16;
  std::vector<bool> isScalar;
  isScalar.reserve(program.tasks.size());
  for (const Task &task : program.tasks)
    isScalar.push_back(
        !task.creates.empty() && task.bodies.empty() &&
        sumBytes(program, task.creates) <=
            kScalarBytes * static_cast<double>(task.creates.size()) &&
        std::ranges::all_of(task.after,
                            [&](int before) { return isScalar[before]; }));
  return isScalar;
}

void Scheduler::findDueTimes() {
  int count = static_cast<int>(users.size());
  double totalUs = 0;
  std::map<int, double> lastUs;
  std::vector<double> marginsUs(count);
  for (int number = 0; number < count; ++number) {
    const Task &task = program.tasks[number];
    if (!isTransfer(task))
      totalUs += timesUs[number];
    else
      marginsUs[number] = std::max(
          std::exchange(lastUs[task.stream], timesUs[number]), timesUs[number]);
    dueUs.push_back(totalUs);
  }
  releaseUs.assign(count, -INFINITY);
  std::vector<bool> isScalar = findScalarWork(), feeds(count);
  // By stream, when its next transfer must start.
  std::map<int, double> nextUs;
  for (int number = count; number-- > 0;) {
    const Task &task = program.tasks[number];
    double neededUs = totalUs;
    bool onlyFeeds = true, hasUser = false;
    for (int user : users[number]) {
      // The end of a trip is no user.
      if (program.tasks[user].after.empty())
        continue;
      neededUs = std::min(neededUs, dueUs[user] - timesUs[user]);
      onlyFeeds = onlyFeeds && feeds[user];
      hasUser = true;
    }
    feeds[number] = isTransfer(task) || (hasUser && onlyFeeds);
    if (!isTransfer(task)) {
      if (feeds[number] || isScalar[number] || options.hastensAll)
        dueUs[number] = std::min(dueUs[number], neededUs);
      continue;
    }
    double &beforeUs = nextUs.try_emplace(task.stream, totalUs).first->second;
    dueUs[number] = std::min(neededUs, beforeUs);
    beforeUs = dueUs[number] - timesUs[number];
    if (isFetch(program, task) && hasUser) {
      dueUs[number] -= options.margin * marginsUs[number];
      releaseUs[number] = dueUs[number] - timesUs[number];
    }
  }
}

void Scheduler::enqueue(int task) {
  Stream &stream = streams[program.tasks[task].stream];
  stream.ready.emplace(dueUs[task], task);
  stream.inOrder.insert(task);
}

/// The task has all that it needs.
void Scheduler::offer(int task) {
  if (releaseUs[task] > computedUs)
    held.emplace(releaseUs[task], task);
  else
    enqueue(task);
}

void Scheduler::releaseFetches(double progressUs) {
  for (; !held.empty() && held.begin()->first <= progressUs;
       held.erase(held.begin()))
    enqueue(held.begin()->second);
}

/// Whether there is room for it, and then for the tasks that it overtakes.
bool Scheduler::fits(int task) const {
  const Task &own = program.tasks[task];
  return task == frontier ||
         liveBytes + sumBytes(program, own.creates) +
                 static_cast<double>(context.getInnerBytes(own, Task::kNone)) +
                 serialBytes.get(frontier, task - 1) -
                 serialBytes.get(frontier, frontier) <=
             options.memoryBytes;
}

int Scheduler::choose(const Stream &stream) const {
  if (stream.isBusy || stream.ready.empty())
    return Task::kNone;
  for (int task : {stream.ready.begin()->second, *stream.inOrder.begin()})
    if (fits(task))
      return task;
  return Task::kNone;
}

void Scheduler::start(int task) {
  Task &own = program.tasks[task];
  Stream &stream = streams[own.stream];
  stream.ready.erase({dueUs[task], task});
  stream.inOrder.erase(task);
  stream.isBusy = own.stream != Task::kNone;
  // Without this it would start as soon as its operands are there.
  if (lastEnded != Task::kNone &&
      program.tasks[lastEnded].stream != own.stream &&
      std::ranges::find(own.after, lastEnded) == own.after.end() &&
      (isFetch(program, own) || stream.lacksRoom))
    own.waits.push_back(lastEnded);
  liveBytes += sumBytes(program, own.creates);
  if (!isTransfer(own))
    releaseFetches(computedUs += timesUs[task]);
  running.emplace(nowUs + timesUs[task], task);
  order.push_back(task);
}

void Scheduler::finish(int task) {
  const Task &own = program.tasks[task];
  streams[own.stream].isBusy = false;
  hasEnded[lastEnded = task] = true;
  while (frontier < std::ssize(hasEnded) && hasEnded[frontier])
    ++frontier;
  for (const std::vector<int> *buffers : {&own.reads, &own.creates})
    for (int buffer : *buffers)
      if (--uses[buffer] == 0 && !program.buffers[buffer].isKept)
        liveBytes -= static_cast<double>(program.buffers[buffer].bytes);
  for (int user : users[task])
    if (--pending[user] == 0)
      offer(user);
}

bool Scheduler::startAny() {
  for (auto &[number, stream] : streams) {
    if (int task = choose(stream); task != Task::kNone) {
      start(task);
      stream.lacksRoom = false;
      return true;
    }
    stream.lacksRoom |= !stream.isBusy && !stream.ready.empty();
  }
  return false;
}

Program Scheduler::run() {
  for (int task = 0; task < std::ssize(pending); ++task)
    if (pending[task] == 0)
      offer(task);
  while (frontier < std::ssize(pending)) {
    // What has ended by now may make a more urgent task ready.
    if (bool hasEnding = !running.empty() && running.begin()->first <= nowUs;
        !hasEnding && startAny())
      continue;
    if (running.empty()) {
      held.erase({releaseUs[frontier], frontier});
      enqueue(frontier);
      continue;
    }
    auto [endUs, task] = running.extract(running.begin()).value();
    nowUs = endUs;
    finish(task);
  }
  return reorder(std::move(program), order);
}

Program hideLatency(const Context &context, const Program &program,
                    const Schedule &serial, const HidingOptions &options) {
  return Scheduler(context, program, serial, options).run();
}

} // namespace mlir::prof::sim
