// Puts a cut step's passes into a pipeline.

#include "PassPrograms.h"
#include "PipelineParts.h"
#include "StepJob.h"

#include <numeric>

namespace mlir::prof {

using sim::Pipeline;

namespace {

class PipelineBuilder : PipelineParts {
public:
  PipelineBuilder(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                  StepEstimate &step)
      : PipelineParts{inputs, graph, step}, job(job),
        cut(graph, inputs.options) {}

  void build();

private:
  void addChunk(PassWriter &writer, int number);
  void addStage(int number, int firstRank);
  void listPlaces() const;

  sim::Job &job;
  CutStep cut;
  Pipeline pipeline;
};

} // namespace

void PipelineBuilder::addChunk(PassWriter &writer, int number) {
  const Chunk &chunk = cut.chunks[number];
  int stages = pipeline.shape.stages;
  constexpr std::array kNames{"forward", "backward", "weight gradients"};
  size_t passes = !cut.step.trains ? 1 : cut.splitsBackward ? 3 : 2;
  for (size_t kind = 0; kind < passes; ++kind) {
    auto phase = static_cast<Phase>(kind);
    Pipeline::ChunkPass &pass = pipeline.chunks[number][kind];
    pass.task =
        call(writer.addPass(chunk, phase, /*isLast=*/false), kNames[kind]);
    graph.passes.back().emplace_back(pass.task.bodies[0],
                                     static_cast<sim::PassKind>(kind));
    if (kind + 1 == passes && writer.sumsInLoop(chunk))
      pass.last =
          call(writer.addPass(chunk, phase, /*isLast=*/true), kNames[kind]);
    pass.saved = bundle(writer.listSaved(chunk, phase));
    if (phase == Phase::Forward)
      pass.message =
          makeMessage(chunk.forward, number % stages, (number + 1) % stages);
    else if (phase == Phase::Backward && number > 0)
      pass.message =
          makeMessage(chunk.backward, number % stages, (number - 1) % stages);
  }
}

void PipelineBuilder::addStage(int number, int firstRank) {
  Pipeline::Stage &stage = pipeline.stages[number];
  stage.slowdowns = addDistinctRanks(inputs, number, step);
  stage.link = 2 * number + kNetworkGroup;
  std::vector<int> ranks(stage.slowdowns.size());
  std::iota(ranks.begin(), ranks.end(), firstRank);
  PassWriter writer(cut, job, addStageGroups(inputs, number, ranks, job));
  std::vector<const Chunk *> own;
  std::vector<sim::Buffer> resident;
  graph.passes.emplace_back();
  PipelineStage &listed = step.stages.emplace_back();
  for (int chunk = number; chunk < std::ssize(cut.chunks);
       chunk += pipeline.shape.stages) {
    addChunk(writer, chunk);
    own.push_back(&cut.chunks[chunk]);
    for (const auto &[buffer, held] : own.back()->buffers)
      if (held.isResident)
        resident.push_back({.bytes = held.bytes,
                            .label = graph.getMain().buffers[buffer].label});
    LayerSpan span = own.back()->layers;
    listed.layers.emplace_back(cut.layers.layers[span.first].name,
                               cut.layers.layers[span.end - 1].name);
  }
  stage.resident = bundle(std::move(resident));
  if (!cut.step.trains)
    return;
  stage.updateHasLastPass =
      pipeline.endsWithoutSending(number) && !pipeline.sharedGradient;
  std::optional<Phase> lastPass;
  if (stage.updateHasLastPass)
    lastPass = cut.splitsBackward ? Phase::Weights : Phase::Backward;
  stage.update = call(writer.addUpdate(own, lastPass),
                      lastPass ? "last pass and update" : "update");
}

void PipelineBuilder::listPlaces() const {
  for (auto [number, chunk] : llvm::enumerate(cut.chunks))
    for (int task : chunk.tasks) {
      Phase phase = cut.step.phases[task];
      LayerSpan span = cut.layers.spans[task];
      step.places[graph.get(graph.getMain().tasks[task]).op] = {
          static_cast<int>(number),
          phase == Phase::Update
              ? std::nullopt
              : std::optional(static_cast<sim::PassKind>(phase)),
          span.overlap(chunk.layers) < span.size()};
    }
}

void PipelineBuilder::build() {
  pipeline.shape = inputs.options.pipeline;
  pipeline.shape.trains = cut.step.trains;
  pipeline.chunks.resize(cut.chunks.size());
  pipeline.stages.resize(pipeline.shape.stages);
  pipeline.receivesBlock = inputs.options.overlap == sim::Overlap::None;
  pipeline.firstFreeStream = kNumStepStreams;
  if (!cut.shared.empty())
    pipeline.sharedGradient =
        makeMessage(cut.shared, pipeline.shape.stages - 1, 0);
  for (int stage = 0; stage < pipeline.shape.stages; ++stage)
    addStage(stage, static_cast<int>(step.ranks.size()));
  listPlaces();
  pipeline.addTo(job);
  step.options.pipeline = pipeline.shape;
}

void buildPipelineJob(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                      StepEstimate &step) {
  PipelineBuilder(inputs, graph, job, step).build();
}

} // namespace mlir::prof
