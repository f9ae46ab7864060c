// Repeats a recorded microbatch, and deals its layers out to a pipeline's
// stages. A pass is a stretch of the recorded tasks, with their streams and
// their host's time.

#include "EagerFlow.h"
#include "EagerJob.h"
#include "EagerLayers.h"
#include "PipelineParts.h"
#include "StepJob.h"
#include "prof/Cost/RuntimeDescription.h"
#include "prof/Support/Error.h"

#include <map>
#include <set>

namespace mlir::prof {

using sim::Task;

namespace {

/// When a storage is made and freed, and which tasks have it as an operand.
struct Life {
  bool isUsedIn(TaskSpan span) const {
    auto next = llvm::lower_bound(users, span.first);
    return next != users.end() && *next < span.end;
  }
  bool touches(TaskSpan span) const {
    return span.contains(made) || span.contains(freed) || isUsedIn(span);
  }

  int made = Task::kNone, freed = Task::kNone;
  std::vector<int> users;
  /// Whether a stage holds it for all microbatches, as a gradient.
  bool isResident = false;
  /// Or an activation's gradient. Only those go from stage to stage.
  bool isActivation = false;
};

class EagerPipelineBuilder : PipelineParts {
public:
  EagerPipelineBuilder(const StepInputs &inputs, StepGraph &graph,
                       const StorageUses &uses, sim::Job &job,
                       StepEstimate &step)
      : PipelineParts{inputs, graph, step}, uses(uses), job(job),
        whole(job.programs[0]), found(graph, whole),
        lives(whole.buffers.size()) {}

  void build();

private:
  LayerSpan getLayers(int chunk) const {
    return {starts[chunk], starts[chunk + 1]};
  }
  bool isSaved(int buffer, int chunk) const;
  double getLeadUs(int task) const;
  void findLeads();
  void findLives();
  void cut();
  std::vector<std::vector<sim::Buffer>> dealResidents();
  sim::Program copyTasks(TaskSpan span, double share) const;
  int addProgram(TaskSpan span, double share,
                 std::optional<sim::Buffer> resident = std::nullopt);
  void addAccumulation(sim::Program &program, TaskSpan span);
  std::vector<sim::Buffer> listHandedOn(TaskSpan from, TaskSpan to) const;
  void addChunk(int chunk);
  void addStage(int number, std::vector<sim::Buffer> resident);

  const StorageUses &uses;
  sim::Job &job;
  sim::Program whole;
  std::vector<sim::Schedule::Slot> slots;
  EagerLayers found;
  std::vector<Life> lives;
  std::vector<int> starts;
  /// Each stage's share of the parameters, and so of the update.
  std::vector<double> shares;
  sim::Pipeline pipeline{inputs.options.pipeline};
};

} // namespace

static void scaleTimes(Task &task, double share) {
  for (double *timeUs : {&task.timeUs, &task.launchUs, &task.gapUs})
    *timeUs *= share;
}

/// How far the host is ahead of the device when it comes to the task.
double EagerPipelineBuilder::getLeadUs(int task) const {
  double deviceUs = 0, hostUs = -whole.headStartUs;
  for (int number = 0; number < task; ++number) {
    hostUs = slots[number].queuedUs;
    if (whole.tasks[number].stream == kComputeStream)
      deviceUs = slots[number].endUs;
  }
  return std::max(deviceUs - hostUs, 0.0);
}

/// A microbatch starts with the lead that the one before it has left, and not
/// with the update's.
void EagerPipelineBuilder::findLeads() {
  for (int number = 0; number < found.earlierUpdate.end; ++number)
    if (found.isOfEarlierUpdate(number))
      scaleTimes(job.programs[0].tasks[number], 0);
  constexpr int kRounds = 3;
  for (int round = 0; round < kRounds; ++round) {
    job.programs[0].headStartUs = whole.headStartUs =
        round == 0 ? 0 : getLeadUs(found.update.first);
    slots = sim::simulate(job).step.find(0).slots;
  }
}

void EagerPipelineBuilder::findLives() {
  for (int number = 0; number < std::ssize(whole.tasks); ++number) {
    for (int buffer : whole.tasks[number].creates)
      lives[buffer].made = number;
    // An eager task reads a buffer only so as to end its life.
    for (int buffer : whole.tasks[number].reads)
      lives[buffer].freed = number;
  }
  for (const StorageUse &use : uses)
    lives[use.buffer].users.push_back(use.task);
  TaskSpan backward =
      found.getBackward({0, static_cast<int>(found.layers.size())});
  for (auto [life, isActivation] :
       llvm::zip(lives, findActivations(graph, whole, uses, backward)))
    life.isActivation = isActivation;
  for (auto [life, buffer] : llvm::zip(lives, whole.buffers)) {
    bool isKept = life.freed == Task::kNone;
    life.isResident =
        life.made == Task::kNone
            ? isKept || !found.trains() || life.freed >= backward.first
            : life.made < found.update.first && found.trains() &&
                  (isKept || life.isUsedIn(found.update));
    // The gradients of the step before are counted already, as this step's.
    if (life.made == Task::kNone && !life.isResident &&
        graph.tensors[buffer.label].role == TensorRole::Gradients)
      buffer.bytes = 0;
  }
}

void EagerPipelineBuilder::cut() {
  std::vector<double> timesUs(found.layers.size());
  for (int layer = 0; layer < std::ssize(timesUs); ++layer)
    for (TaskSpan span : {found.getForward({layer, layer + 1}),
                          found.getBackward({layer, layer + 1})})
      for (int task = span.first; task < span.end; ++task)
        if (whole.tasks[task].stream == kComputeStream)
          timesUs[layer] += whole.tasks[task].timeUs;
  starts = cutLayers(found.layers, timesUs, pipeline.shape.countChunks(),
                     inputs.options.cuts,
                     "; a layer is a module in a ModuleList or a Sequential");
}

/// What a layer or two use goes to their stages. What all use, such as one
/// buffer for all gradients, and what only the update uses, is divided.
std::vector<std::vector<sim::Buffer>> EagerPipelineBuilder::dealResidents() {
  int stages = pipeline.shape.stages;
  std::map<int, int> layersByTask{{0, Task::kNone},
                                  {found.update.first, Task::kNone}};
  std::vector<int> stagesByLayer;
  for (int chunk = 0; chunk < pipeline.shape.countChunks(); ++chunk)
    stagesByLayer.resize(starts[chunk + 1], chunk % stages);
  for (int layer = 0; layer < std::ssize(found.layers); ++layer)
    for (TaskSpan span : {found.getForward({layer, layer + 1}),
                          found.getBackward({layer, layer + 1})})
      if (span.first < span.end)
        layersByTask[span.first] = layer;

  std::vector<std::vector<sim::Buffer>> residents(stages);
  std::vector<sim::Buffer> divided, tied;
  double parameterBytes = 0;
  int forwardEnd = found.getForward({0, starts.back()}).end;
  shares.assign(stages, 0);
  for (auto [life, buffer] : llvm::zip(lives, whole.buffers)) {
    if (!life.isResident)
      continue;
    TensorRole role = graph.tensors[buffer.label].role;
    std::set<int> layers, owners;
    for (int user : life.users) {
      if (found.isOfEarlierUpdate(user))
        continue;
      // In the backward pass, FSDP gathers a weight during the layer after it.
      if (role == TensorRole::Parameters && !layers.empty() &&
          user >= forwardEnd)
        break;
      if (int layer = std::prev(layersByTask.upper_bound(user))->second;
          layer != Task::kNone && layers.insert(layer).second)
        owners.insert(stagesByLayer[layer]);
    }
    if (layers.empty() || (layers.size() > 2 && role != TensorRole::Inputs)) {
      divided.push_back(buffer);
      continue;
    }
    for (int owner : owners)
      residents[owner].push_back(buffer);
    if (role != TensorRole::Parameters)
      continue;
    parameterBytes += static_cast<double>(buffer.bytes);
    for (int owner : owners)
      shares[owner] += static_cast<double>(buffer.bytes);
    if (owners == std::set{0, stages - 1} && stages > 1 && found.trains())
      tied.push_back(buffer);
  }
  for (auto [own, share] : llvm::zip(residents, shares)) {
    share = parameterBytes > 0 ? share / parameterBytes : 1.0 / stages;
    for (const sim::Buffer &buffer : divided)
      own.push_back(
          {.bytes = std::llround(static_cast<double>(buffer.bytes) * share),
           .label = buffer.label});
  }
  if (!tied.empty())
    pipeline.sharedGradient = makeMessage(tied, stages - 1, 0);
  return residents;
}

bool EagerPipelineBuilder::isSaved(int buffer, int chunk) const {
  const Life &life = lives[buffer];
  return !life.isResident && life.touches(found.getForward(getLayers(chunk))) &&
         life.touches(found.getBackward(getLayers(chunk)));
}

sim::Program EagerPipelineBuilder::copyTasks(TaskSpan span,
                                             double share) const {
  sim::Program program{.allocatesOnHost = true};
  program.headStartUs = getLeadUs(span.first);
  for (int number = span.first; number < span.end; ++number) {
    Task &task = program.tasks.emplace_back(whole.tasks[number]);
    scaleTimes(task,
               found.isOfEarlierUpdate(number) == (span == found.earlierUpdate)
                   ? share
                   : 0);
    for (std::vector<int> *earlier : {&task.after, &task.waits}) {
      llvm::erase_if(*earlier, [&](int other) { return other < span.first; });
      for (int &other : *earlier)
        other -= span.first;
    }
  }
  return program;
}

int EagerPipelineBuilder::addProgram(TaskSpan span, double share,
                                     std::optional<sim::Buffer> resident) {
  sim::Program program = copyTasks(span, share);
  DenseMap<int, int> numbers;
  for (int buffer = 0; buffer < std::ssize(lives); ++buffer) {
    const Life &life = lives[buffer];
    if (life.isResident || !life.touches(span))
      continue;
    numbers[buffer] = static_cast<int>(program.buffers.size());
    const sim::Buffer &own = whole.buffers[buffer];
    program.buffers.push_back(
        {std::llround(static_cast<double>(own.bytes) * share),
         /*isInitial=*/!span.contains(life.made),
         /*isKept=*/!span.contains(life.freed), own.label});
  }
  for (Task &task : program.tasks)
    for (std::vector<int> *buffers : {&task.reads, &task.creates}) {
      llvm::erase_if(*buffers, [&](int own) { return !numbers.contains(own); });
      for (int &own : *buffers)
        own = numbers[own];
    }
  if (resident)
    program.buffers.push_back({resident->bytes, /*isInitial=*/true,
                               /*isKept=*/true, resident->label});
  return job.add(std::move(program));
}

/// A gradient that was `None` is made by the first microbatch, and the others
/// add to it. Each pass gets an equal share of those sums.
void EagerPipelineBuilder::addAccumulation(sim::Program &program,
                                           TaskSpan span) {
  double share = 1 - 1.0 / pipeline.shape.microbatches;
  const PyTorchDescription &runtime = PyTorchDescription::get();
  const StepHardware &hardware = inputs.hardware;
  for (auto [life, buffer] : llvm::zip(lives, whole.buffers)) {
    if (share == 0 || !life.isResident || !span.contains(life.made) ||
        graph.tensors[buffer.label].role != TensorRole::Gradients)
      continue;
    // The new one is there beside the sum for a moment.
    Task &maker = program.tasks[life.made - span.first];
    maker.creates.push_back(static_cast<int>(program.buffers.size()));
    maker.reads.push_back(maker.creates.back());
    program.buffers.push_back({.bytes = buffer.bytes, .label = buffer.label});
    if (hardware.copyBytesPerUs == 0) {
      ++step.unknownOps;
      continue;
    }
    constexpr float kSpread = 1.3;
    double timeUs = 3 * static_cast<double>(buffer.bytes) /
                    (runtime.accumulationShare * hardware.copyBytesPerUs);
    program.tasks.push_back(
        {.timeUs = share * timeUs,
         .stream = kComputeStream,
         .launchUs = share * inputs.options.launchUs.value_or(
                                 runtime.getHostUs("kernel")),
         .gapUs = share * inputs.options.gapUs.value_or(0),
         .blocksHost = hardware.device != "GPU",
         .isContended = true,
         .range = {1 / kSpread, kSpread},
         .label =
             graph.add(StepGraph::Work{.site = graph.tensors[buffer.label].site,
                                       .name = "accumulate_grad"})});
  }
}

std::vector<sim::Buffer> EagerPipelineBuilder::listHandedOn(TaskSpan from,
                                                            TaskSpan to) const {
  std::vector<sim::Buffer> parts;
  for (auto [life, buffer] : llvm::zip(lives, whole.buffers))
    if (!life.isResident && life.isActivation && from.contains(life.made) &&
        life.isUsedIn(to))
      parts.push_back(buffer);
  return parts;
}

void EagerPipelineBuilder::addChunk(int chunk) {
  LayerSpan layers = getLayers(chunk), all{0, starts.back()};
  int stages = pipeline.shape.stages, stage = chunk % stages;
  for (auto kind : {sim::PassKind::Forward, sim::PassKind::Backward}) {
    bool isForward = kind == sim::PassKind::Forward;
    if (!isForward && !found.trains())
      return;
    TaskSpan span =
        isForward ? found.getForward(layers) : found.getBackward(layers);
    TaskSpan pass = isForward ? found.getForward(all) : found.getBackward(all);
    sim::Pipeline::ChunkPass &own =
        pipeline.chunks[chunk][static_cast<size_t>(kind)];
    own.task = call(addProgram(span, 1), isForward ? "forward" : "backward");
    if (!isForward)
      addAccumulation(job.programs[own.task.bodies[0]], span);
    graph.passes[stage].emplace_back(own.task.bodies[0], kind);
    std::vector<sim::Buffer> saved;
    for (int buffer = 0; isForward && buffer < std::ssize(lives); ++buffer)
      if (isSaved(buffer, chunk))
        saved.push_back(whole.buffers[buffer]);
    own.saved = bundle(std::move(saved));
    if (int next = chunk + (isForward ? 1 : -1);
        next >= 0 && next < pipeline.shape.countChunks())
      own.message = makeMessage(
          listHandedOn({pass.first, span.end}, {span.end, pass.end}), stage,
          next % stages);
    for (int task = span.first; task < span.end; ++task)
      if (Operation *op = graph.get(whole.tasks[task]).op)
        step.places[op] = {chunk, kind};
  }
}

void EagerPipelineBuilder::addStage(int number,
                                    std::vector<sim::Buffer> resident) {
  sim::Pipeline::Stage &stage = pipeline.stages[number];
  stage.slowdowns = addDistinctRanks(inputs, number, step);
  stage.link = 2 * number + kNetworkGroup;
  stage.resident = bundle(std::move(resident));
  PipelineStage &listed = step.stages.emplace_back();
  for (int chunk = number; chunk < pipeline.shape.countChunks();
       chunk += pipeline.shape.stages) {
    addChunk(chunk);
    listed.layers.emplace_back(found.layers[starts[chunk]].name,
                               found.layers[starts[chunk + 1] - 1].name);
  }
  if (!found.trains())
    return;
  stage.update =
      call(addProgram(found.update, shares[number], stage.resident), "update");
  if (found.earlierUpdate.end > 0)
    stage.update->bodies.push_back(
        addProgram(found.earlierUpdate, shares[number], stage.resident));
}

void EagerPipelineBuilder::build() {
  findLeads();
  job.programs.clear();
  job.ranks.clear();
  step.ranks.clear();
  pipeline.shape.trains = found.trains();
  pipeline.chunks.resize(pipeline.shape.countChunks());
  pipeline.stages.resize(pipeline.shape.stages);
  // A stage posts a receive when it needs the tensor, and then waits for it.
  pipeline.receivesBlock = true;
  for (const Task &task : whole.tasks)
    pipeline.firstFreeStream =
        std::max(pipeline.firstFreeStream, task.stream + 1);
  graph.passes.resize(pipeline.shape.stages);
  findLives();
  cut();
  for (auto &&[number, resident] : llvm::enumerate(dealResidents()))
    addStage(static_cast<int>(number), std::move(resident));
  pipeline.addTo(job);
  step.options.pipeline = pipeline.shape;
}

void buildEagerPipeline(const StepInputs &inputs, StepGraph &graph,
                        const StorageUses &uses, sim::Job &job,
                        StepEstimate &step) {
  if (job.ranks.size() > 1)
    throw Error("the module is a PyTorch pipeline, which has its microbatches "
                "and stages as they were recorded; record all of the layers on "
                "one stage's ranks");
  if (inputs.options.pipeline.schedule == sim::PipelineSchedule::ZeroBubble)
    throw Error("PyTorch's backward pass cannot be split after it is recorded; "
                "for zero-bubble, record a job that uses "
                "torch.distributed.pipelining");
  EagerPipelineBuilder(inputs, graph, uses, job, step).build();
}

} // namespace mlir::prof
