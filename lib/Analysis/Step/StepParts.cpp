// Where a rank's step goes. A timeline cannot say, since it leaves
// much of a long step out.

#include "StepGraph.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::prof {

static const sim::Schedule &findBusiest(const sim::Outcome &outcome) {
  return *std::ranges::max_element(outcome.step.schedules, {},
                                   &sim::Schedule::computeUs);
}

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
  const sim::Schedule &own =
      rank ? outcome.step.schedules[*rank] : findBusiest(outcome);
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
  sumTasks(job, outcome, findBusiest(outcome).rank,
           [&](const sim::Task &task, double timeUs) {
             if (task.kind == sim::TaskKind::Copy)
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

} // namespace mlir::prof
