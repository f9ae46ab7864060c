// Rearranges a program's tasks.

#include "Passes.h"

#include <algorithm>

namespace mlir::prof::sim {

std::vector<std::vector<int>> findUsers(const Program &program) {
  std::vector<std::vector<int>> users(program.tasks.size());
  for (int number = 0; number < std::ssize(users); ++number)
    for (const std::vector<int> *earlier :
         {&program.tasks[number].after, &program.tasks[number].waits})
      for (int before : *earlier)
        users[before].push_back(number);
  return users;
}

Program reorder(Program program, const std::vector<int> &order) {
  std::vector<Task> tasks = std::exchange(program.tasks, {});
  std::vector<int> places(tasks.size());
  program.tasks.reserve(order.size());
  for (int number : order) {
    places[number] = static_cast<int>(program.tasks.size());
    Task &task = program.tasks.emplace_back(std::move(tasks[number]));
    for (std::vector<int> *earlier : {&task.after, &task.waits})
      for (int &before : *earlier)
        before = places[before];
  }
  for (auto &[from, to] : program.carried) {
    from = places[from];
    to = places[to];
  }
  return program;
}

static void shift(std::vector<int> &numbers, int by) {
  for (int &number : numbers)
    number += by;
}

Program listTrips(const Program &body) {
  // One trip fetches, one computes, and one sends its results.
  constexpr int kTripsInFlight = 3;
  Program listed{.trips = body.trips,
                 .listedTrips = static_cast<int>(
                     std::clamp<int64_t>(body.trips, 1, kListedTrips))};
  int size = static_cast<int>(body.tasks.size()) + 1;
  for (int trip = 0; trip < listed.listedTrips; ++trip) {
    int first = trip * size, buffers = static_cast<int>(listed.buffers.size());
    Task end{.stream = Task::kNone, .trip = trip};
    for (Buffer buffer : body.buffers) {
      if (std::exchange(buffer.isKept, false))
        end.reads.push_back(static_cast<int>(listed.buffers.size()));
      // Such as a constant, which all trips share.
      if (buffer.isInitial)
        buffer = {trip == 0 ? buffer.bytes : 0, true, true, buffer.label};
      listed.buffers.push_back(buffer);
    }
    for (Task task : body.tasks) {
      task.trip = trip;
      if (task.after.empty() && trip >= kTripsInFlight)
        task.waits = {first - (kTripsInFlight - 1) * size - 1};
      shift(task.after, first);
      shift(task.reads, buffers);
      shift(task.creates, buffers);
      task.overwrites.clear();
      end.waits.push_back(static_cast<int>(listed.tasks.size()));
      listed.tasks.push_back(std::move(task));
    }
    if (trip > 0)
      for (auto [from, to] : body.carried)
        listed.tasks[first + to].after.push_back(first - size + from);
    listed.tasks.push_back(std::move(end));
  }
  return listed;
}

} // namespace mlir::prof::sim
