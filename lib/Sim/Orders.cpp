// List scheduling under three priorities. None is best for every program.

#include "Orders.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

namespace mlir::prof::sim {

using Entry = std::pair<double, int>;
using LeastFirst =
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;

/// No stream idles while it has a task ready, and it takes the least `rank`.
static std::vector<int> listSchedule(const Graph &graph,
                                     const std::vector<double> &timesUs,
                                     const std::vector<std::vector<int>> &users,
                                     const std::vector<double> &rank) {
  struct Queue {
    double freeUs = 0;
    /// By when they will be ready, and of those that are, by rank.
    LeastFirst waiting, ready;

    double getNextUs() const {
      return !ready.empty()    ? freeUs
             : waiting.empty() ? INFINITY
                               : std::max(freeUs, waiting.top().first);
    }
  };
  std::array<Queue, kNumStreams> queues;
  std::vector<double> readyUs(graph.tasks.size());
  std::vector<size_t> pending;
  auto release = [&](int task) {
    queues[static_cast<size_t>(graph.tasks[task].stream)].waiting.emplace(
        readyUs[task], task);
  };
  for (const Task &task : graph.tasks)
    if (pending.emplace_back(task.after.size()) == 0)
      release(static_cast<int>(pending.size()) - 1);
  std::vector<int> order;
  while (order.size() < graph.tasks.size()) {
    Queue &queue = *std::ranges::min_element(queues, {}, [](const Queue &each) {
      return std::pair(each.ready.empty() && each.waiting.empty(),
                       each.getNextUs());
    });
    double nowUs = queue.getNextUs();
    for (; !queue.waiting.empty() && queue.waiting.top().first <= nowUs;
         queue.waiting.pop())
      queue.ready.emplace(rank[queue.waiting.top().second],
                          queue.waiting.top().second);
    int task = order.emplace_back(queue.ready.top().second);
    queue.ready.pop();
    queue.freeUs = nowUs + timesUs[task];
    for (int user : users[task]) {
      readyUs[user] = std::max(readyUs[user], queue.freeUs);
      if (--pending[user] == 0)
        release(user);
    }
  }
  return order;
}

std::vector<std::vector<int>>
proposeOrders(const Graph &graph, const std::vector<double> &timesUs) {
  int count = static_cast<int>(graph.tasks.size());
  std::vector<std::vector<int>> users(count);
  std::vector<double> position(count), earliestUs(count);
  std::iota(position.begin(), position.end(), 0.0);
  for (int task = 0; task < count; ++task)
    for (int before : graph.tasks[task].after) {
      users[before].push_back(task);
      earliestUs[task] =
          std::max(earliestUs[task], earliestUs[before] + timesUs[before]);
    }
  // The chain still to come, negated; and how soon a transfer that needs the
  // task could start.
  std::vector<double> chain(count), feeds(count, INFINITY);
  for (int task = count; task-- > 0;) {
    if (graph.tasks[task].stream != Stream::Compute)
      feeds[task] = earliestUs[task];
    for (int user : users[task]) {
      chain[task] = std::min(chain[task], chain[user]);
      feeds[task] = std::min(feeds[task], feeds[user]);
    }
    chain[task] -= timesUs[task];
  }
  return {listSchedule(graph, timesUs, users, position),
          listSchedule(graph, timesUs, users, feeds),
          listSchedule(graph, timesUs, users, chain)};
}

} // namespace mlir::prof::sim
