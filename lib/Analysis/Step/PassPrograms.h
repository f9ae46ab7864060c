// Takes the programs of a stage's passes out of the whole step's.

#ifndef PROF_LIB_ANALYSIS_STEP_PASSPROGRAMS_H
#define PROF_LIB_ANALYSIS_STEP_PASSPROGRAMS_H

#include "Chunks.h"

namespace mlir::prof {

class PassWriter {
public:
  /// `firstGroup` is the stage's.
  PassWriter(const CutStep &cut, sim::Job &job, int firstGroup)
      : cut(cut), job(job), firstGroup(firstGroup) {}

  /// Adds a pass's program to the job. Only the last microbatch sums gradients
  /// over the devices.
  int addPass(const Chunk &chunk, Phase phase, bool isLast);

  /// The same for what runs once in these chunks, with `lastPass` of the first
  /// of them before it if there is one.
  int addUpdate(ArrayRef<const Chunk *> chunks, std::optional<Phase> lastPass);

  /// What a microbatch still holds after this pass.
  std::vector<sim::Buffer> listSaved(const Chunk &chunk, Phase phase) const;

  /// Whether the last microbatch's pass differs from the others'.
  bool sumsInLoop(const Chunk &chunk) const;

private:
  struct Draft;
  bool isIn(int task, Phase phase) const;
  void addBuffers(Draft &draft, const Chunk &chunk, std::optional<Phase> pass,
                  bool updates) const;
  void addTasks(Draft &draft, const Chunk &chunk, Phase phase, bool isLast);
  int copyProgram(sim::Program program);
  int copyLayerLoop(int task, int trips, Phase phase, bool isLast);

  const CutStep &cut;
  sim::Job &job;
  int firstGroup;
};

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_PASSPROGRAMS_H
