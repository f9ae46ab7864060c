#include "StepJob.h"

#include "Collectives.h"

#include "prof/Cost/RuntimeDescription.h"
#include "prof/Support/Error.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

std::vector<double> addDistinctRanks(const StepInputs &inputs, int stage,
                                     StepEstimate &step) {
  int64_t devices = inputs.hardware.devices, first = stage * devices;
  std::map<double, DistinctRank> bySlowdown;
  DistinctRank usual{first, devices, stage};
  for (auto [rank, factor] : inputs.options.slowRanks) {
    if (rank / devices != stage || factor == 1)
      continue;
    ++bySlowdown.try_emplace(factor, DistinctRank{rank, 0, stage, factor})
          .first->second.count;
    --usual.count;
    usual.number += usual.number == rank;
  }
  if (usual.count > 0)
    bySlowdown[1] = usual;
  std::vector<double> slowdowns;
  for (const auto &[slowdown, rank] : bySlowdown) {
    slowdowns.push_back(slowdown);
    step.ranks.push_back(rank);
  }
  return slowdowns;
}

double getLinkSlowdown(const StepInputs &inputs, int stage) {
  double most = 1;
  for (auto [rank, factor] : inputs.options.slowLinks)
    if (rank / inputs.hardware.devices == stage)
      most = std::max(most, factor);
  return most;
}

int addStageGroups(const StepInputs &inputs, int stage,
                   const std::vector<int> &ranks, sim::Job &job) {
  int first = job.add(sim::Group{ranks, 2 * stage + kHostGroup});
  job.add(sim::Group{ranks, 2 * stage + kNetworkGroup,
                     getLinkSlowdown(inputs, stage)});
  job.add(sim::Group{ranks});
  return first;
}

static void checkRanks(const StepInputs &inputs) {
  int64_t count = inputs.hardware.devices * inputs.options.pipeline.stages;
  for (const std::map<int64_t, double> *slow :
       {&inputs.options.slowRanks, &inputs.options.slowLinks})
    if (!slow->empty() && slow->rbegin()->first >= count)
      throw Error(llvm::formatv("rank {0} is to be slow, and the last is {1}",
                                slow->rbegin()->first, count - 1));
}

void describeJob(const StepInputs &inputs, const StepGraph &graph,
                 sim::Job &job) {
  checkRanks(inputs);
  const RuntimeDescription &runtime = RuntimeDescription::getOwn();
  job.contention = runtime.contention;
  job.contentionRange = {
      0, static_cast<float>(runtime.mostContention / runtime.contention)};
  job.describe = [&graph](const sim::Task &task) {
    return graph.getName(task) + " at " +
           getSourcePosition(
               graph.program.sites[graph.get(task).site].op->getLoc());
  };
}

void buildStepJob(const StepInputs &inputs, StepGraph &graph, sim::Job &job,
                  StepEstimate &step) {
  describeJob(inputs, graph, job);
  step.unsimulatedRelays = countOtherRelays(inputs, graph);
  const StepOptions &options = inputs.options;
  if (options.isPipelined() && inputs.program.isScheduled)
    throw Error(
        "the module is XLA's own program, so it cannot be cut into a "
        "pipeline; use runtime=\"prof\", or HLO from before optimisation");
  if (options.isPipelined()) {
    buildPipelineJob(inputs, graph, job, step);
  } else {
    job.programs = graph.programs;
    std::vector<int> ranks;
    for (double slowdown : addDistinctRanks(inputs, 0, step)) {
      ranks.push_back(static_cast<int>(job.ranks.size()));
      job.ranks.push_back(
          {static_cast<int>(job.programs.size()) - 1, slowdown});
    }
    addStageGroups(inputs, 0, ranks, job);
  }
  const RuntimeDescription &runtime = RuntimeDescription::getOwn();
  auto price = [&](sim::Task &task) { priceCombined(inputs, graph, task); };
  if (!inputs.keepsSchedule() || options.overlap == sim::Overlap::None)
    sim::compile(
        job,
        {options.overlap.value_or(sim::Overlap::None), runtime.combinedBytes,
         runtime.combinedCount, price,
         inputs.hardware.memoryBytes > 0
             ? std::max<int64_t>(
                   inputs.hardware.memoryBytes - step.communicatorBytes, 1)
             : 0,
         step.headroomBytes},
        /*keepsRanksOrder=*/options.isPipelined());
  if (!options.isPipelined())
    separateRelays(inputs, graph, job, step);
}

} // namespace mlir::prof
