// Collectives with equally many others on the longest path after them cannot
// depend on each other, and neither can those with equally many before. So they
// can be combined without a cycle: gradients by the first, and weights by the
// second.

#include "Passes.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>

namespace mlir::prof::sim {

static std::vector<int> countCollectivesAround(const Program &program,
                                               bool countsLater) {
  const std::vector<Task> &tasks = program.tasks;
  std::vector<int> counts(tasks.size());
  auto extend = [&](int to, int from) {
    counts[to] = std::max(
        counts[to], counts[from] + (tasks[from].combinesAs != Task::kNone));
  };
  for (int step = 0; step < std::ssize(tasks); ++step) {
    int number = countsLater ? static_cast<int>(tasks.size()) - 1 - step : step;
    for (int before : tasks[number].after)
      countsLater ? extend(before, number) : extend(number, before);
  }
  return counts;
}

/// The order that is nearest to the program's, of the tasks that are their own
/// hosts.
static std::vector<int> sortAgain(const Program &program,
                                  const std::vector<int> &hosts) {
  std::vector<std::vector<int>> users = findUsers(program);
  std::vector<size_t> pending;
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int number = 0; number < std::ssize(hosts); ++number)
    if (pending.emplace_back(program.tasks[number].after.size()) == 0 &&
        hosts[number] == number)
      ready.push(number);
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (int user : users[order.back()])
      if (--pending[user] == 0)
        ready.push(user);
  }
  return order;
}

static void absorb(Task &host, Task &guest) {
  host.bytes += guest.bytes;
  for (auto list : {&Task::after, &Task::reads, &Task::creates}) {
    (host.*list)
        .insert((host.*list).end(), (guest.*list).begin(), (guest.*list).end());
    (guest.*list).clear();
  }
}

/// For each task, the one that it becomes part of, or itself.
static std::vector<int> findHosts(const Program &program,
                                  const CompilerOptions &options,
                                  int64_t largestBytes, bool countsLater) {
  struct Bucket {
    int host = Task::kNone, count = 0;
    int64_t bytes = 0;
  };
  std::vector<int> levels = countCollectivesAround(program, countsLater), hosts;
  std::map<std::pair<int, int>, Bucket> open;
  for (const Task &task : program.tasks) {
    int number = hosts.emplace_back(static_cast<int>(hosts.size()));
    if (task.combinesAs == Task::kNone || task.bytes > largestBytes)
      continue;
    Bucket &bucket = open[{task.combinesAs, levels[number]}];
    if (bucket.count == 0 || bucket.count == options.combinedCount ||
        bucket.bytes + task.bytes > options.combinedBytes)
      bucket = {number};
    ++bucket.count;
    bucket.bytes += task.bytes;
    hosts[number] = bucket.host;
  }
  return hosts;
}

static Program merge(Program program, const std::vector<int> &hosts,
                     const CompilerOptions &options) {
  std::set<int> grown;
  for (int number = 0; number < std::ssize(hosts); ++number)
    if (hosts[number] != number) {
      absorb(program.tasks[hosts[number]], program.tasks[number]);
      grown.insert(hosts[number]);
    }
  for (Task &task : program.tasks)
    for (int &before : task.after)
      before = hosts[before];
  for (auto &[from, to] : program.carried) {
    from = hosts[from];
    to = hosts[to];
  }
  for (int host : grown) {
    makeDistinct(program.tasks[host].reads);
    options.price(program.tasks[host]);
  }
  std::vector<int> order = sortAgain(program, hosts);
  return reorder(std::move(program), order);
}

std::optional<Program> combineCollectives(const Program &program,
                                          const CompilerOptions &options,
                                          int64_t largestBytes) {
  std::optional<Program> combined;
  for (bool countsLater : {true, false}) {
    const Program &latest = combined ? *combined : program;
    std::vector<int> hosts =
        findHosts(latest, options, largestBytes, countsLater);
    int number = 0;
    if (std::ranges::any_of(hosts, [&](int host) { return host != number++; }))
      combined = merge(latest, hosts, options);
  }
  return combined;
}

} // namespace mlir::prof::sim
