// A lowered program as the simulator's tasks and buffers, in the program's
// order, with what each stands for.

#ifndef PROF_LIB_ANALYSIS_STEP_STEPGRAPH_H
#define PROF_LIB_ANALYSIS_STEP_STEPGRAPH_H

#include "prof/Analysis/StepEstimate.h"

namespace mlir::prof {

/// Collectives that stay in a host and those that leave it use other links, so
/// a compiler gives each a stream.
enum StepStream : uint8_t {
  kComputeStream,
  kCommunicationStream,
  kCopyStream,
  kNetworkStream,
  kNumStepStreams
};

/// The groups that a graph's tasks have, until each stage gets its own.
enum StepGroup : uint8_t { kHostGroup, kNetworkGroup, kBodyGroup };

struct StepGraph {
  /// What a task's label stands for.
  struct Work {
    CallSiteId site = 0;
    /// Null for work that belongs to no op.
    Operation *op = nullptr;
    /// For what the step adds or changes, such as "send".
    std::string name;
    /// Whether it is or holds a matmul, a convolution or attention.
    bool multiplies = false;
    /// As in `CollectivePiece`.
    bool isSliced = false;
    /// The buffer of its second operand.
    int rhs = sim::Task::kNone;
    /// For a loop: the buffers with a slice for each trip, the others that it
    /// changes, and the body's tasks that give those their next values.
    std::vector<int> stacked, carried, carriers;
  };

  /// What a buffer's label stands for.
  struct Tensor {
    /// None for a workspace, and for one that stands for its `parts`.
    Value value;
    CallSiteId site = 0;
    /// What is evident without looking at the whole step.
    TensorRole role = TensorRole::Activations;
    std::vector<sim::Buffer> parts;
  };

  /// Collectives that can be combined have an equal one.
  struct Message {
    bool operator==(const Message &) const = default;

    CollectiveKind kind;
    DenseIntElementsAttr groups;
    Type element;
  };

  const sim::Program &getMain() const { return programs.back(); }
  const Work &get(const sim::Task &task) const { return work[task.label]; }
  /// Such as "stablehlo.add".
  std::string getName(const sim::Task &task) const;
  /// Of the main program's buffer; null if it is no tensor's.
  ShapedType getType(int buffer) const;
  /// Zero if they are not known.
  int64_t countElements(int buffer) const;
  /// Its dimensions in ascending order, which a transpose leaves the same.
  /// Empty for a scalar, and if they are not known.
  SmallVector<int64_t> getSizes(int buffer) const;
  /// Its own time and its bodies', one task at a time.
  double getSerialUs(const sim::Task &task) const;

  unsigned add(Work own) {
    work.push_back(std::move(own));
    return work.size() - 1;
  }
  unsigned add(Tensor tensor) {
    tensors.push_back(std::move(tensor));
    return tensors.size() - 1;
  }

  const LoweredProgram &program;
  /// The first buffers of the last one, which is the main one, are the
  /// arguments'.
  std::vector<sim::Program> programs;
  std::vector<Work> work;
  std::vector<Tensor> tensors;
  std::vector<Message> messages;
  /// For each stage of a pipeline, the job's programs of one microbatch.
  std::vector<std::vector<std::pair<int, sim::PassKind>>> passes;
};

/// All that a step is made from.
struct StepInputs {
  /// Whether it runs in the order that XLA gave it.
  bool keepsSchedule() const {
    return program.isScheduled &&
           options.overlap != sim::Overlap::LatencyHiding;
  }

  const LoweredProgram &program;
  /// It has the times, and `table` says how often each op runs.
  const KernelTable &kernels;
  const CostTable &table;
  const StepHardware &hardware;
  Network *network;
  const StepOptions &options;
};

/// Zero for a null value, and if they are not known.
int64_t countElements(Value value);

StepGraph buildStepGraph(const StepInputs &inputs);

/// The factors that take a time to the ends of its range; none if it has none.
sim::Range getRange(double timeUs, double lowUs, double highUs);

/// Gives the task a cost's time and range.
void setCost(sim::Task &task, const KernelCost &cost);

/// It saturates.
trace::Nanoseconds toNanoseconds(double timeUs);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_STEPGRAPH_H
