// What waited for what in a recording. A node is a stretch of one thread or one
// stream in which it waited for nothing, and an edge says that a node starts
// only when another has ended. For example, `y = f(x); y.item()` is
//
//   thread:  [launch f]──[call item]──────[wait]──[return from item]
//                      ╲                 ╱
//   stream:             [latency]──[kernel f]
//
// The wait takes no time of its own, so it shrinks if the kernel does. Time
// that nothing in the trace accounts for is a node too, with a cause that says
// so.

#ifndef PROF_TRACE_GRAPH_H
#define PROF_TRACE_GRAPH_H

#include "prof/Trace/Timeline.h"

#include <array>
#include <span>

namespace mlir::prof::trace {

/// What a stretch of time went to.
enum class Cause : uint8_t {
  /// On a device, or one of the ops of a program that has none.
  Kernel,
  Copy,
  Collective,
  /// Between kernels that were queued.
  KernelGap,
  /// The calls that launch, and from a call to its work's start.
  Launch,
  Host,
  Input,
  Compile,

  /// From here on the trace does not tell. This is the part of a collective
  /// that waited for ranks with no trace.
  Peers,
  /// Before a device's first record.
  EarlierWork,
  /// Work was queued, and did not start.
  Queued,
  /// A call that waits went on when nothing was left to wait for.
  Blocked,
  NoEvent,
};

struct CauseNames {
  const char *key, *title;
};
inline constexpr std::array<CauseNames, 13> kCauses{
    {{"kernel", "kernels"},
     {"copy", "copies"},
     {"collective", "collectives"},
     {"kernel_gap", "gaps between kernels"},
     {"launch", "launches"},
     {"host", "host code"},
     {"input", "input"},
     {"compile", "compiling"},
     {"peers", "unexplained: waits for ranks with no trace"},
     {"earlier_work", "unexplained: before the device's first record"},
     {"queued", "unexplained: queued work does not start"},
     {"blocked", "unexplained: a wait for nothing in the trace"},
     {"no_event", "unexplained: no event"}}};

inline const CauseNames &getNames(Cause cause) {
  return kCauses[static_cast<size_t>(cause)];
}
inline bool isUnexplained(Cause cause) { return cause >= Cause::Peers; }

/// A name for time, inside the names of the events around it. A kernel is
/// inside the op that launched it.
struct Label {
  static constexpr uint32_t kNone = Event::kNoLink;

  /// An annotation or a Python function; a framework's op; a call of CUDA's; a
  /// kernel or a copy; or time in or before one of these that is not its work.
  enum class Role : uint8_t { Scope, Op, Call, Work, Gap };

  /// It comes earlier in the list.
  uint32_t parent = kNone;
  /// Positions in `Graph::texts`, whose first is empty. The path is the
  /// framework's name for a kernel, and the source a line of the user's code.
  uint32_t name = 0, path = 0, source = 0;
  /// A position in `Graph::shapedOps`.
  uint32_t shapes = kNone;
  uint32_t rank = 0;
  Cause cause = Cause::Host;
  Role role = Role::Scope;
};

struct Graph {
  /// Some of a node's time.
  struct Part {
    uint32_t label;
    float nanoseconds;
  };
  struct Node {
    /// As recorded, from the start of the graph.
    Nanoseconds end = 0;
    uint32_t firstPart = 0, partCount = 0;
  };
  struct Edge {
    uint32_t from;
    uint32_t to : 31;
    /// Whether it is there only because the host asked to wait for the device.
    uint32_t isSync : 1 = false;
  };
  /// A step is from the end of one node to the end of another.
  struct StepNodes {
    std::string name;
    uint32_t rank, first, last;
    /// From the end of `first` to the step's start.
    Nanoseconds lead = 0;
    bool counts = true;
  };
  /// A call in which the host waited for a device.
  struct Wait {
    uint32_t node, label;
    Nanoseconds start, end;
  };
  /// Time in a step in which a device ran nothing.
  struct IdleGap {
    Nanoseconds start, end;
    /// The node of the work that ends it, or else the step's last.
    uint32_t node;
    uint32_t step;
    int device;
  };
  /// One device's part in a collective.
  struct Exchange {
    /// Such as "all_reduce", and what tells it from others of its kind.
    std::string kind, key;
    /// Empty, or 0, where the trace does not say.
    std::string group;
    std::vector<int> groupRanks;
    int64_t groupSize = 0, bytes = 0;
    uint32_t rank = 0;
    /// Negative on the host.
    int device = -1;
    int32_t step = Event::kNoStep;
    /// It has arrived at the end of the one node, and is done at the other's.
    /// That has two parts: the transfer, and the wait for ranks with no trace.
    uint32_t arrival = 0, node = 0;
    Nanoseconds launch = 0, start = 0, end = 0;
    /// The part that no compute ran beside.
    Nanoseconds exposed = 0;
  };
  /// One collective, on all the devices that have a trace of it.
  struct Meeting {
    /// Positions in `exchanges`, the last to arrive at the end.
    std::vector<uint32_t> members;
    /// Less the time in which any member waited for another.
    Nanoseconds transfer = 0;
    /// Whether no member of its group is missing.
    bool isWhole = false;
    /// Whether it never ran without waiting, so that `transfer` is only a
    /// bound.
    bool isBounded = false;
    /// The node of the time that they share; for one member, its own.
    uint32_t node = 0;
  };

  std::span<const Part> getParts(uint32_t node) const {
    return std::span(parts).subspan(nodes[node].firstPart,
                                    nodes[node].partCount);
  }
  /// Once joined: those that lead to the node.
  std::span<const Edge> getEdges(uint32_t node) const {
    return std::span(edges).subspan(firstEdges[node],
                                    firstEdges[node + 1] - firstEdges[node]);
  }
  Nanoseconds getStart(const StepNodes &step) const {
    return nodes[step.first].end + step.lead;
  }
  Nanoseconds getEnd(const StepNodes &step) const {
    return nodes[step.last].end;
  }
  uint32_t addNode(Nanoseconds end);
  /// To the last node.
  void addPart(uint32_t label, Nanoseconds time);

  /// The processes. A label's, a step's or an exchange's rank is a position
  /// here.
  std::vector<Origin> ranks;
  /// When a process's graph starts, in the times of its file.
  Nanoseconds zero = 0;
  std::vector<std::string> texts{""};
  std::vector<Op> shapedOps;
  std::vector<Label> labels;
  std::vector<Part> parts;
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<StepNodes> steps;
  std::vector<Wait> waits;
  std::vector<IdleGap> idleGaps;
  std::vector<Exchange> exchanges;

  /// Joining fills these. `order` has each node after all that lead to it. One
  /// that none leads to is the start of a rank's recording.
  std::vector<Meeting> meetings;
  std::vector<uint32_t> firstEdges, order;
};

/// The graph of one process. None for a predicted or an exported timeline,
/// which has no launches, or for one with no step.
std::optional<Graph> buildGraph(const Timeline &timeline, bool listsIdleGaps);

/// Puts the processes of a run on one clock, matches their collectives, and
/// makes the result ready to replay.
Graph joinGraphs(std::vector<Graph> ranks);

} // namespace mlir::prof::trace

#endif // PROF_TRACE_GRAPH_H
