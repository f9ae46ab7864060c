// A buffer lives from the start of the task that creates it to the end of the
// last that uses it.

#include "Orders.h"

#include <algorithm>
#include <queue>
#include <set>

namespace mlir::prof::sim {

void trackMemory(const Graph &graph, std::vector<int> order,
                 Schedule &schedule) {
  std::vector<int> uses(graph.buffers.size());
  for (const Task &task : graph.tasks)
    for (const std::vector<int> *buffers : {&task.reads, &task.creates})
      for (int buffer : *buffers)
        ++uses[buffer];
  // Sizes near the limit of a tensor's could overflow an integer.
  double live = 0;
  std::vector<double> held(graph.buffers.size());
  auto hold = [&](int buffer) {
    live += held[buffer] = static_cast<double>(graph.buffers[buffer].bytes);
  };
  auto drop = [&](int buffer) {
    live -= held[buffer];
    held[buffer] = 0;
  };
  auto note = [&] {
    auto bytes = static_cast<int64_t>(std::min(live, 9e18));
    schedule.peakBytes = std::max(schedule.peakBytes, bytes);
    return bytes;
  };
  for (int buffer = 0; buffer < std::ssize(uses); ++buffer)
    if (graph.buffers[buffer].isInitial)
      hold(buffer);
  note();
  for (int buffer = 0; buffer < std::ssize(uses); ++buffer)
    if (uses[buffer] == 0 && !graph.buffers[buffer].isKept)
      drop(buffer);

  auto getInnerBytes = [&](int task) {
    int64_t most = 0;
    for (const Schedule &body : schedule.bodies[task])
      most = std::max(most, body.peakBytes);
    return static_cast<double>(most);
  };
  auto finish = [&](int task) {
    live -= getInnerBytes(task);
    for (const std::vector<int> *buffers :
         {&graph.tasks[task].reads, &graph.tasks[task].creates})
      for (int buffer : *buffers)
        if (--uses[buffer] == 0 && !graph.buffers[buffer].isKept)
          drop(buffer);
  };
  std::vector<size_t> places(order.size());
  for (size_t place = 0; place < order.size(); ++place)
    places[order[place]] = place;
  std::ranges::sort(order, {}, [&](int task) {
    return std::pair(schedule.slots[task].startUs, places[task]);
  });
  using Running = std::pair<double, int>;
  std::priority_queue<Running, std::vector<Running>, std::greater<>> running;
  for (int number : order) {
    const Task &task = graph.tasks[number];
    Schedule::Slot &slot = schedule.slots[number];
    for (; !running.empty() && running.top().first <= slot.startUs;
         running.pop())
      finish(running.top().second);
    std::set<int> placed;
    for (auto [old, created] : task.overwrites)
      if (uses[old] == 1 && !graph.buffers[old].isKept && held[old] > 0 &&
          placed.insert(created).second)
        drop(old);
    std::ranges::for_each(task.creates, hold);
    live += getInnerBytes(number);
    slot.bytes = note();
    running.emplace(slot.endUs, number);
  }
}

} // namespace mlir::prof::sim
