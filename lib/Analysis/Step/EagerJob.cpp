#include "EagerJob.h"
#include "StepJob.h"
#include "TaskCosts.h"
#include "prof/Cost/RuntimeDescription.h"
#include "prof/Support/Error.h"

#include <set>

namespace mlir::prof {

using sim::Task;

namespace {

/// The communicators that the ranks' programs use.
class Groups {
public:
  Groups(const StepInputs &inputs, sim::Job &job) : inputs(inputs), job(job) {}

  /// The group in which the job's last rank, whose own number is `number`,
  /// meets the others.
  int join(CollectiveOp op, int64_t number);

private:
  const StepInputs &inputs;
  sim::Job &job;
  /// By whether it is a channel, the table of its groups, and a rank in it.
  std::map<std::tuple<bool, const void *, int64_t>, int> byMember;
};

class RankBuilder {
public:
  RankBuilder(const StepInputs &inputs, const TaskCosts &costs,
              StepGraph &graph, Groups &groups, int64_t number)
      : inputs(inputs), costs(costs), graph(graph), groups(groups),
        number(number) {}

  void add(Operation *op);
  sim::Program finish();

  /// How many workspaces cuBLAS keeps: one for each thread and stream.
  std::set<std::pair<bool, int>> multipliers;
  StorageUses uses;

private:
  struct Storage {
    int buffer = Task::kNone, writer = Task::kNone;
  };

  int addBuffer(Value value, HostOp op, bool isInitial);
  /// Gives it what the host has done since the last task.
  int push(Task task);
  int pushHostTask(int onStream, std::vector<int> waits);
  void addAction(HostOp op);
  void addDeviceOp(Operation *op);

  const StepInputs &inputs;
  const TaskCosts &costs;
  StepGraph &graph;
  Groups &groups;
  int64_t number;
  bool isOnGpu = inputs.hardware.device != "CPU";
  const PyTorchDescription &runtime = PyTorchDescription::get();
  sim::Program program{.allocatesOnHost = true};
  DenseMap<Value, Storage> storages;
  std::map<int64_t, int> streams{{0, kComputeStream}}, events;
  std::map<int, int> lastOnStream;
  int stream = kComputeStream;
  CallSiteId site = 0;
  double hostUs = 0;
  std::vector<int> allocated;
};

} // namespace

static bool isMessage(CollectiveOp op) {
  return op.getKind() == CollectiveKind::Send ||
         op.getKind() == CollectiveKind::Recv;
}

int Groups::join(CollectiveOp op, int64_t number) {
  auto table = dyn_cast_if_present<DenseIntElementsAttr>(op.getGroupsAttr());
  if (!table || table.getType().getRank() != 2 || table.empty())
    return Task::kNone;
  int rank = static_cast<int>(job.ranks.size()) - 1;
  auto getKey = [&](int64_t member) {
    return std::tuple(isMessage(op), table.getAsOpaquePointer(), member);
  };
  if (!byMember.contains(getKey(number))) {
    SmallVector<int64_t> all(table.getValues<int64_t>());
    size_t size = table.getType().getDimSize(1),
           place = llvm::find(all, number) - all.begin();
    if (place == all.size())
      throw Error("rank " + std::to_string(number) +
                  " is not in the group of one of its collectives");
    bool leavesHost = !inputs.network || inputs.network->leavesHost(table);
    int group = job.add(
        sim::Group{.link = isMessage(op) ? Task::kNone : 2 * rank + leavesHost,
                   .slowdown = leavesHost ? getLinkSlowdown(inputs, 0) : 1});
    for (int64_t member : ArrayRef(all).slice(place / size * size, size))
      byMember[getKey(member)] = group;
  }
  int group = byMember[getKey(number)];
  if (std::vector<int> &ranks = job.groups[group].ranks;
      !llvm::is_contained(ranks, rank))
    ranks.push_back(rank);
  return group;
}

static TensorRole findRole(HostOp op, TensorRole otherwise) {
  for (int role = 0; role <= static_cast<int>(TensorRole::Workspaces); ++role)
    if (op.getRole() == getName(static_cast<TensorRole>(role)))
      return static_cast<TensorRole>(role);
  return otherwise;
}

int RankBuilder::addBuffer(Value value, HostOp op, bool isInitial) {
  int64_t bytes = getByteSize(value.getType());
  if (isOnGpu)
    bytes =
        llvm::divideCeilSigned(bytes, runtime.blockBytes) * runtime.blockBytes;
  TensorRole role =
      findRole(op, isInitial ? TensorRole::Inputs : TensorRole::Activations);
  program.buffers.push_back({bytes, isInitial, /*isKept=*/true,
                             graph.add(StepGraph::Tensor{value, site, role})});
  return storages[value].buffer = static_cast<int>(program.buffers.size()) - 1;
}

int RankBuilder::push(Task task) {
  int own = static_cast<int>(program.tasks.size());
  // A CPU's kernel comes with what page faults add if all its memory is new.
  double faultsUs = isOnGpu ? 0 : task.launchUs,
         dispatchUs = std::exchange(hostUs, 0);
  task.launchUs = dispatchUs + faultsUs * runtime.faultShare;
  task.launchRange = getRange(task.launchUs, dispatchUs / runtime.hostSpread,
                              dispatchUs * runtime.hostSpread +
                                  faultsUs * runtime.mostFaultShare);
  if (inputs.options.launchUs) {
    task.launchUs = task.timeUs > 0 ? *inputs.options.launchUs : 0;
    task.launchRange = {};
  }
  task.creates = std::exchange(allocated, {});
  if (task.stream != Task::kNone)
    lastOnStream[task.stream] = own;
  program.tasks.push_back(std::move(task));
  return own;
}

int RankBuilder::pushHostTask(int onStream, std::vector<int> waits) {
  return push({.kind = sim::TaskKind::Host,
               .stream = onStream,
               .waits = std::move(waits),
               .label = graph.add(StepGraph::Work{site})});
}

void RankBuilder::addAction(HostOp op) {
  auto which = static_cast<int64_t>(op.getNumber().value_or(0));
  std::vector<int> waits;
  if (auto event = events.find(which); op.getNumber() && event != events.end())
    waits.push_back(event->second);
  switch (op.getAction()) {
  case HostAction::Rank:
    break;
  case HostAction::Hold:
    for (Value held : op.getStorages())
      addBuffer(held, op, /*isInitial=*/true);
    break;
  case HostAction::Allocate:
    allocated.push_back(addBuffer(op.getResult(), op, /*isInitial=*/false));
    break;
  case HostAction::Free:
    if (!allocated.empty() || program.tasks.empty())
      pushHostTask(Task::kNone, {});
    for (Value dead : op.getStorages())
      if (int buffer = storages.lookup(dead).buffer; buffer != Task::kNone) {
        program.buffers[buffer].isKept = false;
        program.tasks.back().reads.push_back(buffer);
      }
    sim::makeDistinct(program.tasks.back().reads);
    break;
  case HostAction::Work:
    hostUs += op.getTimeUs().value_or(APFloat(0.0)).convertToDouble();
    break;
  case HostAction::Stream:
    stream = streams.try_emplace(which, kNumStepStreams + streams.size())
                 .first->second;
    break;
  case HostAction::Record:
    if (lastOnStream.contains(stream))
      events[which] = lastOnStream[stream];
    break;
  case HostAction::Wait:
    if (!waits.empty())
      pushHostTask(stream, waits);
    break;
  case HostAction::Synchronize:
    if (!op.getNumber())
      llvm::append_range(waits, llvm::make_second_range(lastOnStream));
    program.tasks[pushHostTask(Task::kNone, waits)].blocksHost = true;
    break;
  }
}

void RankBuilder::addDeviceOp(Operation *op) {
  Task task = costs.makeTask(op, /*blockRuns=*/1);
  task.stream = stream;
  task.label = graph.add(StepGraph::Work{site, op});
  // A CPU's kernels run on the thread that calls them.
  task.blocksHost = !isOnGpu && stream == kComputeStream;
  if (auto collective = dyn_cast<CollectiveOp>(op)) {
    task.kind = !isMessage(collective) ? sim::TaskKind::Collective
                : collective.getKind() == CollectiveKind::Send
                    ? sim::TaskKind::Send
                    : sim::TaskKind::Receive;
    task.group = groups.join(collective, number);
    if (!isMessage(collective) &&
        inputs.options.overlap == sim::Overlap::None &&
        stream != kComputeStream) {
      if (lastOnStream.contains(stream))
        task.waits.push_back(lastOnStream[stream]);
      task.stream = kComputeStream;
    }
  } else if (const KernelTable::Launch *launch = inputs.kernels.find(op)) {
    const std::optional<KernelKey> &key =
        inputs.kernels.entries[launch->entry].key;
    if (key && key->matmul)
      multipliers.emplace(StringRef(getScope(inputs.program.sites, site))
                              .starts_with("backward"),
                          stream);
  }
  for (Value operand : op->getOperands())
    if (int writer = storages.lookup(operand).writer; writer != Task::kNone)
      task.after.push_back(writer);
  sim::makeDistinct(task.after);
  int own = lastOnStream[stream] = push(std::move(task));
  for (auto [position, operand] : llvm::enumerate(op->getOperands()))
    if (int buffer = storages.lookup(operand).buffer; buffer != Task::kNone)
      uses.push_back({own, buffer, position < op->getNumResults()});
  for (auto [operand, result] : llvm::zip(op->getOperands(), op->getResults()))
    storages[result] = {storages.lookup(operand).buffer, own};
}

void RankBuilder::add(Operation *op) {
  site = getOrigin(op).value_or(0);
  if (auto action = dyn_cast<HostOp>(op))
    addAction(action);
  else if (isa<LaunchOp, CollectiveOp, OpaqueOp>(op))
    addDeviceOp(op);
  else
    throw Error("an eager program cannot hold " +
                op->getName().getStringRef().str());
}

sim::Program RankBuilder::finish() {
  pushHostTask(Task::kNone, {});
  return std::move(program);
}

static bool startsRank(Operation &op) {
  return isa<HostOp>(op) && cast<HostOp>(op).getAction() == HostAction::Rank;
}

int64_t countEagerCommunicators(Block &body) {
  int64_t most = 0;
  DenseSet<Attribute> own;
  for (Operation &op : body) {
    if (startsRank(op))
      own.clear();
    // All of a rank's channels are one pipeline's.
    if (auto collective = dyn_cast<CollectiveOp>(op))
      own.insert(isMessage(collective) ? Attribute()
                                       : collective.getGroupsAttr());
    most = std::max<int64_t>(most, own.size());
  }
  return most;
}

/// A host that never waits is ahead of its device when a step ends, and starts
/// the next by as much before the device does.
static void findHeadStarts(sim::Job &job) {
  constexpr int kRounds = 2;
  for (int round = 0; round < kRounds; ++round) {
    sim::Run run = sim::simulate(job).step;
    for (const sim::Schedule &own : run.schedules)
      job.programs[own.program].headStartUs =
          std::max(run.timeUs - own.slots.back().queuedUs, 0.0);
  }
}

/// A slow rank holds up those that it meets, so the stage goes at its pace.
static void applySlowRanks(const StepInputs &inputs, sim::Job &job,
                           StepEstimate &step) {
  std::vector<DistinctRank> &ranks = step.ranks;
  // Stages are either blocks of ranks, or take them in turn.
  bool areBlocks = ranks.size() < 2 || ranks[1].number - ranks[0].number > 1;
  for (auto [slow, factor] : inputs.options.slowRanks) {
    size_t stage =
        (areBlocks ? slow / std::max<int64_t>(ranks[0].count, 1) : slow) %
        ranks.size();
    job.ranks[stage].slowdown = ranks[stage].slowdown =
        std::max(ranks[stage].slowdown, factor);
  }
}

void buildEagerJob(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                   StepEstimate &step) {
  if (inputs.options.overlap == sim::Overlap::LatencyHiding)
    throw Error("PyTorch runs its ops in their order, so "
                "overlap=latency-hiding does not apply");
  TaskCosts costs(inputs);
  Groups groups(inputs, job);
  Block &body = *inputs.program.body;
  StorageUses uses;
  for (auto op = body.begin(); startsRank(*op);) {
    auto start = cast<HostOp>(*op);
    int stage = static_cast<int>(job.ranks.size());
    job.ranks.push_back({stage});
    step.ranks.push_back({static_cast<int64_t>(start.getNumber().value_or(0)),
                          static_cast<int64_t>(start.getCount().value_or(1)),
                          stage});
    RankBuilder rank(inputs, costs, graph, groups, step.ranks.back().number);
    for (++op; !startsRank(*op) && &*op != &body.back(); ++op)
      rank.add(&*op);
    job.add(rank.finish());
    uses = std::move(rank.uses);
    if (inputs.hardware.device == "GPU" && inputs.options.memoryBytes == 0)
      step.libraryBytes =
          std::max(step.libraryBytes,
                   std::ssize(rank.multipliers) *
                       PyTorchDescription::get().matmulWorkspaceBytes);
  }
  if (!inputs.options.isPipelined())
    applySlowRanks(inputs, job, step);
  describeJob(inputs, graph, job);
  if (inputs.options.isPipelined())
    buildEagerPipeline(inputs, graph, uses, job, step);
  else
    findHeadStarts(job);
}

} // namespace mlir::prof
