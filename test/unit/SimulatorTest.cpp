#include "prof/Sim/Simulator.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>

using namespace mlir::prof::sim;

static constexpr Stream kCompute = Stream::Compute,
                        kNetwork = Stream::Communication;

TEST(Simulator, HidesACollectiveBehindIndependentWork) {
  Graph graph{
      {{10}, {30, kNetwork, {0}}, {20, kCompute, {0}}, {5, kCompute, {1, 2}}}};
  Schedule serial = simulate(graph, Overlap::None),
           overlapped = simulate(graph, Overlap::ProgramOrder);
  EXPECT_EQ(serial.timeUs, 65);
  EXPECT_EQ(serial.exposedCommunicationUs, 30);
  EXPECT_EQ(overlapped.timeUs, 45);
  EXPECT_EQ(overlapped.exposedCommunicationUs, 10);
  EXPECT_EQ(overlapped.criticalPath, (std::vector{0, 1, 3}));
}

TEST(Simulator, LatencyHidingDelaysTheCollectivesUser) {
  Graph graph{{{10}, {30, kNetwork, {0}}, {5, kCompute, {1}}, {25}}};
  EXPECT_EQ(simulate(graph, Overlap::ProgramOrder).timeUs, 70);
  EXPECT_EQ(simulate(graph, Overlap::LatencyHiding).timeUs, 45);
}

TEST(Simulator, LatencyHidingHastensWhatFeedsACollective) {
  Graph graph{{{40}, {10}, {30, kNetwork, {1}}}};
  EXPECT_EQ(simulate(graph, Overlap::ProgramOrder).timeUs, 80);
  EXPECT_EQ(simulate(graph, Overlap::LatencyHiding).timeUs, 50);
}

TEST(Simulator, ShortKernelsWaitForTheHost) {
  Task tiny{.timeUs = 1, .launchUs = 5},
      large{.timeUs = 100, .launchUs = 5, .gapUs = 2};
  EXPECT_EQ(simulate({{tiny, tiny, tiny}}, Overlap::ProgramOrder).timeUs, 16);
  // The host queues the others while the first runs.
  EXPECT_EQ(simulate({{large, tiny, large}}, Overlap::ProgramOrder).timeUs,
            5 + 100 + 1 + 2 + 100);
}

TEST(Simulator, RepeatsALoopsBody) {
  Graph body{{{10}, {4, kNetwork}, {3, kNetwork, {0}}}, {}, 1'000'000'000};
  Schedule schedule = simulate({{{.bodies = {body}}, {7, kCompute, {0}}}},
                               Overlap::ProgramOrder);
  EXPECT_EQ(schedule.timeUs, 13e9 + 7);
  EXPECT_EQ(schedule.exposedCommunicationUs, 3e9);
}

TEST(Simulator, FreesABufferAfterItsLastUse) {
  Graph graph{{{.timeUs = 1, .reads = {0}, .creates = {1}},
               {.timeUs = 1, .after = {0}, .reads = {1}, .creates = {2}},
               {.timeUs = 1, .after = {1}, .reads = {2}, .creates = {3}}},
              {{1000, true, true}, {100}, {10}, {500, false, true}}};
  EXPECT_EQ(simulate(graph, Overlap::None).peakBytes, 1510);
  graph.buffers[0].isKept = false;
  EXPECT_EQ(simulate(graph, Overlap::None).peakBytes, 1100);
}

TEST(Simulator, EachResultMayOverwriteOneArgument) {
  Task update{.timeUs = 1,
              .reads = {0, 1},
              .creates = {2, 3},
              .overwrites = {{0, 2}, {1, 2}}};
  std::vector<Buffer> buffers{
      {10, true}, {10, true}, {10, false, true}, {10, false, true}};
  EXPECT_EQ(simulate({{update}, buffers}, Overlap::None).peakBytes, 30);
  update.overwrites.emplace_back(1, 3);
  EXPECT_EQ(simulate({{update}, buffers}, Overlap::None).peakBytes, 20);
}

static Graph makeRandomGraph(std::mt19937 &random, int depth) {
  auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Graph graph{.repeats = below(4)};
  for (int number = 0, count = 1 + below(20); number < count; ++number) {
    Task task{static_cast<double>(below(50)), static_cast<Stream>(below(3))};
    for (int before = 0; before < number; ++before)
      if (below(5) == 0)
        task.after.push_back(before);
    if (depth > 0 && below(8) == 0)
      task = {.after = task.after,
              .bodies = {makeRandomGraph(random, depth - 1)}};
    graph.tasks.push_back(task);
  }
  return graph;
}

/// The sum of all times, and the longest chain.
static std::pair<double, double> getBounds(const Graph &graph) {
  double sum = 0;
  std::vector<double> chains;
  for (const Task &task : graph.tasks) {
    double chain = 0;
    for (int before : task.after)
      chain = std::max(chain, chains[before]);
    for (const Graph &body : task.bodies) {
      auto [innerSum, innerChain] = getBounds(body);
      sum += innerSum * static_cast<double>(body.repeats);
      chain += innerChain * static_cast<double>(body.repeats);
    }
    sum += task.timeUs;
    chains.push_back(chain + task.timeUs);
  }
  return {sum, std::ranges::max(chains)};
}

static void expectFeasible(const Graph &graph, const Schedule &schedule) {
  for (size_t a = 0; a < graph.tasks.size(); ++a) {
    const Schedule::Slot &own = schedule.slots[a];
    for (int before : graph.tasks[a].after)
      EXPECT_GE(own.startUs, schedule.slots[before].endUs);
    for (size_t b = 0; b < a; ++b)
      EXPECT_TRUE(graph.tasks[a].stream != graph.tasks[b].stream ||
                  own.startUs >= schedule.slots[b].endUs ||
                  own.endUs <= schedule.slots[b].startUs);
  }
}

TEST(Simulator, StaysBetweenTheCriticalPathAndTheSerialSum) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Graph graph = makeRandomGraph(random, 2);
    auto [longest, shortest] = getBounds(graph);
    EXPECT_EQ(simulate(graph, Overlap::None).timeUs, longest);
    for (Overlap overlap : {Overlap::ProgramOrder, Overlap::LatencyHiding}) {
      Schedule schedule = simulate(graph, overlap);
      expectFeasible(graph, schedule);
      EXPECT_EQ(schedule.criticalPathUs, shortest);
      EXPECT_GE(schedule.timeUs,
                std::max(shortest, std::ranges::max(schedule.busyUs)));
      EXPECT_LE(schedule.timeUs, longest);
      longest = schedule.timeUs;
    }
  }
}
