#include "prof/Comm/SweepGroups.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

namespace mlir::prof::comm {

using Combination = std::vector<size_t>;

/// Up to this many hosts, every combination is swept.
static constexpr size_t kSmallCluster = 4;

/// The first 2, 4, 8 and so on, and all.
static std::vector<Combination> getPrefixes(size_t count) {
  std::vector<Combination> prefixes;
  for (size_t size = 2; size / 2 < count && count > 1; size *= 2) {
    Combination &prefix = prefixes.emplace_back(std::min(size, count));
    std::iota(prefix.begin(), prefix.end(), 0);
  }
  return prefixes;
}

static std::set<Combination> combineHosts(size_t count) {
  std::set<Combination> combinations;
  if (count > kSmallCluster) {
    // Each host is in two pairs, which is enough to name a slow one.
    for (size_t host = 0; host < count; ++host)
      combinations.insert({std::min(host, (host + 1) % count),
                           std::max(host, (host + 1) % count)});
    for (const Combination &prefix : getPrefixes(count))
      combinations.insert(prefix);
    return combinations;
  }
  for (size_t members = 0; members < size_t{1} << count; ++members) {
    Combination combination;
    for (size_t host = 0; host < count; ++host)
      if ((members >> host & 1) != 0)
        combination.push_back(host);
    if (combination.size() > 1)
      combinations.insert(combination);
  }
  return combinations;
}

/// Ranks fill the mesh in row-major order.
static void addMeshAxes(const std::string &mesh, int ranks,
                        std::vector<GroupSet> &sets) {
  int stride = ranks;
  std::istringstream axes(mesh);
  for (std::string axis; std::getline(axes, axis, ',');) {
    size_t equals = axis.find('=');
    int size = 0;
    if (*std::from_chars(&axis[equals + 1], &axis[axis.size()], size).ptr !=
            '\0' ||
        size < 1)
      throw Error("--mesh takes axes such as data=2,model=4, not '" + axis +
                  "'");
    if (stride % size != 0)
      throw Error("the mesh '" + mesh + "' does not have " +
                  std::to_string(ranks) + " ranks");
    stride /= size;
    std::map<int, std::vector<int>> groups;
    for (int rank = 0; rank < ranks; ++rank)
      groups[rank - rank / stride % size * stride].push_back(rank);
    if (size == 1)
      continue;
    GroupSet &set =
        sets.emplace_back(GroupSet{"axis " + axis.substr(0, equals)});
    for (const auto &[first, members] : groups)
      set.groups.push_back(members);
  }
  if (!mesh.empty() && stride != 1)
    throw Error("the mesh '" + mesh + "' does not have " +
                std::to_string(ranks) + " ranks");
}

SweepPlan planGroups(const std::vector<std::string> &hosts,
                     const std::vector<std::string> &kinds,
                     const std::string &mesh) {
  std::vector<std::string> names;
  std::vector<std::vector<int>> ranksOf;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    auto host = static_cast<size_t>(std::ranges::find(names, hosts[rank]) -
                                    names.begin());
    if (host == names.size()) {
      names.push_back(hosts[rank]);
      ranksOf.emplace_back();
    }
    ranksOf[host].push_back(static_cast<int>(rank));
  }
  SweepPlan plan{
      {},
      names.size() <= kSmallCluster
          ? "every combination of hosts"
          : "each host with the next, and the first 2, 4, 8, ... hosts"};
  addMeshAxes(mesh, static_cast<int>(hosts.size()), plan.sets);
  auto add = [&](const std::string &label, const Combination &combination,
                 bool leadersOnly) {
    std::vector<int> group;
    for (size_t host : combination)
      group.insert(group.end(), ranksOf[host].begin(),
                   leadersOnly ? ranksOf[host].begin() + 1
                               : ranksOf[host].end());
    std::ranges::sort(group);
    GroupSet set{label, {group}};
    if ((group.size() > 1 || hosts.size() == 1) &&
        std::ranges::count(plan.sets, set.groups, &GroupSet::groups) == 0)
      plan.sets.push_back(set);
  };
  for (const std::string &kind : kinds) {
    if (kind == "host")
      for (size_t host = 0; host < names.size(); ++host)
        add(kind, {host}, false);
    else if (kind == "leaders")
      for (const Combination &combination : combineHosts(names.size()))
        add(kind, combination, true);
    else if (kind == "full")
      for (const Combination &combination : getPrefixes(names.size()))
        add(kind, combination, false);
    else if (kind != "none")
      throw Error("--groups takes host, leaders, full or none, not '" + kind +
                  "'");
  }
  if (plan.sets.empty())
    throw Error("these ranks form none of the groups that were asked for");
  return plan;
}

} // namespace mlir::prof::comm
