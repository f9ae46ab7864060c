#include "RandomPrograms.h"

#include "prof/Support/Error.h"

#include <gmock/gmock.h>

using namespace mlir::prof::sim;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Simulator, HidesACollectiveBehindIndependentWork) {
  Job job = makeJob({{compute(10), collective(30, {0}), compute(20, {0}),
                      compute(5, {1, 2})}});
  Outcome outcome = simulate(job);
  EXPECT_EQ(outcome.step.timeUs, 45);
  EXPECT_EQ(outcome.step.schedules[0].serialUs, 65);
  EXPECT_EQ(outcome.step.schedules[0].exposedCommunicationUs, 10);
  EXPECT_EQ(outcome.step.criticalPathUs, 45);
  EXPECT_EQ(outcome.step.criticalPath.size(), 3U);
}

TEST(Simulator, TheHostRunsAheadUntilItMustWait) {
  Task tiny{.timeUs = 1, .launchUs = 5},
      large{.timeUs = 100, .launchUs = 5, .gapUs = 2};
  EXPECT_EQ(getTimeUs(makeJob({{tiny, tiny, tiny}})), 16);
  EXPECT_EQ(getTimeUs(makeJob({{large, tiny, large}})), 5 + 100 + 1 + 2 + 100);
  Task read = tiny;
  read.blocksHost = true;
  EXPECT_EQ(getTimeUs(makeJob({{large, read, large}})), 5 + 100 + 1 + 5 + 100);
}

TEST(Simulator, AHostThreadIsAStream) {
  Task load{.timeUs = 50, .kind = TaskKind::Host, .stream = 7};
  Outcome outcome = simulate(makeJob({{compute(10), load, compute(10, {1})}}));
  EXPECT_EQ(outcome.step.timeUs, 60);
  EXPECT_EQ(outcome.step.schedules[0].computeUs, 20);
}

static Task meet(TaskKind kind, int group, double timeUs,
                 std::vector<int> after = {}) {
  return {timeUs, kind, std::move(after), /*stream=*/0, group};
}

static Job makeTwoRanks(Program first, Program second) {
  return {
      {std::move(first), std::move(second)}, {{0}, {1}}, {{{0, 1}}, {{0, 1}}}};
}

TEST(Simulator, ACollectiveStartsWhenItsLastMemberArrives) {
  Task sum = meet(TaskKind::Collective, 0, 5);
  Outcome outcome = simulate(makeTwoRanks({{compute(10), sum, compute(40)}},
                                          {{compute(30), sum, compute(1)}}));
  EXPECT_EQ(outcome.step.schedules[0].timeUs, 75);
  EXPECT_EQ(outcome.step.schedules[1].timeUs, 36);
}

TEST(Simulator, ASlowRankHoldsUpEveryTripOfALoop) {
  Program body{{compute(10), meet(TaskKind::Collective, 0, 2)}, {}, 1000};
  Job job{{body, {{{.group = 1, .bodies = {0}}}}},
          {{1}, {1, /*slowdown=*/1.5}},
          {{{0, 1}, Task::kNone, /*slowdown=*/3}, {{0, 1}}}};
  Outcome outcome = simulate(job);
  EXPECT_EQ(outcome.step.schedules[0].timeUs, 1000 * (15 + 6));
  EXPECT_EQ(outcome.step.schedules[0].computeUs, 1000 * 10);
}

TEST(Simulator, ADeadlockNamesItsTasks) {
  auto exchange = [](int out, int in) {
    Program program{
        {meet(TaskKind::Send, out, 1), meet(TaskKind::Receive, in, 1)}};
    program.tasks[1].label = 1;
    return program;
  };
  auto expectError = [](Job job, auto matcher) {
    job.describe = [](const Task &task) {
      return task.label ? "recv" : "send";
    };
    EXPECT_THAT([&] { simulate(job); },
                ThrowsMessage<mlir::prof::Error>(matcher));
  };
  expectError(makeTwoRanks(exchange(0, 1), exchange(1, 0)),
              AllOf(HasSubstr("send on rank 0 waits for recv on rank 1"),
                    HasSubstr("send on rank 1 waits for recv on rank 0")));
  expectError(makeTwoRanks(exchange(0, 1), exchange(0, 1)),
              HasSubstr("both send"));
  expectError(makeTwoRanks(exchange(0, 1), {}), HasSubstr("never takes part"));
  expectError(
      makeTwoRanks(exchange(0, 1), {{meet(TaskKind::Collective, 0, 1)}}),
      HasSubstr("of another kind"));
}

TEST(Simulator, ComputeIsSlowerOnlyBesideACollective) {
  Task work = compute(100);
  work.isContended = true;
  Job job = makeJob({{work, collective(50)}});
  job.contention = 0.25;
  job.contentionRange = {0, 4};
  // 40 of it are done in the collective's 50.
  EXPECT_EQ(getTimeUs(job), 110);
  EXPECT_EQ(simulateBound(job, Bound::Low), 100);
  EXPECT_EQ(simulateBound(job, Bound::High), 125);
}

TEST(Simulator, MessagesShareALink) {
  auto run = [](int secondLink, float share) {
    Job job = makeJob({{{10, TaskKind::Collective, {}, 1, 0},
                        {30, TaskKind::Collective, {}, 2, 1}}});
    for (Task &task : job.programs[0].tasks)
      task.linkShare = share;
    job.groups = {{{0}, /*link=*/0}, {{0}, secondLink}};
    return getTimeUs(job);
  };
  EXPECT_EQ(run(0, 1), 40);
  EXPECT_EQ(run(1, 1), 30);
  EXPECT_EQ(run(0, 0.5), 30);
}

TEST(Simulator, FreesABufferAfterItsLastUse) {
  Job job =
      makeJob({{{.timeUs = 1, .reads = {0}, .creates = {1}},
                {.timeUs = 1, .after = {0}, .reads = {1}, .creates = {2}},
                {.timeUs = 1, .after = {1}, .reads = {2}, .creates = {3}}},
               {{1000, true, true}, {100}, {10}, {500, false, true}}});
  EXPECT_EQ(getPeakBytes(job), 1510);
  job.programs[0].buffers[0].isKept = false;
  EXPECT_EQ(getPeakBytes(job), 1100);
}

TEST(Simulator, EachResultMayOverwriteOneArgument) {
  Task update{.timeUs = 1,
              .reads = {0, 1},
              .creates = {2, 3},
              .overwrites = {{0, 2}, {1, 2}}};
  std::vector<Buffer> buffers{
      {10, true}, {10, true}, {10, false, true}, {10, false, true}};
  EXPECT_EQ(getPeakBytes(makeJob({{update}, buffers})), 30);
  update.overwrites.emplace_back(1, 3);
  EXPECT_EQ(getPeakBytes(makeJob({{update}, buffers})), 20);
}

/// Of the main program: the longest chain, and each stream's work.
static double findLowerBoundUs(const Job &job, const Outcome &outcome) {
  std::map<int, double> busyUs;
  std::vector<double> chainsUs;
  for (const Task &task : job.programs.back().tasks) {
    double timeUs = task.timeUs, chainUs = 0;
    for (int body : task.bodies)
      timeUs += outcome.bodies[body].timeUs;
    for (int before : task.after)
      chainUs = std::max(chainUs, chainsUs[before]);
    chainsUs.push_back(chainUs + timeUs);
    busyUs[task.stream] += timeUs;
  }
  busyUs.erase(Task::kNone);
  for (auto [stream, timeUs] : busyUs)
    chainsUs.push_back(timeUs);
  return std::ranges::max(chainsUs);
}

static void expectFeasible(const Program &program, const Schedule &schedule) {
  for (size_t a = 0; a < program.tasks.size(); ++a) {
    const Task &task = program.tasks[a];
    for (int before : task.after)
      EXPECT_GE(schedule.slots[a].startUs, schedule.slots[before].endUs);
    for (size_t b = 0; b < a; ++b)
      EXPECT_TRUE(task.stream != program.tasks[b].stream ||
                  task.stream == Task::kNone ||
                  schedule.slots[a].startUs >= schedule.slots[b].endUs);
  }
}

static void expectConsistent(const Job &job) {
  constexpr double kRounding = 1e-6;
  Outcome outcome = simulate(job);
  const Schedule &schedule = outcome.step.schedules[0];
  expectFeasible(job.programs.back(), schedule);
  for (double leastUs :
       {findLowerBoundUs(job, outcome), outcome.step.criticalPathUs,
        schedule.computeUs, schedule.copyUs, schedule.exposedCommunicationUs})
    EXPECT_GE(outcome.step.timeUs, leastUs - kRounding);
  int64_t listedBytes = 0;
  for (const Buffer &buffer : listPeakBuffers(job, outcome, 0))
    listedBytes += buffer.bytes;
  EXPECT_EQ(listedBytes, schedule.peakBytes);

  Job free = job;
  for (Program &program : free.programs)
    for (Task &task : program.tasks)
      task.timeUs *= !task.communicates();
  EXPECT_LE(getTimeUs(free), outcome.step.timeUs + kRounding);
}

TEST(Simulator, KeepsToItsBoundsOnRandomPrograms) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Job job = makeRandomJob(seed, /*depth=*/2);
    job.contention = seed % 2 ? 0.2 : 0;
    double slowerUs = simulate(job).step.schedules[0].serialUs;
    for (Overlap overlap :
         {Overlap::None, Overlap::ProgramOrder, Overlap::LatencyHiding}) {
      Job compiled = job;
      compile(compiled, {overlap});
      expectConsistent(compiled);
      if (overlap == Overlap::None)
        EXPECT_EQ(getTimeUs(compiled), slowerUs);
      else if (job.contention == 0)
        EXPECT_LE(getTimeUs(compiled), slowerUs + 1e-6);
      slowerUs = getTimeUs(compiled);
    }
  }
}
