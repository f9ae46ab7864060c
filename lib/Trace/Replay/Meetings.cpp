// Matches collectives across ranks. The members of a group call them in one
// order, so the n-th of a step on each is one collective. Where the counts
// differ or the group is not known, those that end together are.
//
// A collective's event holds its wait for the others. Once matched, that wait
// is an edge from the last to arrive, and only the rest takes time.

#include "Building.h"

#include "prof/Support/Statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

namespace mlir::prof::trace {

using Exchange = Graph::Exchange;
/// A rank and a device.
using Member = std::pair<uint32_t, int>;
using Candidates = std::vector<const Exchange *>;

static Member getMember(const Exchange &exchange) {
  return {exchange.rank, exchange.device};
}

namespace {
/// Lines up each member's exchanges by group, kind and step.
class Roster {
public:
  void add(const Exchange &exchange, const std::string &step) {
    lists[{exchange.group, exchange.kind, exchange.key, step}]
         [getMember(exchange)]
             .push_back(&exchange);
  }

  /// What is left over comes as sets of one.
  std::vector<Candidates> matchByOrder();

private:
  std::map<std::array<std::string_view, 4>, std::map<Member, Candidates>> lists;
};
} // namespace

std::vector<Candidates> Roster::matchByOrder() {
  std::vector<Candidates> sets;
  for (auto &[key, byMember] : lists) {
    size_t count = byMember.begin()->second.size(), first = sets.size();
    // Sends are between pairs of a group, which the trace does not name.
    bool fits = (key[1] != "send_recv" || byMember.size() == 2) &&
                std::ranges::all_of(byMember, [&](const auto &member) {
                  return member.second.size() == count;
                });
    sets.resize(first + (fits ? count : 0));
    for (auto &[member, own] : byMember) {
      std::ranges::stable_sort(own, {}, &Exchange::launch);
      for (size_t i = 0; i < own.size(); ++i)
        (fits ? sets[first + i] : sets.emplace_back()).push_back(own[i]);
    }
  }
  return sets;
}

static const std::string &getStepName(const Graph &graph,
                                      const Exchange &exchange) {
  return exchange.step < 0 ? graph.texts[0] : graph.steps[exchange.step].name;
}

namespace {
/// The shifts of one clock at which two members' events overlap, and the one at
/// which they end together.
struct Evidence {
  uint32_t other;
  double least, most, together;
  bool isOnDevice;
};
} // namespace

static double chooseShift(double recorded, const std::vector<Evidence> &all) {
  auto fits = [&](double shift) {
    return 5 * std::ranges::count_if(all,
                                     [&](const Evidence &each) {
                                       return each.least <= shift &&
                                              shift <= each.most;
                                     }) >=
           4 * std::ssize(all);
  };
  std::vector<double> shifts;
  shifts.reserve(all.size());
  for (const Evidence &each : all)
    shifts.push_back(each.together);
  double usual = getMedian(shifts);
  for (double &shift : shifts)
    shift = std::abs(shift - usual);
  // Kernels end together so exactly that they show even a small difference.
  bool isSteady = all.size() >= 3 && all[0].isOnDevice &&
                  std::abs(usual - recorded) > 4 * getMedian(shifts);
  return !all.empty() && fits(usual) && (isSteady || !fits(recorded))
             ? usual
             : recorded;
}

std::vector<Nanoseconds> alignClocks(const std::vector<Graph> &ranks) {
  Roster roster;
  for (const Graph &graph : ranks)
    for (const Exchange &exchange : graph.exchanges)
      roster.add(exchange, getStepName(graph, exchange));
  std::vector<std::vector<Evidence>> evidence(ranks.size());
  for (const Candidates &set : roster.matchByOrder())
    for (const Exchange *own : set)
      if (const Exchange &other = *set[0]; own->rank != other.rank)
        evidence[own->rank].push_back(
            {other.rank, static_cast<double>(other.start - own->end),
             static_cast<double>(other.end - own->start),
             static_cast<double>(other.end - own->end), own->device >= 0});
  auto getStart = [](const Graph &graph) {
    return static_cast<long double>(graph.ranks[0].epoch) + graph.zero;
  };
  std::vector<Nanoseconds> shifts;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    for (Evidence &each : evidence[rank])
      for (double *shift : {&each.least, &each.most, &each.together})
        *shift += static_cast<double>(shifts[each.other]);
    constexpr double kFarthest = 1e15;
    shifts.push_back(std::llround(
        std::clamp(chooseShift(static_cast<double>(getStart(ranks[rank]) -
                                                   getStart(ranks[0])),
                               evidence[rank]),
                   -kFarthest, kFarthest)));
  }
  return shifts;
}

static Nanoseconds getFirstEnd(const Candidates &set) {
  return std::ranges::min(set, {}, &Exchange::end)->end;
}

/// Whether they can be one collective, with no name of a group to say so.
static bool endTogether(const Exchange &first, const Exchange &other) {
  Nanoseconds shared = first.end - std::max(first.start, other.start);
  return shared >= 0 &&
         other.end - first.end <=
             std::max(first.device < 0 ? kTimeSlice : 2 * kLongestHandOver,
                      shared / 2);
}

static std::vector<Candidates> matchByTime(Candidates rest) {
  auto getKind = [](const Exchange *own) {
    return std::tie(own->group, own->kind, own->key);
  };
  std::ranges::stable_sort(rest, {}, [&](const Exchange *own) {
    return std::pair(getKind(own), own->end);
  });
  std::vector<Candidates> sets;
  std::set<Member> present;
  for (const Exchange *own : rest) {
    int64_t most = own->kind == "send_recv" ? 2 : own->groupSize;
    if (sets.empty() || getKind(sets.back()[0]) != getKind(own) ||
        std::ssize(sets.back()) == most || present.contains(getMember(*own)) ||
        !endTogether(*sets.back()[0], *own)) {
      sets.emplace_back();
      present.clear();
    }
    sets.back().push_back(own);
    present.insert(getMember(*own));
  }
  return sets;
}

static std::vector<Candidates> match(const Graph &graph) {
  Roster roster;
  for (const Exchange &exchange : graph.exchanges)
    roster.add(exchange, getStepName(graph, exchange));
  std::vector<Candidates> sets;
  Candidates rest;
  for (Candidates &set : roster.matchByOrder()) {
    const Exchange &first = *std::ranges::min(set, {}, &Exchange::end);
    // A broadcast's root may be done before another member arrives.
    auto late = std::ranges::stable_partition(
        set, [&](const Exchange *own) { return own->start <= first.end; });
    bool isKnown = !first.group.empty() || first.device < 0;
    if (!isKnown && !std::ranges::all_of(set, [&](const Exchange *own) {
          return endTogether(first, *own);
        }))
      late = set;
    rest.insert(rest.end(), late.begin(), late.end());
    set.erase(late.begin(), late.end());
    if (set.size() == 1)
      rest.push_back(set[0]);
    else if (!set.empty())
      sets.push_back(std::move(set));
  }
  for (Candidates &set : matchByTime(std::move(rest)))
    sets.push_back(std::move(set));
  return sets;
}

static bool isWhole(const Graph &graph, const Candidates &set) {
  const Exchange &first = *set[0];
  int64_t size =
      first.kind == "send_recv" && first.groupSize != 1 ? 2 : first.groupSize;
  if (size > 0)
    return std::ssize(set) >= size;
  return (set.size() > 1 ||
          (first.device < 0 && !isKineto(graph.ranks[0].producer))) &&
         std::ssize(graph.ranks) >= graph.ranks[0].worldSize.value_or(0);
}

/// If members are missing, so is the last one's arrival. The same collective in
/// another step shows how quick it can be.
static void limitTransfers(Graph &graph) {
  using Key = std::tuple<Member, std::string_view, std::string_view,
                         std::string_view, int64_t, int>;
  std::map<std::pair<Key, int32_t>, int> counts;
  std::map<Key, Nanoseconds> least;
  std::vector<std::pair<Graph::Meeting *, const Nanoseconds *>> limits;
  for (Graph::Meeting &meeting : graph.meetings) {
    const Exchange &own = graph.exchanges[std::ranges::min(meeting.members)];
    Key key{getMember(own), own.kind, own.key, own.group, own.bytes, 0};
    // An all-to-all's size may differ a little in each step.
    if (own.kind == "all_to_all")
      std::get<int64_t>(key) = std::bit_width(static_cast<uint64_t>(own.bytes));
    if (own.bytes == 0 || own.kind == "all_to_all")
      std::get<int>(key) = counts[{key, own.step}]++;
    Nanoseconds &time = least.try_emplace(key, INT64_MAX).first->second;
    time = std::min(time, meeting.transfer);
    if (!meeting.isWhole)
      limits.emplace_back(&meeting, &time);
  }
  for (auto [meeting, time] : limits) {
    const Exchange &own = graph.exchanges[meeting->members[0]];
    // No cluster's network is slower than gigabit Ethernet.
    constexpr Nanoseconds kLongestLatency = 1'000'000, kMostPerByte = 20;
    Nanoseconds most = own.bytes > 0 ? kLongestLatency +
                                           (own.device < 0 ? kTimeSlice : 0) +
                                           kMostPerByte * own.bytes
                                     : INT64_MAX;
    meeting->transfer = std::min(*time, most);
    meeting->isBounded = most < *time;
  }
}

static void connectMembers(Graph &graph, Graph::Meeting &meeting) {
  const Exchange &last = graph.exchanges[meeting.members.back()];
  Nanoseconds end = last.end;
  for (uint32_t member : meeting.members)
    end = std::min(end, graph.exchanges[member].end);
  uint32_t lastParts = graph.nodes[last.node].firstPart;
  meeting.node = meeting.members.size() > 1 ? graph.addNode(end) : last.node;
  if (meeting.members.size() > 1) {
    for (uint32_t part : {lastParts, lastParts + 1})
      graph.addPart(graph.parts[part].label, 0);
    for (uint32_t member : meeting.members) {
      const Exchange &own = graph.exchanges[member];
      graph.edges.push_back({own.arrival, meeting.node});
      graph.edges.push_back({meeting.node, own.node});
      graph.parts[graph.nodes[own.node].firstPart].nanoseconds =
          static_cast<float>(own.end - end);
    }
  }
  Graph::Part *parts = &graph.parts[graph.nodes[meeting.node].firstPart];
  parts[0].nanoseconds = static_cast<float>(meeting.transfer);
  parts[1].nanoseconds =
      static_cast<float>(end - last.start - meeting.transfer);
}

void addMeetings(Graph &graph) {
  for (Candidates &set : match(graph)) {
    std::ranges::stable_sort(set, {}, &Exchange::start);
    Graph::Meeting &meeting = graph.meetings.emplace_back();
    for (const Exchange *own : set)
      meeting.members.push_back(
          static_cast<uint32_t>(own - graph.exchanges.data()));
    meeting.transfer = getFirstEnd(set) - set.back()->start;
    meeting.isWhole = isWhole(graph, set);
  }
  std::ranges::sort(graph.meetings, {}, [&](const Graph::Meeting &meeting) {
    return std::pair(graph.exchanges[meeting.members[0]].start,
                     meeting.members[0]);
  });
  limitTransfers(graph);
  for (Graph::Meeting &meeting : graph.meetings)
    connectMembers(graph, meeting);
}

} // namespace mlir::prof::trace
