// Pipeline schedules. A model is cut into chunks of layers, which are dealt out
// to the stages in turn. Each microbatch makes a forward pass through all
// chunks, and a backward pass back.

#ifndef PROF_SIM_PIPELINE_H
#define PROF_SIM_PIPELINE_H

#include "prof/Sim/Job.h"

#include <array>
#include <optional>
#include <string_view>

namespace mlir::prof::sim {

enum class PipelineSchedule : uint8_t {
  GPipe,
  OneForwardOneBackward,
  /// Megatron's, with several chunks on each stage.
  Interleaved,
  /// ZB-H1 of Qi et al. (2023), which needs no more memory than 1F1B.
  ZeroBubble
};
inline constexpr std::array<std::string_view, 4> kPipelineScheduleNames{
    "gpipe", "1f1b", "interleaved", "zero-bubble"};

enum class PassKind : uint8_t {
  Forward,
  Backward,
  /// The weights' gradients, which zero-bubble takes out of the backward pass.
  Weights
};

struct Pass {
  PassKind kind;
  int chunk, microbatch;
};

struct PipelineShape {
  int countChunks() const { return stages * chunksPerStage; }
  /// A stage's passes, in the order in which it runs them.
  std::vector<Pass> listPasses(int stage) const;

  PipelineSchedule schedule = PipelineSchedule::OneForwardOneBackward;
  int stages = 1, microbatches = 1, chunksPerStage = 1;
  /// If not, there are only forward passes.
  bool trains = true;
};

struct Pipeline {
  struct Message {
    /// Its time, range and label.
    Task task;
    Buffer buffer;
  };
  struct ChunkPass {
    /// The task that runs it, and if that differs, its last microbatch.
    Task task;
    std::optional<Task> last;
    /// What a microbatch holds from its end until its next pass on this chunk.
    Buffer saved;
    /// What it sends to the next chunk, or for a backward pass the one before.
    Message message;
  };
  struct Stage {
    /// Its distinct ranks, each with how many times as long its kernels take.
    std::vector<double> slowdowns{1};
    /// The link that its sends leave by.
    int link = Task::kNone;
    /// What it holds throughout, such as parameters and gradients.
    Buffer resident;
    /// What runs once, after the last pass, and takes `resident` over.
    std::optional<Task> update;
    /// Whether that includes the last pass, whose work can then hide the
    /// gradients' collectives. `endsWithoutSending` must hold.
    bool updateHasLastPass = false;
  };

  /// Whether no other stage waits for this stage's last pass.
  bool endsWithoutSending(int stage) const;
  /// Adds the stages' programs and ranks, in order.
  void addTo(Job &job) const;

  PipelineShape shape;
  /// By chunk, then by kind of pass.
  std::vector<std::array<ChunkPass, 3>> chunks;
  std::vector<Stage> stages;
  /// What the last stage sends the first before they update, as for tied
  /// embeddings.
  std::optional<Message> sharedGradient;
  /// Whether a receive takes the compute stream, as on a CPU.
  bool receivesBlock = false;
  /// The first of the streams that sends and receives may have to themselves.
  int firstFreeStream = 1;
};

} // namespace mlir::prof::sim

#endif // PROF_SIM_PIPELINE_H
