// Makes several timelines of one file: one for each rank, or for each device.

#include "../Intervals.h"
#include "../Pattern.h"
#include "Formats.h"

#include <algorithm>
#include <set>
#include <utility>

namespace mlir::prof::trace {

namespace {
/// Copies some of a timeline's events, with only the lanes and ops that they
/// use.
class Extractor {
public:
  explicit Extractor(Timeline whole)
      : events(std::exchange(whole.events, {})),
        parents(std::exchange(whole.parents, {})),
        lanes(std::exchange(whole.lanes, {})),
        ops(std::exchange(whole.ops, {})), blank(std::move(whole)) {}

  /// `positions` ascend. Of linked events, they must hold each one's launch and
  /// parent.
  Timeline extract(const std::vector<uint32_t> &positions) const;

  std::vector<Event> events;
  std::vector<uint32_t> parents;
  std::vector<Lane> lanes;
  std::vector<Op> ops;
  Timeline blank;
};
} // namespace

Timeline Extractor::extract(const std::vector<uint32_t> &positions) const {
  Timeline part = blank;
  auto copy = [](std::unordered_map<uint32_t, uint32_t> &numbers,
                 uint32_t number, const auto &from, auto &to) {
    auto [entry, isNew] = numbers.try_emplace(number, to.size());
    if (isNew)
      to.push_back(from[number]);
    return entry->second;
  };
  auto renumber = [&](uint32_t position) {
    return position == Event::kNoLink
               ? Event::kNoLink
               : static_cast<uint32_t>(
                     std::ranges::lower_bound(positions, position) -
                     positions.begin());
  };
  std::unordered_map<uint32_t, uint32_t> laneNumbers, opNumbers;
  for (uint32_t position : positions) {
    Event &event = part.events.emplace_back(events[position]);
    event.lane = copy(laneNumbers, event.lane, lanes, part.lanes);
    event.op = copy(opNumbers, event.op, ops, part.ops);
    if (parents.empty())
      continue;
    event.link = renumber(event.link);
    part.parents.push_back(renumber(parents[position]));
  }
  return part;
}

/// Tools that merge PyTorch's traces put a label such as "[TP01] " or "rank1_"
/// before each process id.
static std::string getRankLabel(const Lane &lane) {
  static const Pattern kLabel(
      R"((?i)^(\[[^\]]*\d[^\]]*\]|(?:rank|worker)[ _-]?\d+))");
  return kLabel.find(lane.process);
}

/// One process marks each step once.
static void requireOneProcess(const Timeline &timeline) {
  std::vector<const std::string *> processes(timeline.ops.size());
  for (const Event &event : timeline.events) {
    const Op &op = timeline.getOp(event);
    if (!op.name.starts_with("ProfilerStep#"))
      continue;
    const std::string &own = timeline.lanes[event.lane].process;
    if (const std::string *first = std::exchange(processes[event.op], &own);
        first && *first != own)
      throw Error(
          "'" + timeline.origin.file +
          "' is merged from several processes, such as " + *first + " and " +
          own +
          ", whose devices cannot be told apart; give the ranks' own files");
  }
}

std::vector<Timeline> splitMergedRanks(Timeline whole) {
  // By their numbers, so that rank 10 comes after rank 9.
  std::map<std::vector<int>, std::vector<uint32_t>> byLabel;
  std::vector<std::vector<int>> labels;
  for (const Lane &lane : whole.lanes) {
    std::vector<int> &numbers = labels.emplace_back();
    bool isInNumber = false;
    for (char c : getRankLabel(lane)) {
      bool isDigit = c >= '0' && c <= '9';
      if (isDigit && !isInNumber)
        numbers.push_back(0);
      if (isDigit)
        numbers.back() = (numbers.back() * 10 + c - '0') % 100'000'000;
      isInNumber = isDigit;
    }
  }
  if (std::ranges::count(labels, std::vector<int>()) < std::ssize(labels))
    for (uint32_t i = 0; i < whole.events.size(); ++i)
      if (const std::vector<int> &label = labels[whole.events[i].lane];
          !label.empty())
        byLabel[label].push_back(i);
  std::vector<Timeline> ranks;
  if (byLabel.size() < 2) {
    requireOneProcess(whole);
    ranks.push_back(std::move(whole));
    return ranks;
  }
  Extractor extractor(std::move(whole));
  for (const auto &[label, positions] : byLabel) {
    int number = label.size() == 1 ? label[0] : static_cast<int>(ranks.size());
    Timeline &rank = ranks.emplace_back(extractor.extract(positions));
    rank.origin.rank = number;
    rank.origin.isMerged = true;
    // A device is then known by its own number again.
    for (Lane &lane : rank.lanes) {
      lane.process.erase(0, getRankLabel(lane).size());
      lane.process.erase(0, lane.process.find_first_not_of(" _-:"));
    }
    requireOneProcess(rank);
  }
  return ranks;
}

/// Whether a host's event helps to find the steps, or to name any device's
/// work.
static bool concernsEveryDevice(const Event &event) {
  return event.isWork || event.lacksWork ||
         event.activity == Activity::Dispatch ||
         event.activity == Activity::Annotation ||
         event.activity > Activity::Host;
}

std::vector<Timeline> splitDevices(Timeline whole) {
  std::map<int, std::vector<uint32_t>> byDevice;
  std::set<int> working;
  std::vector<uint32_t> common;
  auto host = std::make_shared<HostActivity>();
  uint32_t earliest = Event::kNoLink;
  for (uint32_t i = 0; i < whole.events.size(); ++i) {
    const Event &event = whole.events[i];
    if (int device = whole.getDevice(event); device >= 0) {
      byDevice[device].push_back(i);
      if (event.isWork)
        working.insert(device);
      continue;
    }
    // What a cut has taken shows only in all of the host's events.
    if (concernsEveryDevice(event) || whole.isCut)
      common.push_back(i);
    if (event.activity <= Activity::Host)
      host->upTo[static_cast<size_t>(event.activity)].add(event.start,
                                                          event.end);
    if (earliest == Event::kNoLink ||
        event.start < whole.events[earliest].start)
      earliest = i;
  }
  std::vector<Timeline> parts;
  if (working.empty()) {
    parts.push_back(std::move(whole));
    return parts;
  }
  for (size_t i = 0; i < host->upTo.size(); ++i)
    host->upTo[i].unite(i > 0 ? host->upTo[i - 1] : Intervals());
  common.push_back(earliest);
  whole.hostActivity = host;
  whole.frames.clear();
  whole.syncs.clear();
  Extractor extractor(std::move(whole));
  std::vector<int> takenFor(extractor.events.size(), -1);
  for (int device : working) {
    std::vector<uint32_t> pending = std::move(byDevice[device]), positions;
    pending.insert(pending.end(), common.begin(), common.end());
    while (!pending.empty()) {
      uint32_t position = pending.back();
      pending.pop_back();
      if (position >= takenFor.size() ||
          std::exchange(takenFor[position], device) == device)
        continue;
      positions.push_back(position);
      pending.insert(pending.end(), {extractor.events[position].link,
                                     extractor.parents[position]});
    }
    std::ranges::sort(positions);
    parts.emplace_back(extractor.extract(positions)).origin.device = device;
  }
  return parts;
}

} // namespace mlir::prof::trace
