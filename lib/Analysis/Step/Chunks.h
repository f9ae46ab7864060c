// A step that is cut into chunks of layers: which tasks and buffers each has,
// and the programs of its passes.

#ifndef PROF_LIB_ANALYSIS_STEP_CHUNKS_H
#define PROF_LIB_ANALYSIS_STEP_CHUNKS_H

#include "Layers.h"

namespace mlir::prof {

/// What a chunk knows of one of the main program's buffers.
struct ChunkBuffer {
  /// Its share, if the buffer is a stack.
  int64_t bytes = 0;
  /// The phase that makes or receives it, and the last that needs it.
  Phase first = Phase::Update, last = Phase::Forward;
  /// Whether all microbatches share it, as they do a weight or its gradient.
  bool isResident = false;
  bool isMadeHere = false, isSent = false;
};

struct Chunk {
  LayerSpan layers;
  /// In the program's order.
  std::vector<int> tasks;
  std::map<int, ChunkBuffer> buffers;
  /// What one microbatch sends to the next chunk, and to the one before.
  std::vector<sim::Buffer> forward, backward;
};

struct CutStep {
  /// Throws `Error` if the step cannot be cut so.
  CutStep(const StepGraph &graph, const StepOptions &options);

  /// Whether a task's loop runs in part in each of the two backward passes.
  bool isSplitLoop(int task) const;

  const StepGraph &graph;
  StepPhases step;
  StepLayers layers;
  bool splitsBackward;
  std::vector<Chunk> chunks;
  /// The gradients of parameters that several chunks use.
  std::vector<sim::Buffer> shared;
};

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_CHUNKS_H
