#ifndef PROF_SIM_SIMULATOR_H
#define PROF_SIM_SIMULATOR_H

// Runs tasks on streams. It knows nothing of MLIR. See docs/predicting.md.

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace mlir::prof::sim {

enum class Stream : uint8_t { Compute, Communication, Copy };
inline constexpr size_t kNumStreams = 3;

enum class Overlap : uint8_t {
  /// One task at a time.
  None,
  /// Each stream takes its tasks in the program's order.
  ProgramOrder,
  /// Tasks are reordered to hide communication.
  LatencyHiding
};

struct Graph;

struct Task {
  double timeUs = 0;
  Stream stream = Stream::Compute;
  /// Earlier tasks that must end first.
  std::vector<int> after;
  /// What the host spends on queueing it, and its stream before it starts.
  double launchUs = 0, gapUs = 0;
  /// Buffers that it uses, and those that begin with it.
  std::vector<int> reads, creates;
  /// Pairs of a buffer that it reads, and one that it creates and may put in
  /// the first one's place if nothing else needs that.
  std::vector<std::pair<int, int>> overwrites;
  /// For a loop or a branch, whose time is that of these.
  std::vector<Graph> bodies;
  /// The caller's own number for it.
  unsigned label = 0;
};

struct Buffer {
  int64_t bytes = 0;
  /// Whether it exists before the first task, and after the last.
  bool isInitial = false, isKept = false;
};

struct Graph {
  /// In program order.
  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
  /// How often it runs, as a body.
  int64_t repeats = 1;
};

/// One run of a graph.
struct Schedule {
  struct Slot {
    double startUs = 0, endUs = 0;
    /// When the host had queued it.
    double queuedUs = 0;
    /// The bytes in use while it runs.
    int64_t bytes = 0;
  };

  double timeUs = 0;
  /// With no overlap of any kind.
  double serialUs = 0;
  std::array<double, kNumStreams> busyUs{};
  double exposedCommunicationUs = 0;
  /// The longest chain of dependent tasks, which no schedule can beat.
  double criticalPathUs = 0;
  std::vector<int> criticalPath;
  int64_t peakBytes = 0;

  /// These two have an entry for each task.
  std::vector<Slot> slots;
  std::vector<std::vector<Schedule>> bodies;
};

Schedule simulate(const Graph &graph, Overlap overlap);

} // namespace mlir::prof::sim

#endif // PROF_SIM_SIMULATOR_H
