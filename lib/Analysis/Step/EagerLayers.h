// Finds the passes and the layers of a recorded step. Its host queues them one
// after another, so each is a stretch of tasks, which their scopes tell.

#ifndef PROF_LIB_ANALYSIS_STEP_EAGERLAYERS_H
#define PROF_LIB_ANALYSIS_STEP_EAGERLAYERS_H

#include "Layers.h"

namespace mlir::prof {

/// Tasks from `first` to before `end`.
struct TaskSpan {
  bool operator==(const TaskSpan &) const = default;
  bool contains(int task) const { return task >= first && task < end; }

  int first = 0, end = 0;
};

struct EagerLayers {
  /// Throws `Error` if the step has several microbatches already.
  EagerLayers(const StepGraph &graph, const sim::Program &program);

  TaskSpan getForward(LayerSpan span) const {
    return {forwardStarts[span.first], forwardStarts[span.end]};
  }
  TaskSpan getBackward(LayerSpan span) const {
    return {backwardEnds[span.end], backwardEnds[span.first]};
  }
  bool trains() const { return backwardEnds.front() > backwardEnds.back(); }
  bool isOfEarlierUpdate(int task) const {
    return earlierUpdate.contains(task) && !isLoading[task];
  }

  std::vector<Layer> layers;
  /// What follows the backward pass.
  TaskSpan update;
  /// The end of the update before, such as averaging the weights. A script's
  /// step starts when its optimizer returns, and so starts with that. If the
  /// script loads its batch first, the first layer's span overlaps it.
  TaskSpan earlierUpdate;

private:
  /// Both have one more entry than there are layers, which is where the forward
  /// pass ends and the backward pass starts.
  std::vector<int> forwardStarts, backwardEnds;
  /// For each task of `earlierUpdate`, whether it is the forward pass's.
  std::vector<bool> isLoading;
};

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_EAGERLAYERS_H
