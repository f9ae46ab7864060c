// What the parts of `buildGraph` share. It lists the devices' work, finds what
// each piece waited for, does the same for the host's threads, and only then
// cuts the threads into nodes, at every instant that something depends on.

#ifndef PROF_LIB_TRACE_REPLAY_BUILDING_H
#define PROF_LIB_TRACE_REPLAY_BUILDING_H

#include "../Read/Builder.h"
#include "prof/Trace/Graph.h"

#include <functional>

namespace mlir::prof::trace {

inline constexpr uint32_t kNone = Event::kNoLink;

/// The longest that a device, or a thread, takes to notice that it may go on.
/// A longer gap has another cause.
inline constexpr Nanoseconds kLongestHandOver = 100'000;

/// How long a thread that is ready may go without a core.
inline constexpr Nanoseconds kTimeSlice = 4'000'000;

/// What a host event does, by its name.
enum class CallKind : uint8_t {
  Other,
  /// Any other of CUDA's or HIP's.
  Runtime,
  Launch,
  /// A copy that returns when it is done, and one that may return at once.
  Copy,
  AsyncCopy,
  StreamSync,
  EventSync,
  DeviceSync,
  /// It waits for the device too.
  Free,
  StreamWait,
  Query,
  /// A framework's event whose name says that it waits.
  Wait,
  Semaphore,
  Autograd,
  /// The call of a collective, and one that gloo runs.
  CollectiveCall,
  Gloo,
  /// A batch from a loader's worker processes.
  WorkerBatch,
};

/// Makes a graph's labels, one for each chain of names.
class Labeller {
public:
  Labeller(const Timeline &timeline, Graph &graph);

  CallKind getKind(const Event &event) const { return kinds[event.op]; }
  /// `kNone` stands for no event.
  uint32_t ofHostEvent(uint32_t position);
  uint32_t ofWork(uint32_t position, uint32_t launch);
  /// For time in which the host is in that event and in none inside it.
  uint32_t ofHostTime(uint32_t position, uint32_t lane, Nanoseconds start,
                      Nanoseconds end, bool followsGuess);
  /// Whether the event waits for a batch that other processes or threads make.
  bool waitsForWorkers(uint32_t position);
  uint32_t ofGap(uint32_t parent, Cause cause, uint32_t source = 0);

private:
  uint32_t addText(std::string_view text);
  uint32_t addHostEvent(const Event &event, uint32_t parent);
  /// The label with this key, which `make` gives if there is none.
  template <typename Make>
  uint32_t find(uint32_t parent, uint32_t what, uint32_t source, Make make);
  /// The innermost function that holds the span's middle, and is half as long.
  uint32_t findSource(uint32_t lane, Nanoseconds start, Nanoseconds end);

  struct Key {
    bool operator==(const Key &) const = default;
    uint32_t parent, what, source;
  };
  struct KeyHash {
    size_t operator()(const Key &key) const {
      return (uint64_t{key.parent} * 1'000'003 + key.source) * 1'000'033 +
             key.what;
    }
  };

  const Timeline &timeline;
  Graph &graph;
  Interner texts;
  std::vector<CallKind> kinds;
  /// By event, by frame, and by op.
  std::vector<uint32_t> hostLabels, frameParents, opTexts;
  std::unordered_map<Key, uint32_t, KeyHash> numbers;
  uint32_t root = 0;
};

/// A kernel, a copy or a collective.
struct Work {
  uint32_t event, launch = kNone, queue = 0;
  /// On a stream whose work overlaps, these are cut so that it does not.
  Nanoseconds start = 0, end = 0;
  /// When the host had handed it over.
  Nanoseconds submitted = 0;
  /// Its own node, and that of its delay if it started late.
  uint32_t node = kNone, gate = kNone;
  /// Whether its launch returns only when it has run, or has begun to.
  bool blocks = false;
};

/// A stream, one of gloo's threads, a thread's sends or its receives, or all
/// the threads of XLA on a CPU.
struct Queue {
  /// For the last three, a number that no lane has.
  uint32_t lane;
  int device;
  /// Positions in `Building::work`.
  uint32_t first, end;
};

/// An instant on a thread, or with no lane the end of a node.
struct Point {
  uint32_t lane;
  Nanoseconds time;
  uint32_t node = kNone;
};

struct HostWait {
  Nanoseconds start, end;
  std::vector<Point> awaited;
  /// The event that waits, if the host asked to wait for a device.
  std::optional<uint32_t> call;
  /// Whether only the timing says that it was a wait.
  bool isGuess = false;
};

/// A thread that the steps depend on.
struct Thread {
  /// Positions of its events.
  uint32_t first = 0, end = 0;
  bool runsAutograd = false;
  std::vector<HostWait> waits;
};

struct Building {
  Building(const Timeline &timeline, Graph &graph);

  void findEventsOfThreads();
  /// gloo records a send or a receive on its caller's thread, from the call to
  /// the end of the wait for it. The thread does other things meanwhile.
  bool isMessage(const Event &event) const;
  /// The thread that an event belongs to, which Kineto may not have put it on.
  uint32_t getThread(uint32_t position) const;
  /// Calls `visit` for each stretch of the thread up to `until`, with the
  /// innermost event of that time or `kNone`, and when it last polled the
  /// device.
  void sweep(uint32_t lane, Nanoseconds until,
             const std::function<void(Nanoseconds start, Nanoseconds end,
                                      uint32_t event, Nanoseconds polled)>
                 &visit) const;

  bool isFirstOnQueue(const Work &own) const {
    return &own == &work[queues[own.queue].first];
  }
  /// The queue's last work that was handed over and had ended by these times.
  const Work *findLast(const Queue &queue, Nanoseconds submitted,
                       Nanoseconds ended) const;
  /// The work that ended last in (after, until], among what `fits`.
  const Work *
  findLastEnded(Nanoseconds after, Nanoseconds until,
                const std::function<bool(const Work &)> &fits) const;
  const Queue *findQueue(uint32_t lane) const;
  const Sync *findSync(uint32_t call) const;

  /// Times are the timeline's.
  uint32_t addNode(Nanoseconds end) { return graph.addNode(end - graph.zero); }
  /// Makes the node wait for the point.
  void connect(Point from, uint32_t to, bool isSync = false);

  const Timeline &timeline;
  Graph &graph;
  Labeller labeller;
  /// By queue and then by start.
  std::vector<Work> work;
  std::vector<Queue> queues;
  /// Positions in `work`, by end, and of those with a launch by `submitted`.
  std::vector<uint32_t> byEnd, bySubmission;
  /// Positions in `queues`. A wait for all streams looks only at these, so that
  /// its cost does not grow with their number.
  std::vector<uint32_t> busiestQueues;
  /// By lane. The main one marks the steps; it may be one past the last lane.
  std::map<uint32_t, Thread> threads;
  uint32_t mainLane = 0;

  struct Link {
    Point from;
    uint32_t to;
    bool isSync;
  };
  /// Edges from threads, which have no nodes yet.
  std::vector<Link> links;
};

/// The stages, in order.
void findThreads(Building &building);
void listWork(Building &building);
void addWorkNodes(Building &building);
void findHostWaits(Building &building);
void addSteps(Building &building);
void addThreadNodes(Building &building);

/// Part of `listWork`: gives gloo's collectives their calls, and their true
/// ends.
void linkGloo(Building &building);

/// Pairs of positions in `work`, sorted: one that waits, and one on another
/// stream that it waits for.
std::vector<std::pair<uint32_t, uint32_t>>
findStreamWaits(const Building &building);

/// Its kind, size and group.
Graph::Exchange describeExchange(const Timeline &timeline, const Work &work);

/// Fills the graph's meetings, and makes their members wait for each other.
/// Each rank's times must be on one clock.
void addMeetings(Graph &graph);
/// What to add to each rank's times to put them on the first one's clock.
std::vector<Nanoseconds> alignClocks(const std::vector<Graph> &ranks);

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_REPLAY_BUILDING_H
