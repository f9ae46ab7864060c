// Where a rank's step goes. A timeline cannot say, since it leaves
// much of a long step out.

#include "StepGraph.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::prof {

/// The time in which it neither runs nor launches any of its tasks.
static double sumWaits(const sim::Program &program,
                       const sim::Schedule &schedule, double stepUs) {
  std::vector<std::pair<double, double>> spans{{stepUs, stepUs}};
  for (auto [task, slot] : llvm::zip(program.tasks, schedule.slots)) {
    spans.emplace_back(slot.queuedUs - task.launchUs, slot.queuedUs);
    if (task.kind != sim::TaskKind::Host)
      spans.emplace_back(slot.startUs - task.gapUs, slot.endUs);
  }
  llvm::sort(spans);
  double busyUntil = 0, waitUs = 0;
  for (auto [startUs, endUs] : spans) {
    waitUs += std::max(startUs - busyUntil, 0.0);
    busyUntil = std::max(busyUntil, endUs);
  }
  return waitUs;
}

StepEstimate::Parts StepEstimate::getParts(std::optional<int> rank) const {
  const sim::Schedule &own = outcome.step.schedules[rank.value_or(busiestRank)];
  // Kernels on several streams may add up to more than the step.
  auto take = [restUs = schedule.timeUs](double timeUs) mutable {
    timeUs = std::min(timeUs, restUs);
    restUs -= timeUs;
    return timeUs;
  };
  Parts parts;
  parts.communicationUs = take(own.exposedCommunicationUs);
  parts.computeUs = take(own.computeUs);
  parts.copyUs = take(own.exposedCopyUs);
  if (ranks.size() > 1)
    parts.bubbleUs =
        take(sumWaits(job.programs[own.program], own, schedule.timeUs));
  parts.launchUs = take(INFINITY);
  parts.hiddenUs = std::max(own.communicationUs - parts.communicationUs, 0.0);
  return parts;
}

std::vector<StepEstimate::Work> StepEstimate::listWork() const {
  llvm::MapVector<unsigned, Work> byLabel;
  sumTasks(job, outcome, busiestRank,
           [&](const sim::Task &task, double, double timeUs) {
             if (timeUs == 0 || task.kind == sim::TaskKind::Copy)
               return;
             auto [entry, isNew] = byLabel.try_emplace(task.label);
             if (CallSiteId site = graph->get(task).site; isNew)
               entry->second = {site != 0 ? std::optional(site) : std::nullopt,
                                graph->get(task).name, task.communicates()};
             entry->second.timeUs += timeUs;
           });
  std::vector<Work> all;
  all.reserve(byLabel.size());
  for (auto &[label, work] : byLabel)
    all.push_back(std::move(work));
  return all;
}

void StepEstimate::sumHostOps(trace::Sketch &sketch) const {
  for (auto &[name, op] : sketch.hostOps)
    op = {.criticalUs = op.criticalUs};
  sumTasks(job, outcome, busiestRank,
           [&](const sim::Task &task, double runs, double) {
             if (task.launchUs <= 0 || runs == 0)
               return;
             auto &op = sketch.hostOps[graph->getName(task)];
             op.calls += runs;
             op.timeUs += runs * task.launchUs;
           });
}

trace::Digest StepEstimate::makeDigest(int rank,
                                       const trace::PhaseRules *rules) const {
  using trace::Column;
  auto [timeline, isWhole] = draw(rank);
  trace::Digest digest = trace::makeDigest(timeline, isWhole ? rules : nullptr);
  if (isWhole)
    return digest;
  // In whole passes and stretched trips, waits would look like compute.
  Parts parts = getParts(rank);
  trace::StepRow &row = digest.steps[0];
  row.columns = {};
  trace::Nanoseconds rest = row.getLength();
  for (auto [column, timeUs] :
       {std::pair(Column::DeviceCompute, parts.computeUs),
        {Column::DeviceCollectives, parts.communicationUs + parts.bubbleUs},
        {Column::Input, parts.copyUs},
        {Column::KernelLaunch, INFINITY}})
    rest -= row.columns[static_cast<size_t>(column)] =
        std::min(toNanoseconds(timeUs), rest);
  trace::Nanoseconds hidden = toNanoseconds(parts.hiddenUs);
  digest.use = {row.getLength(), row.get(Column::KernelLaunch),
                row.get(Column::DeviceCompute),
                row.get(Column::DeviceCollectives) + hidden, hidden};
  if (rules) {
    trace::Digest sums = trace::makeDigest(drawSums(rank), rules);
    digest.phases = std::move(sums.phases);
    digest.kernels = std::move(sums.kernels);
  }
  return digest;
}

} // namespace mlir::prof
