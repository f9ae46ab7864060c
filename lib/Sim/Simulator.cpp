#include "Orders.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace mlir::prof::sim {
namespace {

class Simulator {
public:
  Simulator(const Graph &graph, Overlap overlap);
  Schedule run();

private:
  /// Each stream takes its tasks in this order. Returns when the last ends.
  double play(const std::vector<int> &order,
              std::vector<Schedule::Slot> &slots) const;
  void findCriticalPath();
  void findExposedCommunication(const std::vector<int> &order);

  /// A figure of a loop's or a branch's bodies, over all their runs.
  template <typename Get>
  double sumBodies(int task, Get get) const {
    double sum = 0;
    for (size_t body = 0; body < schedule.bodies[task].size(); ++body)
      sum += static_cast<double>(graph.tasks[task].bodies[body].repeats) *
             std::invoke(get, schedule.bodies[task][body]);
    return sum;
  }

  const Graph &graph;
  Overlap overlap;
  Schedule schedule;
  std::vector<double> timesUs;
  /// For each task, whether it takes each stream. A loop takes all that it
  /// uses.
  std::vector<std::array<bool, kNumStreams>> takes;
};

} // namespace

Simulator::Simulator(const Graph &graph, Overlap overlap)
    : graph(graph), overlap(overlap) {
  for (int number = 0; number < std::ssize(graph.tasks); ++number) {
    const Task &task = graph.tasks[number];
    std::vector<Schedule> &bodies = schedule.bodies.emplace_back();
    for (const Graph &body : task.bodies)
      bodies.push_back(simulate(body, overlap));
    timesUs.push_back(task.timeUs + sumBodies(number, &Schedule::timeUs));
    schedule.serialUs += task.launchUs + task.gapUs + task.timeUs +
                         sumBodies(number, &Schedule::serialUs);
    takes.emplace_back();
    for (size_t stream = 0; stream < kNumStreams; ++stream) {
      bool isOwn = stream == static_cast<size_t>(task.stream);
      double busyUs = (isOwn ? task.timeUs : 0) +
                      sumBodies(number, [&](const Schedule &body) {
                        return body.busyUs[stream];
                      });
      schedule.busyUs[stream] += busyUs;
      takes.back()[stream] = isOwn || busyUs > 0 || overlap == Overlap::None;
    }
  }
}

double Simulator::play(const std::vector<int> &order,
                       std::vector<Schedule::Slot> &slots) const {
  slots.assign(order.size(), {});
  std::array<double, kNumStreams> freeUs{};
  double hostUs = 0;
  for (int number : order) {
    const Task &task = graph.tasks[number];
    Schedule::Slot &slot = slots[number];
    slot.startUs = slot.queuedUs = hostUs += task.launchUs;
    for (int before : task.after)
      slot.startUs = std::max(slot.startUs, slots[before].endUs);
    for (size_t stream = 0; stream < kNumStreams; ++stream)
      if (takes[number][stream])
        slot.startUs = std::max(slot.startUs, freeUs[stream] + task.gapUs);
    slot.endUs = slot.startUs + timesUs[number];
    for (size_t stream = 0; stream < kNumStreams; ++stream)
      if (takes[number][stream])
        freeUs[stream] = slot.endUs;
    // A host that queues kernels one by one also runs the loops.
    if (!task.bodies.empty() && task.launchUs > 0)
      hostUs = slot.endUs;
  }
  return std::ranges::max(freeUs);
}

void Simulator::findCriticalPath() {
  std::vector<double> chainsUs;
  auto findLongest = [&](const std::vector<int> &tasks) {
    return tasks.empty() ? -1 : std::ranges::max(tasks, {}, [&](int task) {
      return chainsUs[task];
    });
  };
  for (int number = 0; number < std::ssize(graph.tasks); ++number) {
    int before = findLongest(graph.tasks[number].after);
    chainsUs.push_back((before < 0 ? 0 : chainsUs[before]) +
                       graph.tasks[number].timeUs +
                       sumBodies(number, &Schedule::criticalPathUs));
  }
  if (chainsUs.empty())
    return;
  auto last = std::ranges::max_element(chainsUs);
  schedule.criticalPathUs = *last;
  for (int task = static_cast<int>(last - chainsUs.begin()); task >= 0;
       task = findLongest(graph.tasks[task].after))
    schedule.criticalPath.push_back(task);
  std::ranges::reverse(schedule.criticalPath);
}

void Simulator::findExposedCommunication(const std::vector<int> &order) {
  std::array<std::vector<Schedule::Slot>, kNumStreams> byStream;
  for (int task : order) {
    byStream[static_cast<size_t>(graph.tasks[task].stream)].push_back(
        schedule.slots[task]);
    if (graph.tasks[task].stream != Stream::Communication)
      schedule.exposedCommunicationUs +=
          sumBodies(task, &Schedule::exposedCommunicationUs);
  }
  const auto &[compute, communication, copies] = byStream;
  auto next = compute.begin();
  for (const Schedule::Slot &slot : communication) {
    double exposedUs = slot.endUs - slot.startUs;
    while (next != compute.end() && next->endUs <= slot.startUs)
      ++next;
    for (auto cover = next;
         cover != compute.end() && cover->startUs < slot.endUs; ++cover)
      exposedUs -= std::min(cover->endUs, slot.endUs) -
                   std::max(cover->startUs, slot.startUs);
    schedule.exposedCommunicationUs += std::max(exposedUs, 0.0);
  }
}

Schedule Simulator::run() {
  std::vector<int> order(graph.tasks.size());
  std::iota(order.begin(), order.end(), 0);
  schedule.timeUs = play(order, schedule.slots);
  if (overlap == Overlap::LatencyHiding)
    for (std::vector<int> &other : proposeOrders(graph, timesUs)) {
      std::vector<Schedule::Slot> slots;
      // A gain that is only rounding must not cost memory.
      if (double timeUs = play(other, slots);
          timeUs < schedule.timeUs * (1 - 1e-9)) {
        schedule.timeUs = timeUs;
        schedule.slots = std::move(slots);
        order = std::move(other);
      }
    }
  findCriticalPath();
  findExposedCommunication(order);
  trackMemory(graph, std::move(order), schedule);
  return std::move(schedule);
}

Schedule simulate(const Graph &graph, Overlap overlap) {
  return Simulator(graph, overlap).run();
}

} // namespace mlir::prof::sim
