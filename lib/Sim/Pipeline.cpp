// Turns a schedule into each stage's program. Each channel between two chunks
// has streams of its own, and its receives are posted ahead, so a message
// travels beside the passes on both ends.

#include "prof/Sim/Pipeline.h"

#include <algorithm>
#include <map>

namespace mlir::prof::sim {

namespace {

class StageWriter {
public:
  StageWriter(const Pipeline &pipeline, int stage,
              const std::vector<int> &channels, int ownGroup)
      : pipeline(pipeline), shape(pipeline.shape), stage(stage),
        channels(channels), ownGroup(ownGroup) {}

  Program write();

private:
  /// A task and the buffer that it has made.
  struct Made {
    int task, buffer;
  };

  int add(Task task);
  int add(Buffer buffer);
  int getStream(int channel);
  Made receive(const Pipeline::Message &message, int channel,
               std::vector<int> after = {});
  void send(const Pipeline::Message &message, int channel, Made made);
  void addPass(Pass pass, bool isUpdate);
  void addUpdate();

  const Pipeline &pipeline;
  const PipelineShape &shape;
  int stage;
  const std::vector<int> &channels;
  int ownGroup;
  Program program;
  std::map<int, int> streams;
  /// By chunk and microbatch.
  std::map<std::pair<int, int>, Made> saved;
  int lastPass = Task::kNone;
};

} // namespace

/// The channel that a pass sends on; none at an end of the model.
static int findChannel(const PipelineShape &shape, PassKind kind, int chunk) {
  int boundary = kind == PassKind::Forward ? chunk : chunk - 1;
  if (kind == PassKind::Weights || boundary < 0 || shape.stages == 1 ||
      boundary >= shape.countChunks() - 1)
    return Task::kNone;
  return 2 * boundary + (kind == PassKind::Backward);
}

int StageWriter::add(Task task) {
  program.tasks.push_back(std::move(task));
  return static_cast<int>(program.tasks.size()) - 1;
}

int StageWriter::add(Buffer buffer) {
  program.buffers.push_back(buffer);
  return static_cast<int>(program.buffers.size()) - 1;
}

int StageWriter::getStream(int channel) {
  return streams
      .try_emplace(channel, pipeline.firstFreeStream + std::ssize(streams))
      .first->second;
}

StageWriter::Made StageWriter::receive(const Pipeline::Message &message,
                                       int channel, std::vector<int> after) {
  Task task = message.task;
  task.after = std::move(after);
  task.kind = TaskKind::Receive;
  task.stream = pipeline.receivesBlock ? 0 : getStream(channel);
  task.group = channels[channel];
  int buffer = task.creates.emplace_back(add(message.buffer));
  return {add(std::move(task)), buffer};
}

void StageWriter::send(const Pipeline::Message &message, int channel,
                       Made made) {
  Task task = message.task;
  task.kind = TaskKind::Send;
  task.stream = getStream(channel);
  task.group = channels[channel];
  task.after = {made.task};
  task.reads = {made.buffer};
  add(std::move(task));
}

void StageWriter::addPass(Pass pass, bool isUpdate) {
  auto kind = static_cast<size_t>(pass.kind);
  const Pipeline::ChunkPass &own = pipeline.chunks[pass.chunk][kind];
  Task task = isUpdate ? *pipeline.stages[stage].update
              : pass.microbatch + 1 == shape.microbatches
                  ? own.last.value_or(own.task)
                  : own.task;
  task.group = ownGroup;
  task.bodiesHoldBuffers = true;
  auto take = [&](Made made) {
    task.after.push_back(made.task);
    task.reads.push_back(made.buffer);
  };
  if (isUpdate)
    task.reads.push_back(0);
  int source = pass.chunk + (pass.kind == PassKind::Forward ? -1 : 1);
  if (source >= 0 && source < shape.countChunks())
    if (int channel = findChannel(shape, pass.kind, source);
        channel != Task::kNone)
      take(receive(pipeline.chunks[source][kind].message, channel));
  std::pair key(pass.chunk, pass.microbatch);
  if (auto earlier = saved.extract(key))
    take(earlier.mapped());

  int kept = task.creates.emplace_back(add(own.saved));
  int channel = findChannel(shape, pass.kind, pass.chunk), sent = Task::kNone;
  if (channel != Task::kNone)
    sent = task.creates.emplace_back(add(own.message.buffer));
  lastPass = add(std::move(task));
  saved[key] = {lastPass, kept};
  if (channel != Task::kNone)
    send(own.message, channel, {lastPass, sent});
}

void StageWriter::addUpdate() {
  Task task = *pipeline.stages[stage].update;
  task.group = ownGroup;
  task.bodiesHoldBuffers = true;
  task.after = {lastPass};
  task.reads = {0};
  add(std::move(task));
}

Program StageWriter::write() {
  const Pipeline::Stage &own = pipeline.stages[stage];
  add(Buffer{own.resident.bytes, /*isInitial=*/true, /*isKept=*/!own.update,
             own.resident.label});
  std::vector<Pass> passes = shape.listPasses(stage);
  int shared = static_cast<int>(channels.size()) - 1;
  for (const Pass &pass : passes)
    addPass(pass, &pass == &passes.back() && own.updateHasLastPass);
  if (pipeline.sharedGradient && stage + 1 == shape.stages)
    send(*pipeline.sharedGradient, shared, {lastPass, add(Buffer{})});
  if (pipeline.sharedGradient && stage == 0)
    lastPass = receive(*pipeline.sharedGradient, shared, {lastPass}).task;
  if (own.update && !own.updateHasLastPass)
    addUpdate();
  return std::move(program);
}

bool Pipeline::endsWithoutSending(int stage) const {
  return shape.trains &&
         (stage == 0 || shape.schedule == PipelineSchedule::ZeroBubble);
}

void Pipeline::addTo(Job &job) const {
  std::vector<std::vector<int>> ranks;
  for (const Stage &stage : stages) {
    ranks.emplace_back();
    for (double slowdown : stage.slowdowns) {
      ranks.back().push_back(static_cast<int>(job.ranks.size()));
      job.ranks.push_back({0, slowdown});
    }
  }
  auto connect = [&](int from, int to) {
    Group group{ranks[from], stages[from].link};
    group.ranks.insert(group.ranks.end(), ranks[to].begin(), ranks[to].end());
    return job.add(std::move(group));
  };
  std::vector<int> channels;
  for (int chunk = 0; chunk + 1 < shape.countChunks(); ++chunk) {
    int own = chunk % shape.stages, next = (chunk + 1) % shape.stages;
    channels.push_back(connect(own, next));
    channels.push_back(connect(next, own));
  }
  channels.push_back(connect(shape.stages - 1, 0));
  for (int stage = 0; stage < shape.stages; ++stage) {
    int ownGroup = job.add(Group{ranks[stage]});
    int program =
        job.add(StageWriter(*this, stage, channels, ownGroup).write());
    for (int rank : ranks[stage])
      job.ranks[rank].program = program;
  }
}

} // namespace mlir::prof::sim
