// Gives each instant of a step to one column.

#include "Intervals.h"
#include "prof/Trace/Digest.h"

#include <algorithm>

namespace mlir::prof::trace {

static Column getColumn(Activity activity) {
  switch (activity) {
  case Activity::Compute:
  case Activity::Container:
    return Column::DeviceCompute;
  case Activity::ToHost:
    return Column::Output;
  case Activity::OnDevice:
    return Column::DeviceToDevice;
  case Activity::InputWait:
  case Activity::ToDevice:
    return Column::Input;
  case Activity::Collective:
    return Column::DeviceCollectives;
  case Activity::Launch:
    return Column::KernelLaunch;
  case Activity::Compile:
    return Column::Compile;
  default:
    return Column::HostCompute;
  }
}

std::vector<StepRow> breakDownSteps(const Timeline &timeline) {
  std::array<Intervals, static_cast<size_t>(Activity::Host) + 1> active;
  for (const Event &event : timeline.events)
    if (event.activity <= Activity::Host && event.step != Event::kExcluded)
      active[static_cast<size_t>(event.activity)].add(event.start, event.end);
  std::vector<StepRow> rows;
  rows.reserve(timeline.steps.size());
  for (const Step &step : timeline.steps)
    rows.push_back({step});
  std::vector<Nanoseconds> claimed(rows.size());
  Intervals covered;
  for (size_t rank = 0; rank < active.size(); ++rank) {
    covered.unite(std::exchange(active[rank], {}));
    auto column = static_cast<size_t>(getColumn(static_cast<Activity>(rank)));
    for (size_t i = 0; i < rows.size(); ++i) {
      Nanoseconds now =
          timeline.hostActivity
              ? covered.measureUnion(timeline.hostActivity->upTo[rank],
                                     rows[i].start, rows[i].end)
              : covered.measure(rows[i].start, rows[i].end);
      rows[i].columns[column] += now - std::exchange(claimed[i], now);
    }
  }
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i].columns.back() = rows[i].getLength() - claimed[i];
  return rows;
}

DeviceUse measureDeviceUse(const Timeline &timeline) {
  Intervals all, compute, communication, incomplete;
  // The holes that lost records leave are not idle time.
  bool hasCompleteStep =
      !std::ranges::all_of(timeline.steps, &Step::isIncomplete);
  for (const Step &step : timeline.steps)
    if (step.isIncomplete && hasCompleteStep)
      incomplete.add(step.start, step.end);
  for (const Event &event : timeline.events) {
    if (timeline.getDevice(event) < 0 || event.step == Event::kExcluded ||
        (hasCompleteStep && event.step >= 0 &&
         timeline.steps[event.step].isIncomplete))
      continue;
    if (event.isWork || event.activity == Activity::Container)
      all.add(event.start, event.end);
    if (event.activity == Activity::Compute)
      compute.add(event.start, event.end);
    if (event.activity == Activity::Collective ||
        event.activity == Activity::CollectiveSpan)
      communication.add(event.start, event.end);
  }
  DeviceUse use{.span = all.normalize().getSpan(),
                .compute = compute.normalize().measure(),
                .communication = communication.normalize().measure()};
  use.span -= (incomplete.normalize() - all)
                  .measure(all.getStart(), all.getStart() + use.span);
  use.idle = use.span - all.measure();
  use.overlapped = use.communication - (communication - compute).measure();
  return use;
}

} // namespace mlir::prof::trace
