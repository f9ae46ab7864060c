// A per-device program that receives, computes and sends on is a pipeline
// written by hand. Each device has the same ops, but sends and receives only
// where a pair names it.

#include "StepJob.h"

#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Support/Error.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

namespace mlir::prof {

using sim::Task;

namespace {

/// A send or a receive between devices. Those of one channel have equal pairs
/// and bytes.
struct End {
  bool sends;
  std::pair<Attribute, int64_t> channel;
  SmallVector<int64_t> pairs;
};

/// By task.
using Ends = std::map<int, End>;

} // namespace

/// Leaves out those whose other end is in another program.
static Ends findEnds(const StepGraph &graph, const sim::Program &program) {
  Ends ends;
  DenseMap<std::pair<Attribute, int64_t>, int> unmatched;
  for (auto [number, task] : llvm::enumerate(program.tasks)) {
    auto op = dyn_cast_if_present<CollectiveOp>(graph.get(task).op);
    if (!op || (op.getKind() != CollectiveKind::Send &&
                op.getKind() != CollectiveKind::Recv))
      continue;
    auto pairs = dyn_cast_if_present<DenseIntElementsAttr>(op.getGroupsAttr());
    bool sends = op.getKind() == CollectiveKind::Send;
    TypeRange data = sends ? TypeRange(op.getOperandTypes())
                           : TypeRange(op.getResultTypes());
    if (!pairs || pairs.getType().getRank() != 2 ||
        pairs.getType().getDimSize(1) != 2 || data.empty())
      continue;
    End end{sends,
            {pairs, getByteSize(data[0])},
            llvm::to_vector(pairs.getValues<int64_t>())};
    unmatched[end.channel] += sends ? 1 : -1;
    ends[static_cast<int>(number)] = std::move(end);
  }
  std::erase_if(ends, [&](const auto &end) {
    return unmatched[end.second.channel] != 0;
  });
  return ends;
}

/// A token only orders the starts of two ends, so one does not wait for the
/// other.
static void dropTokenWaits(sim::Program &program, const Ends &ends) {
  auto isEnd = [&](int task) { return ends.contains(task); };
  for (auto [number, task] : llvm::enumerate(program.tasks)) {
    llvm::erase_if(task.waits, isEnd);
    if (!isEnd(static_cast<int>(number)))
      continue;
    llvm::erase_if(task.after, [&](int before) {
      auto end = ends.find(before);
      return end != ends.end() &&
             (end->second.sends ||
              !llvm::is_contained(task.reads,
                                  program.tasks[before].creates[0]));
    });
  }
}

static bool relays(const sim::Program &program, const Ends &ends) {
  std::vector<bool> isReceived;
  for (const Task &task : program.tasks) {
    auto end = ends.find(static_cast<int>(isReceived.size()));
    bool follows = llvm::any_of(task.after,
                                [&](int before) { return isReceived[before]; });
    if (end != ends.end() && end->second.sends && follows)
      return true;
    isReceived.push_back(follows || (end != ends.end() && !end->second.sends));
  }
  return false;
}

/// The most devices that the pairs join. The others are taken to do the same.
static SmallVector<int64_t> findLongestChain(const Ends &ends) {
  llvm::EquivalenceClasses<int64_t> chains;
  for (const auto &[task, end] : ends)
    for (size_t at = 0; at < end.pairs.size(); at += 2)
      chains.unionSets(end.pairs[at], end.pairs[at + 1]);
  SmallVector<int64_t> longest;
  for (const auto *chain : chains)
    if (chain->isLeader())
      if (SmallVector<int64_t> own(chains.members(*chain));
          own.size() > longest.size())
        longest = std::move(own);
  llvm::sort(longest);
  constexpr size_t kMostDevices = 1024;
  if (longest.size() > kMostDevices)
    throw Error(
        llvm::formatv("the module's sends relay through {0} devices, which is "
                      "past the limit of {1}",
                      longest.size(), kMostDevices));
  return longest;
}

int64_t countOtherRelays(const StepInputs &inputs, const StepGraph &graph) {
  return llvm::count_if(
      ArrayRef(graph.programs).drop_back(inputs.options.isPipelined() ? 0 : 1),
      [&](const sim::Program &program) {
        Ends ends = findEnds(graph, program);
        if (ends.empty())
          return false;
        sim::Program own = program;
        dropTokenWaits(own, ends);
        return relays(own, ends);
      });
}

void separateRelays(const StepInputs &inputs, const StepGraph &graph,
                    sim::Job &job, StepEstimate &step) {
  Ends ends = findEnds(graph, job.programs.back());
  if (ends.empty())
    return;
  sim::Program common = job.programs.back();
  dropTokenWaits(common, ends);
  if (!relays(common, ends))
    return;
  SmallVector<int64_t> devices = findLongestChain(ends);
  auto getRank = [&](int64_t device) {
    return static_cast<int>(llvm::lower_bound(devices, device) -
                            devices.begin());
  };
  job.programs.pop_back();
  job.ranks.clear();
  step.ranks.clear();
  for (sim::Group &group : job.groups) {
    group.ranks.resize(devices.size());
    std::iota(group.ranks.begin(), group.ranks.end(), 0);
  }
  std::map<std::tuple<const void *, int64_t, int64_t>, int> channels;
  for (int64_t device : devices) {
    sim::Program own = common;
    for (const auto &[number, end] : ends) {
      Task &task = own.tasks[number];
      size_t at = 0;
      while (at < end.pairs.size() && end.pairs[at + !end.sends] != device)
        at += 2;
      if (at == end.pairs.size() || end.pairs[at] == end.pairs[at + 1]) {
        task = {.after = task.after,
                .stream = Task::kNone,
                .reads = task.reads,
                .creates = task.creates,
                .label = task.label};
        continue;
      }
      auto [channel, isNew] =
          channels.try_emplace({end.channel.first.getAsOpaquePointer(),
                                end.channel.second, end.pairs[at]});
      if (isNew)
        channel->second = job.add(
            sim::Group{{getRank(end.pairs[at]), getRank(end.pairs[at + 1])},
                       Task::kNone,
                       job.groups[task.group].slowdown});
      task.kind = end.sends ? sim::TaskKind::Send : sim::TaskKind::Receive;
      task.group = channel->second;
      task.stream = kNumStepStreams + task.group;
    }
    auto slow = inputs.options.slowRanks.find(device);
    double slowdown = slow == inputs.options.slowRanks.end() ? 1 : slow->second;
    job.ranks.push_back({job.add(std::move(own)), slowdown});
    step.ranks.push_back(
        {device,
         std::max<int64_t>(inputs.hardware.devices / std::ssize(devices), 1), 0,
         slowdown});
  }
}

} // namespace mlir::prof
