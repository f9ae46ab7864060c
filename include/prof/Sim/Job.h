// What the simulator runs: ranks, each with a program of tasks on streams. It
// knows nothing of MLIR, so a prediction and a replay can both be put this way.
//
// Ranks that do the same at the same speed are listed once. Two stages of 512
// GPUs each are two ranks, with a group for each one's collectives, and a group
// of both for each direction of their sends.

#ifndef PROF_SIM_JOB_H
#define PROF_SIM_JOB_H

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace mlir::prof::sim {

enum class TaskKind : uint8_t {
  Compute,
  Collective,
  Send,
  Receive,
  /// Between the device and the host.
  Copy,
  /// Work of a host thread, which is one more stream.
  Host
};

/// Which end of every range a simulation takes.
enum class Bound : uint8_t { Low, Likely, High };

/// What a likely figure is multiplied by at each end of its range.
struct Range {
  double at(Bound bound) const {
    return bound == Bound::Low ? low : bound == Bound::High ? high : 1.0;
  }

  float low = 1, high = 1;
};

struct Task {
  static constexpr int kNone = -1;

  bool communicates() const {
    return kind == TaskKind::Collective || kind == TaskKind::Send ||
           kind == TaskKind::Receive;
  }

  /// When it has the device and its link to itself.
  double timeUs = 0;
  TaskKind kind = TaskKind::Compute;
  /// Earlier tasks whose results it needs.
  std::vector<int> after;
  /// A stream runs its tasks one at a time, in the program's order. A task that
  /// only joins others needs none.
  int stream = 0;
  /// The n-th task of a group on each member is one meeting. It starts when the
  /// last arrives, and takes as long as the slowest.
  int group = kNone;
  /// Earlier tasks that the schedule makes it wait for.
  std::vector<int> waits;
  /// What the host spends on queueing it, and its stream before it starts.
  double launchUs = 0, gapUs = 0;
  /// Whether the host queues nothing more until it has ended.
  bool blocksHost = false;
  /// Whether a collective beside it slows it.
  bool isContended = false;
  /// How much of its group's link it fills when alone.
  float linkShare = 1;
  Range range, launchRange;

  /// Buffers that it uses, and those that begin with it.
  std::vector<int> reads, creates;
  /// Pairs of a buffer that it reads, and one that it creates and may put in
  /// the first one's place if nothing else needs that.
  std::vector<std::pair<int, int>> overwrites;

  /// Earlier programs that it runs in turn, as a loop does. It takes every
  /// stream that they use.
  std::vector<int> bodies;
  /// Whether they count, while they run, the buffers that it creates and those
  /// that it is the last to read.
  bool bodiesHoldBuffers = false;
  /// Which of its program's listed trips it is in.
  int trip = 0;

  /// Collectives with the same number can travel as one message of their bytes.
  int combinesAs = kNone;
  int64_t bytes = 0;
  /// The caller's own number for it.
  unsigned label = 0;
};

/// For a task's lists, which may name a task or a buffer more than once.
inline void makeDistinct(std::vector<int> &numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
}

struct Buffer {
  int64_t bytes = 0;
  /// Whether it exists before the first task, and after the last.
  bool isInitial = false, isKept = false;
  /// The caller's own number for it.
  unsigned label = 0;
};

struct Program {
  /// In the order in which the host queues them.
  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
  /// How often it runs, as a body, and how many of those trips `tasks` has.
  int64_t trips = 1;
  int listedTrips = 1;
  /// Whether a trip may start before the last has ended. If so, `carried` has
  /// each task with one in the next trip that needs its result.
  bool tripsOverlap = false;
  std::vector<std::pair<int, int>> carried;
  /// Whether buffers begin and end as the host queues their tasks, as a caching
  /// allocator has it, and not as those run.
  bool allocatesOnHost = false;
  /// How long before the step its host starts, being ahead from the last one.
  double headStartUs = 0;
};

struct Rank {
  int program = 0;
  /// How many times as long its kernels take.
  double slowdown = 1;
};

/// A communicator, or the two ends of a channel.
struct Group {
  std::vector<int> ranks;
  /// Messages that cross one link at the same time share it.
  int link = Task::kNone;
  /// How many times as long its messages take.
  double slowdown = 1;
};

struct Job {
  int add(Program program) {
    programs.push_back(std::move(program));
    return static_cast<int>(programs.size()) - 1;
  }
  int add(Group group) {
    groups.push_back(std::move(group));
    return static_cast<int>(groups.size()) - 1;
  }

  /// A body comes before the programs that run it.
  std::vector<Program> programs;
  std::vector<Rank> ranks;
  std::vector<Group> groups;
  /// The share by which compute takes longer while a collective runs beside it.
  double contention = 0;
  Range contentionRange;
  /// Names a task in an error.
  std::function<std::string(const Task &)> describe;
};

} // namespace mlir::prof::sim

#endif // PROF_SIM_JOB_H
