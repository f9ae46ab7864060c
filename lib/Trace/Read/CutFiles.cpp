// Most files list their events by kind or by thread, so a cut can take some
// from every step. Each test here gives how many of the first steps it trusts.

#include "Formats.h"

#include <algorithm>
#include <set>

namespace mlir::prof::trace {

/// Those that the host, the devices and each lane are seen to go on after.
static int32_t countOutlived(const Timeline &timeline, bool hasHostMarkers) {
  auto all = static_cast<int32_t>(timeline.steps.size());
  int32_t host = hasHostMarkers ? 0 : all, devices = 0;
  bool expectsDevice = !timeline.origin.deviceModel.empty();
  // For each lane, how many events each step has on it.
  std::map<std::pair<uint32_t, bool>, std::map<int32_t, int64_t>> lanes;
  for (const Event &event : timeline.events) {
    int32_t reached =
        event.step == Event::kNoStep && event.start >= timeline.steps.back().end
            ? all
            : std::max(event.step, 0);
    bool isQueued = timeline.getDevice(event) >= 0 ||
                    event.activity == Activity::HostKernel ||
                    event.activity == Activity::Launch;
    expectsDevice |= isQueued;
    int32_t &side = isQueued ? devices : host;
    side = std::max(side, reached);
    ++lanes[{+event.lane, isQueued}][reached];
  }
  int32_t whole = std::min(host, expectsDevice ? devices : all);
  for (auto &[lane, counts] : lanes) {
    // Kineto lists all of the host's ops before any launch.
    bool isListedFirst =
        !lane.second && expectsDevice && isKineto(timeline.origin.producer);
    auto [last, count] = *counts.rbegin();
    if (!timeline.isInTimeOrder && !isListedFirst)
      whole = std::min(whole, last + (last > 0 && counts[last - 1] == count));
  }
  return whole;
}

/// Those in which each launch has its work, and each op that should has a
/// launch.
static int32_t countLaunched(const Timeline &timeline) {
  const std::vector<Event> &events = timeline.events;
  std::vector<bool> leadsToWork(events.size());
  std::set<uint32_t> launchers;
  for (const Event &event : events)
    if (event.link != Event::kNoLink) {
      leadsToWork[event.link] = true;
      if (uint32_t op = timeline.parents[event.link];
          op != Event::kNoLink && event.activity == Activity::Compute) {
        leadsToWork[op] = true;
        launchers.insert(events[op].op);
      }
    }
  auto whole = static_cast<int32_t>(timeline.steps.size());
  std::vector<int64_t> missing(whole);
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].step < 0 || leadsToWork[i])
      continue;
    const std::string &name = timeline.getOp(events[i]).name;
    bool multiplies = name == "aten::mm" || name == "aten::addmm" ||
                      name == "aten::bmm" || name == "aten::cudnn_convolution";
    if (events[i].activity == Activity::Launch ||
        (multiplies && !timeline.isInTimeOrder &&
         timeline.origin.hardware == "GPU"))
      whole = std::min(whole, events[i].step);
    missing[events[i].step] += launchers.contains(events[i].op);
  }
  // Some ops launch only at times, but then as often in each step.
  int64_t usual = std::ranges::min(missing);
  return timeline.isInTimeOrder
             ? whole
             : std::min(whole, static_cast<int32_t>(
                                   std::ranges::find_if(missing,
                                                        [&](int64_t count) {
                                                          return count > usual;
                                                        }) -
                                   missing.begin()));
}

void dropIncompleteSteps(Timeline &timeline, bool hasHostMarkers) {
  int32_t whole =
      timeline.lacksLanes ? 0 : countOutlived(timeline, hasHostMarkers);
  if (isKineto(timeline.origin.producer))
    whole = std::min(whole, countLaunched(timeline));
  timeline.warnings.push_back(std::to_string(whole) + " of the " +
                              std::to_string(timeline.steps.size()) +
                              " steps before the cut are complete" +
                              (whole == 0 && !timeline.isInTimeOrder
                                   ? ": the file lists events by kind or "
                                     "thread, so each step has lost some"
                                   : ""));
  timeline.steps.resize(whole);
  for (Event &event : timeline.events)
    // The host runs ahead, so the next step's events can reach into a whole
    // one.
    if (event.step >= whole || whole == 0)
      event.step = event.isWork ? Event::kExcluded : Event::kNoStep;
}

} // namespace mlir::prof::trace
