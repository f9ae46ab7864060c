#include "Repeats.h"

#include "Builder.h"
#include "Names.h"

#include <algorithm>
#include <span>

namespace mlir::prof::trace {

template <typename Key>
static Key getLargest(const std::map<Key, Nanoseconds> &totals) {
  return std::ranges::max_element(totals, {},
                                  [](auto &entry) { return entry.second; })
      ->first;
}

/// Each marker runs from the previous one's end.
static std::vector<Marker> makeMarkers(Nanoseconds start,
                                       const std::vector<Nanoseconds> &ends) {
  std::vector<Marker> markers;
  for (Nanoseconds end : ends)
    if (end > start)
      markers.push_back(
          {std::to_string(markers.size()), std::exchange(start, end), end});
  return markers;
}

static Nanoseconds getFirstInstant(const Timeline &timeline) {
  return std::ranges::min(timeline.events, {}, &Event::start).start;
}

/// One for each run of the module that takes the most time.
static std::vector<Marker> repeatModule(Timeline &timeline) {
  std::map<std::string_view, Nanoseconds> totals;
  for (const Event &event : timeline.events)
    if (event.isWork && !timeline.getOp(event).hloModule.empty())
      totals[timeline.getOp(event).hloModule] += event.getDuration();
  if (totals.empty())
    return {};
  std::string_view module = getLargest(totals);
  std::string key = getModuleKey(module);
  std::map<int, std::map<Nanoseconds, Nanoseconds>> spans;
  for (const Event &event : timeline.events)
    if ((event.activity == Activity::Dispatch ||
         event.activity == Activity::ModuleRun) &&
        getModuleKey(timeline.getOp(event).name) == key)
      spans[timeline.getDevice(event)][event.start] = event.end;
  if (spans.empty())
    return {};
  // The host's calls, if they are there, and otherwise one device's runs.
  auto &[device, own] = *spans.begin();
  std::vector<Marker> markers;
  for (auto [start, end] : own)
    markers.push_back(
        {std::to_string(markers.size()), start, end, Event::kNoStep, device});
  // A call may return before its launches are made.
  for (const Event &event : timeline.events) {
    if (device >= 0 || !event.isWork ||
        timeline.getOp(event).hloModule != module)
      continue;
    Nanoseconds launch = getLaunchTime(timeline, event);
    auto after = std::ranges::upper_bound(markers, launch, {}, &Marker::start);
    if (after != markers.begin())
      after[-1].end = std::max(after[-1].end, launch + 1);
  }
  timeline.stepBasis = "no markers; runs of the module " + std::string(module);
  return markers;
}

/// PyTorch annotates each optimizer's step. The last one called ends a step.
static std::vector<Marker> repeatOptimizer(Timeline &timeline) {
  std::map<Nanoseconds, const std::string *> calls;
  for (const Event &event : timeline.events)
    if (timeline.getOp(event).name.starts_with("Optimizer.step#"))
      calls[event.end] = &timeline.getOp(event).name;
  std::vector<Nanoseconds> backwardStarts, ends;
  for (const Event &event : timeline.events)
    if (timeline.getOp(event).name.starts_with("autograd::engine"))
      backwardStarts.push_back(event.start);
  std::ranges::sort(backwardStarts);
  for (auto [end, name] : calls) {
    if (*name != *calls.rbegin()->second)
      continue;
    // With no backward pass since the last call, it is the same step.
    if (!ends.empty() && !backwardStarts.empty() &&
        std::ranges::lower_bound(backwardStarts, ends.back()) ==
            std::ranges::lower_bound(backwardStarts, end))
      ends.pop_back();
    ends.push_back(end);
  }
  if (ends.empty())
    return {};
  timeline.stepBasis = "no markers; calls of " + *calls.rbegin()->second;
  return makeMarkers(getFirstInstant(timeline), ends);
}

namespace {
struct Kernel {
  Nanoseconds launch, duration;
  uint32_t name;
};
} // namespace

/// The kernels of the busiest device, in the order of their launches.
static std::vector<Kernel> listKernels(const Timeline &timeline) {
  auto isKernel = [](const Event &event) {
    return event.isWork && event.activity != Activity::ToDevice &&
           event.activity != Activity::ToHost;
  };
  std::map<int, Nanoseconds> totals{{-1, 0}};
  for (const Event &event : timeline.events)
    if (isKernel(event))
      totals[timeline.getDevice(event)] += event.getDuration();
  int device = getLargest(totals);
  Interner names;
  std::vector<uint32_t> numbers;
  numbers.reserve(timeline.ops.size());
  for (const Op &op : timeline.ops)
    numbers.push_back(names.intern(op.name + op.path + op.hloOp).first);
  std::vector<Kernel> kernels;
  for (const Event &event : timeline.events)
    if (isKernel(event) && timeline.getDevice(event) == device)
      kernels.push_back({getLaunchTime(timeline, event), event.getDuration(),
                         numbers[event.op]});
  std::ranges::stable_sort(kernels, {}, &Kernel::launch);
  return kernels;
}

/// The share of the longer run that the two have in common, in any order.
static double getLikeness(std::span<const Kernel> a,
                          std::span<const Kernel> b) {
  std::unordered_map<uint32_t, int64_t> counts;
  for (const Kernel &kernel : a)
    ++counts[kernel.name];
  auto shared = std::ranges::count_if(
      b, [&](const Kernel &kernel) { return counts[kernel.name]-- > 0; });
  return static_cast<double>(shared) /
         static_cast<double>(std::max(a.size(), b.size()));
}

/// Where the repeats begin and end, if `anchors`, the positions of one kernel,
/// come once in each. A model's layers repeat too, but kernels of other kinds
/// follow the last layer, so the last repeat has to end with the trace.
static std::vector<size_t> cutAround(std::span<const Kernel> kernels,
                                     const std::vector<size_t> &anchors) {
  size_t tail = kernels.size() - anchors.back(),
         period = anchors.back() - anchors[anchors.size() - 2];
  if (tail > period)
    return {};
  std::vector<size_t> cuts{
      anchors[0] + tail > period ? anchors[0] + tail - period : 0};
  for (size_t anchor : anchors)
    cuts.push_back(std::max(anchor + tail, cuts.back()));
  auto getRepeat = [&](size_t i) {
    return kernels.subspan(cuts[i], cuts[i + 1] - cuts[i]);
  };
  constexpr double kAlike = 0.9, kLeastShare = 0.8;
  std::span<const Kernel> usual = getRepeat(anchors.size() - 2),
                          last = getRepeat(anchors.size() - 1);
  std::vector<bool> isSeen(std::ranges::max(kernels, {}, &Kernel::name).name +
                           1);
  for (const Kernel &kernel : kernels.first(kernels.size() - last.size()))
    isSeen[kernel.name] = true;
  if (getLikeness(usual, last) < kAlike ||
      !std::ranges::all_of(
          last, [&](const Kernel &kernel) { return isSeen[kernel.name]; }))
    return {};
  size_t covered = 0;
  for (size_t i = 0; i < anchors.size(); ++i)
    if (getLikeness(getRepeat(i), last) >= kAlike)
      covered += getRepeat(i).size();
  if (getLikeness(getRepeat(0), last) < kAlike)
    cuts.erase(cuts.begin());
  // The first repeat may be a warm-up, or begin before the trace does.
  size_t allowed = kernels.size() - std::min(cuts[0], 2 * period);
  return static_cast<double>(covered) >=
                 kLeastShare * static_cast<double>(allowed)
             ? cuts
             : std::vector<size_t>();
}

/// A short loop at the end of a long step is not a series of steps.
static bool holdsMostTime(std::span<const Kernel> kernels, size_t first) {
  double lead = 0;
  for (size_t i = 0; i < kernels.size(); ++i)
    lead += (i < first ? -1 : 1) * toMs(kernels[i].duration);
  return lead >= 0;
}

static std::vector<Marker> repeatKernels(Timeline &timeline) {
  std::vector<Kernel> kernels = listKernels(timeline);
  std::map<uint32_t, std::vector<size_t>> positions;
  for (size_t i = 0; i < kernels.size(); ++i)
    positions[kernels[i].name].push_back(i);
  // One kernel over and over is as likely a loop as a series of steps.
  if (positions.size() < 2)
    return {};
  // The rarest kernels first, since they give the longest period.
  std::map<size_t, const std::vector<size_t> *> byCount;
  for (const auto &[name, own] : positions)
    if (own.size() >= 2 &&
        (!byCount[own.size()] || own.back() > byCount[own.size()]->back()))
      byCount[own.size()] = &own;
  int attemptsLeft = 8;
  for (auto [count, anchors] : byCount) {
    std::vector<size_t> cuts = cutAround(kernels, *anchors);
    if (cuts.size() < 3 || !holdsMostTime(kernels, cuts[0])) {
      if (--attemptsLeft == 0)
        break;
      continue;
    }
    std::vector<Nanoseconds> ends;
    for (size_t cut : std::span(cuts).subspan(1))
      ends.push_back(kernels[cut - 1].launch + 1);
    timeline.stepBasis = "no markers; repeats of " +
                         std::to_string(cuts.back() - cuts[cuts.size() - 2]) +
                         " ops";
    // A few kernels before the first repeat are part of its start-up.
    bool startsWithTrace = cuts[0] * 10 <= cuts[1];
    return makeMarkers(startsWithTrace ? getFirstInstant(timeline)
                                       : kernels[cuts[0] - 1].launch + 1,
                       ends);
  }
  return {};
}

std::vector<Marker> inferMarkers(Timeline &timeline) {
  for (auto find : {repeatModule, repeatOptimizer, repeatKernels})
    if (std::vector<Marker> markers = find(timeline); markers.size() >= 2)
      return markers;
  timeline.stepBasis = "no markers and no repeats; the whole trace is one step";
  return {{"0", getFirstInstant(timeline),
           std::ranges::max(timeline.events, {}, &Event::end).end}};
}

} // namespace mlir::prof::trace
