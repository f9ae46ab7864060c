// The order of each stage's passes.

#include "prof/Sim/Pipeline.h"

#include <algorithm>

namespace mlir::prof::sim {

/// A stage's forward or backward passes. Microbatches go through its chunks in
/// rounds, each of at least one for every stage.
static std::vector<Pass> listInRounds(const PipelineShape &shape, int stage,
                                      PassKind kind, int rounds) {
  std::vector<Pass> passes;
  auto getFirst = [&](int64_t round) {
    return static_cast<int>((round * shape.microbatches + rounds - 1) / rounds);
  };
  for (int round = 0; round < rounds; ++round)
    for (int turn = 0; turn < shape.chunksPerStage; ++turn) {
      int own =
          kind == PassKind::Forward ? turn : shape.chunksPerStage - 1 - turn;
      for (int batch = getFirst(round); batch < getFirst(round + 1); ++batch)
        passes.push_back({kind, own * shape.stages + stage, batch});
    }
  return passes;
}

std::vector<Pass> PipelineShape::listPasses(int stage) const {
  int rounds = std::max(microbatches / stages, 1);
  std::vector<Pass> forward =
      listInRounds(*this, stage, PassKind::Forward, rounds);
  if (!trains)
    return forward;
  std::vector<Pass> backward =
      listInRounds(*this, stage, PassKind::Backward, rounds);
  int count = static_cast<int>(forward.size()), warmUp = stages - 1 - stage;
  if (schedule == PipelineSchedule::GPipe)
    warmUp = count;
  else if (chunksPerStage > 1)
    warmUp = 2 * warmUp +
             (chunksPerStage - 1) * ((microbatches + rounds - 1) / rounds);
  warmUp = std::min(warmUp, count);

  std::vector<Pass> passes(forward.begin(), forward.begin() + warmUp);
  // Each stage puts its weights' gradients off by as many microbatches as it
  // has stages before it, which then get their gradients sooner.
  for (int step = 0; step < count + stage; ++step) {
    if (warmUp + step < count)
      passes.push_back(forward[warmUp + step]);
    if (step < count)
      passes.push_back(backward[step]);
    if (schedule == PipelineSchedule::ZeroBubble && step >= stage) {
      passes.push_back(backward[step - stage]);
      passes.back().kind = PassKind::Weights;
    }
  }
  return passes;
}

} // namespace mlir::prof::sim
