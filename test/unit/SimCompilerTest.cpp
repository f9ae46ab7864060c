#include "RandomPrograms.h"

#include <gtest/gtest.h>

using namespace mlir::prof::sim;

static Job compiled(Job job, const CompilerOptions &options = {}) {
  compile(job, options);
  return job;
}

TEST(SimCompiler, DelaysACollectivesUser) {
  Job job = makeJob(
      {{compute(10), collective(30, {0}), compute(5, {1}), compute(25)}});
  EXPECT_EQ(getTimeUs(job), 70);
  EXPECT_EQ(getTimeUs(compiled(job)), 45);
}

TEST(SimCompiler, HastensWhatFeedsACollective) {
  Job job = makeJob({{compute(40), compute(10), collective(30, {1})}});
  EXPECT_EQ(getTimeUs(job), 80);
  EXPECT_EQ(getTimeUs(compiled(job)), 50);
}

/// A cast of 1, an all-gather of 100 bytes, and a matmul of 10.
static void addLayer(Program &program, double gatherUs) {
  auto first = static_cast<int>(program.tasks.size()),
       buffer = static_cast<int>(program.buffers.size());
  program.tasks.insert(
      program.tasks.end(),
      {compute(1), collective(gatherUs, {first}), compute(10, {first + 1})});
  program.buffers.push_back({100});
  program.tasks[first + 1].creates = program.tasks[first + 2].reads = {buffer};
  if (first > 0)
    program.tasks.back().after.push_back(first - 1);
}

TEST(SimCompiler, PrefetchesJustInTimeAndWithinTheMemory) {
  Program program;
  for (int layer = 0; layer < 50; ++layer)
    addLayer(program, 6);
  Job job = makeJob(program), roomy = compiled(job),
      tight = compiled(job, {.memoryBytes = 150}),
      enough = compiled(job, {.memoryBytes = 200});
  EXPECT_EQ(getTimeUs(job), 50 * 17);
  EXPECT_LE(getTimeUs(roomy), 50 * 11 + 6);
  EXPECT_LE(getPeakBytes(roomy), 400);
  EXPECT_EQ(getPeakBytes(tight), 100);
  EXPECT_GE(getTimeUs(tight), 50 * 16);
  EXPECT_EQ(getPeakBytes(enough), 200);
  EXPECT_LE(getTimeUs(enough), 50 * 11 + 6);
}

static Job makeLoop(Program body, int64_t trips) {
  body.trips = trips;
  return {{std::move(body), {{{.bodies = {0}}}}}, {{1}}};
}

TEST(SimCompiler, PrefetchesAcrossTrips) {
  for (double gatherUs : {6, 25})
    for (int64_t trips : {2, 6, 7, 1'000'000}) {
      Program body{.tripsOverlap = true, .carried = {{2, 2}}};
      addLayer(body, gatherUs);
      Job job = compiled(makeLoop(body, trips));
      auto count = static_cast<double>(trips);
      // Either stream is busy throughout, but for the start or the end.
      EXPECT_NEAR(getTimeUs(job),
                  std::max(11 * count + 6, 11 + gatherUs * count), 5);
      EXPECT_LE(getPeakBytes(job), 300);
      EXPECT_LE(job.programs[0].tasks.size(), 30U);
      body.tripsOverlap = false;
      EXPECT_EQ(getTimeUs(compiled(makeLoop(body, trips))),
                (11 + gatherUs) * count);
    }
}

/// With every trip listed, and at most three in flight.
static Program unroll(const Program &body, int trips) {
  Program all;
  auto size = static_cast<int>(body.tasks.size());
  for (int trip = 0; trip < trips; ++trip) {
    for (const Task &own : body.tasks) {
      Task &task =
          all.tasks.emplace_back(Task{own.timeUs, own.kind, {}, own.stream});
      for (int before : own.after)
        task.after.push_back(trip * size + before);
      for (int before = 0; trip >= 3 && before < size; ++before)
        task.after.push_back((trip - 3) * size + before);
    }
    for (auto [from, to] : body.carried)
      if (trip > 0)
        all.tasks[trip * size + to].after.push_back((trip - 1) * size + from);
  }
  return all;
}

TEST(SimCompiler, AFewTripsStandForAll) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Program body = makeRandomJob(seed, /*depth=*/0).programs[0];
    double wholeUs = getTimeUs(makeJob(unroll(body, 60)));
    EXPECT_NEAR(
        getTimeUs(compiled(makeLoop(body, 60), {Overlap::ProgramOrder})),
        wholeUs, 0.02 * wholeUs)
        << seed;
  }
}

TEST(SimCompiler, CombinesOnlyIndependentCollectives) {
  auto small = [](std::vector<int> after) {
    Task task = collective(21, std::move(after));
    task.combinesAs = 0;
    task.bytes = 1;
    return task;
  };
  CompilerOptions options{
      .combinedBytes = 3, .combinedCount = 256, .price = [](Task &task) {
        task.timeUs = 20 + static_cast<double>(task.bytes);
      }};
  Program apart{{small({}), compute(0, {0}), small({}), small({}), small({})}},
      chain{{small({}), compute(0, {0}), small({1})}};
  EXPECT_EQ(getTimeUs(compiled(makeJob(apart), options)), 23 + 21);
  EXPECT_EQ(getTimeUs(compiled(makeJob(chain), options)), 21 + 21);
}

TEST(SimCompiler, KeepsToAnyLimitThatItCanMeet) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Job job = makeRandomJob(seed, /*depth=*/1);
    int64_t leastBytes =
        std::max(getPeakBytes(compiled(job, {Overlap::None})),
                 getPeakBytes(compiled(job, {.memoryBytes = 1})));
    for (int64_t spare : {0, 50, 200})
      EXPECT_LE(
          getPeakBytes(compiled(job, {.memoryBytes = leastBytes + spare})),
          leastBytes + spare)
          << seed;
  }
}
