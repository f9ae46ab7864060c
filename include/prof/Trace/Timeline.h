// The one form that every recorded or predicted step takes: events on lanes,
// with links from launches to kernels. Readers make it, and all views start
// from it.

#ifndef PROF_TRACE_TIMELINE_H
#define PROF_TRACE_TIMELINE_H

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace mlir::prof::trace {

using Nanoseconds = int64_t;

inline double toMs(Nanoseconds time) { return static_cast<double>(time) / 1e6; }
inline double toUs(Nanoseconds time) { return static_cast<double>(time) / 1e3; }

/// What an event is. Up to `Host`, they are in the order in which they claim an
/// instant of a step; the rest claim none.
enum class Activity : uint8_t {
  Compute,
  /// One of XLA's kernels on a CPU.
  HostKernel,
  ToHost,
  OnDevice,
  InputWait,
  Collective,
  /// A loop or a call on a device, which holds the events of its body.
  Container,
  Launch,
  ToDevice,
  Compile,
  /// The host's call of a compiled module.
  Dispatch,
  Annotation,
  PythonFrame,
  Host,

  /// From an asynchronous collective's start to its end.
  CollectiveSpan,
  Marker,
  /// These three repeat a device's time on lanes of their own.
  Scope,
  FrameworkOp,
  ModuleRun,
  /// It only names what it holds.
  Label,
  Ignored,
};

/// What PyTorch says of a collective, each as text, and empty if it does not.
struct Message {
  /// Such as "allreduce" and "Float".
  std::string collective, type;
  std::string inElements, outElements;
  /// The ranks are a list such as "[0, 1]", whose middle may be left out.
  std::string groupSize, groupRanks;
};

/// What many events have in common.
struct Op {
  std::string name, category;
  /// The framework's name for it, such as "jit(step)/jvp(head)/dot_general".
  std::string path;
  /// Such as "MatMul".
  std::string type;
  std::string hloModule, hloOp, hloCategory, programId;
  /// The step's number, on a marker.
  std::string stepNumber;
  /// A name scope's depth, or the stream that a synchronisation waits for.
  std::string level;
  /// The operands, as JSON. See `ReadOptions::keepsShapes`.
  std::string inputDims, inputTypes, inputStrides, inputValues;
  /// Which ranks a collective kernel joins, where the trace says.
  std::string processGroup;
  std::shared_ptr<const Message> message;
};

struct Lane {
  std::string process, thread;
  /// Negative on the host.
  int device = -1;
  /// The thread's or the stream's number in the file, if it has one.
  int64_t number = -1;
};

struct Event {
  static constexpr uint32_t kNoLink = 0xffffffff;
  /// Outside every step.
  static constexpr int32_t kNoStep = -1;
  /// Work that counts nowhere, such as that of a step before the trace began.
  static constexpr int32_t kExcluded = -2;

  Nanoseconds getDuration() const { return end - start; }

  Nanoseconds start = 0, end = 0;
  uint32_t op = 0;
  /// The position of the event that launched it. While a file is read, the
  /// number that joins the two.
  uint32_t link = kNoLink;
  /// The position of its step. Until the steps are found, its `group_id`.
  int32_t step = kNoStep;
  uint32_t lane : 24 = 0;
  Activity activity : 6 = Activity::Ignored;
  /// Whether it stands for work that the profiler did not record, or could not
  /// time.
  bool lacksWork : 1 = false;
  /// Whether it is one of the program's ops, which phases and op times count.
  bool isWork : 1 = false;
};

/// Joins two events that start at one instant, such as a send and its receive.
struct Arrow {
  uint32_t fromLane, toLane;
  Nanoseconds start;
};

/// One of the user's Python functions, while it ran.
struct Frame {
  Nanoseconds start, end;
  uint32_t op, lane;
};

/// What CUPTI says that a call waits for, or makes a stream wait for.
struct Sync {
  static constexpr uint32_t kUnknown = Event::kNoLink;

  /// The positions of the call, and of the one that recorded its event. While a
  /// file is read, their numbers.
  uint32_t call, record = kUnknown;
  /// Lanes. None waits if the host does.
  uint32_t waiting = kUnknown, awaited = kUnknown;
};

struct Step {
  std::string name;
  Nanoseconds start = 0, end = 0;
  /// Why summaries leave it out; empty if they do not.
  std::string flag;
  /// Whether records of it are missing, so that its columns are wrong.
  bool isIncomplete = false;
  /// When the host was done with it, if the host's events delimit it.
  std::optional<Nanoseconds> hostEnd;
};

/// The steps that summaries take: the unflagged ones, or else the complete
/// ones, or else all.
struct StepChoice {
  StepChoice() = default;
  explicit StepChoice(const std::vector<Step> &steps);

  bool counts(const Step &step) const {
    return step.flag.empty() ||
           (areAllFlagged && (!step.isIncomplete || areAllIncomplete));
  }

  bool areAllFlagged = false, areAllIncomplete = false;
};

/// An instruction of a compiled XLA module.
struct HloInstruction {
  std::string opcode, path;
  /// "file:line:column", or empty.
  std::string position;
  /// The number of elements of its first result; negative if unknown.
  int64_t elements = -1;
  /// Of all its results, and of a collective's message; 0 if unknown.
  int64_t bytes = 0, messageBytes = 0;
  /// For a fusion, the paths of what it holds.
  std::vector<std::string> fusedPaths;
  /// Its path, or if it has none, that of an op that it works for.
  std::string nearPath;
  /// The module's arguments that it reads, directly or through views.
  std::vector<uint64_t> parameters;
  /// Whether it is or holds a matmul, a convolution or a library's call.
  bool multiplies = false;
  /// Fusions that XLA may give one kernel have the same.
  uint64_t fingerprint = 0;
  /// The computations that it runs, if it is a loop, a branch or a call.
  std::vector<uint64_t> bodies;
  /// How often it runs each of those; 0 if that is not known.
  int64_t trips = 0;
};

struct HloModule {
  std::map<std::string, HloInstruction> instructions;
  /// By computation, its instructions' names in the order in which they run.
  std::map<uint64_t, std::vector<std::string>> schedules;
  uint64_t entry = 0;
};

enum class Producer : uint8_t {
  PyTorch,
  Jax,
  TensorFlow,
  TensorFlow1,
  Nsight,
  /// A predicted step, or an exported timeline.
  Prof
};
const char *getName(Producer producer);
/// Whether its events are Kineto's, or are read as if they were.
inline bool isKineto(Producer producer) {
  return producer == Producer::PyTorch || producer == Producer::Nsight;
}

/// Where a timeline came from.
struct Origin {
  std::string file;
  Producer producer = Producer::Prof;
  /// "GPU", "TPU" or "CPU", and the model where the trace names it.
  std::string hardware = "CPU", deviceModel;
  std::string host;
  std::optional<int> rank, worldSize;
  /// Whether every collective is of all the job's ranks.
  bool hasOneGroup = false;
  /// Set if the timeline is of one device of the host.
  std::optional<int> device;
  /// Whether the file holds other ranks too.
  bool isMerged = false;
  /// What to add to a time for the time since 1970; 0 if unknown.
  Nanoseconds epoch = 0;
};

struct HostActivity;

/// What one process and its devices did, recorded or predicted.
struct Timeline {
  const Op &getOp(const Event &event) const { return ops[event.op]; }
  int getDevice(const Event &event) const { return lanes[event.lane].device; }
  /// Null if the trace does not hold the op's module.
  const HloModule *findModule(const Op &op) const;
  const HloInstruction *findInstruction(const Op &op) const;

  Origin origin;
  std::vector<Lane> lanes;
  std::vector<Op> ops;
  /// By lane and then by start, each before those that it holds.
  std::vector<Event> events;
  /// For each event, the position of the one that holds it, or `kNoLink`.
  std::vector<uint32_t> parents;
  std::vector<Arrow> arrows;
  /// In the order of `events`.
  std::vector<Frame> frames;
  std::vector<Sync> syncs;
  /// By "module(program id)".
  std::map<std::string, HloModule> hloModules;

  std::vector<Step> steps;
  /// How the steps were found, in a few words.
  std::string stepBasis;
  /// The worst thing about a predicted step, and what to do. A recording has
  /// none, since that comes from its replay.
  std::string verdict;
  /// Device work that is `kExcluded` for want of a launch.
  int64_t excludedEvents = 0;
  Nanoseconds excludedTime = 0;
  bool isCut = false;
  /// For a cut file: whether it goes through time once, and whether it has lost
  /// whole threads or devices.
  bool isInTimeOrder = false, lacksLanes = false;
  std::vector<std::string> warnings;
  /// Whether the profiler says that it dropped records.
  bool reportsLoss = false;
  /// For one device of a host, which holds only the host's events that concern
  /// it: when the others were active.
  std::shared_ptr<const HostActivity> hostActivity;
  /// For the first of those devices: all of the process, which a replay needs.
  std::shared_ptr<const Timeline> process;
};

/// The time of each piece of work that ran on the host's cores, by its
/// position. Pieces that ran at once share the time, so they add up to no more
/// than passed.
std::unordered_map<uint32_t, double> shareHostTime(const Timeline &timeline);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_TIMELINE_H
