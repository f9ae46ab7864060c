// Puts a cut step's passes into a pipeline. Stage s runs on the devices from s
// times the module's own number of them.

#include "PassPrograms.h"
#include "StepJob.h"

#include "mlir/IR/Builders.h"

#include <numeric>

namespace mlir::prof {

using sim::Pipeline;
using sim::Task;

namespace {

class PipelineBuilder {
public:
  PipelineBuilder(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                  StepEstimate &step)
      : inputs(inputs), graph(graph), job(job), step(step),
        cut(graph, inputs.options) {}

  void build();

private:
  sim::Buffer bundle(std::vector<sim::Buffer> parts);
  Task call(int program, const std::string &name);
  Pipeline::Message makeMessage(std::vector<sim::Buffer> parts, int from,
                                int to);
  void addChunk(PassWriter &writer, int number);
  void addStage(int number, int firstRank);
  void listPlaces() const;

  const StepInputs &inputs;
  StepGraph &graph;
  sim::Job &job;
  StepEstimate &step;
  CutStep cut;
  Pipeline pipeline;
};

} // namespace

sim::Buffer PipelineBuilder::bundle(std::vector<sim::Buffer> parts) {
  double bytes = 0;
  for (const sim::Buffer &part : parts)
    bytes += static_cast<double>(part.bytes);
  return {.bytes = std::llround(std::min(bytes, 4e18)),
          .label = graph.add(StepGraph::Tensor{.parts = std::move(parts)})};
}

Task PipelineBuilder::call(int program, const std::string &name) {
  return {.bodies = {program},
          .label = graph.add(StepGraph::Work{.name = name})};
}

/// Each device sends to the one in its place in the other stage.
Pipeline::Message PipelineBuilder::makeMessage(std::vector<sim::Buffer> parts,
                                               int from, int to) {
  Pipeline::Message message{
      {.label = graph.add(StepGraph::Work{.name = "send"})},
      bundle(std::move(parts))};
  if (from == to || message.buffer.bytes == 0)
    return message;
  if (!inputs.network) {
    ++step.unknownSends;
    return message;
  }
  int64_t devices = inputs.hardware.devices;
  SmallVector<int64_t> ids;
  for (int64_t device = 0; device < devices; ++device)
    ids.append({from * devices + device, to * devices + device});
  auto pairs = DenseIntElementsAttr::get(
      RankedTensorType::get({devices, 2},
                            Builder(inputs.program.module.get()).getI64Type()),
      ArrayRef(ids));
  auto price = [&](int64_t bytes) {
    return inputs.network->price(CollectiveKind::CollectivePermute, pairs,
                                 bytes);
  };
  Task &task = message.task;
  setCost(task, price(message.buffer.bytes));
  if (task.timeUs > 0)
    task.linkShare = static_cast<float>(
        std::max(1 - price(1).timing.medianUs / task.timeUs, 0.0));
  if (inputs.network->leavesHost(pairs))
    task.timeUs *=
        std::max(getLinkSlowdown(inputs, from), getLinkSlowdown(inputs, to));
  return message;
}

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
