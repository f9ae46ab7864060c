// The formulas are those of Narayanan et al. (2021), and of Qi et al. (2023)
// for zero-bubble.

#include "RandomPrograms.h"

#include "prof/Sim/Pipeline.h"

#include <gtest/gtest.h>

using namespace mlir::prof::sim;
using enum PipelineSchedule;

/// A whole stage's passes take these times, and a microbatch saves 60 bytes
/// there.
static constexpr double kForwardUs = 12, kBackwardUs = 18, kWeightsUs = 6,
                        kAllUs = kForwardUs + kBackwardUs + kWeightsUs;
static constexpr int64_t kSavedBytes = 60;

static Pipeline makePipeline(PipelineShape shape, double sendUs = 0) {
  int parts = shape.chunksPerStage;
  bool splits = shape.schedule == ZeroBubble;
  auto pass = [&](double timeUs, int64_t savedBytes) {
    return Pipeline::ChunkPass{
        compute(timeUs / parts), {}, {savedBytes / parts}, {{sendUs}, {}}};
  };
  Pipeline pipeline{shape, {}, std::vector<Pipeline::Stage>(shape.stages)};
  pipeline.chunks.assign(shape.countChunks(),
                         {pass(kForwardUs, kSavedBytes),
                          splits ? pass(kBackwardUs, kSavedBytes)
                                 : pass(kBackwardUs + kWeightsUs, 0),
                          pass(kWeightsUs, 0)});
  return pipeline;
}

/// Each pass is a body, which holds what its microbatch saves.
static Outcome run(Pipeline pipeline) {
  Job job;
  for (auto &passes : pipeline.chunks)
    for (Pipeline::ChunkPass &pass : passes)
      pass.task = {.bodies = {job.add(Program{
                       {pass.task}, {{passes[0].saved.bytes, true, true}}})}};
  pipeline.addTo(job);
  return simulate(job);
}

TEST(Pipeline, BubblesAndActivationsAreTheTextbooks) {
  for (int p : {2, 3, 4, 8})
    for (int m : {2 * p, 3 * p, 8 * p}) {
      SCOPED_TRACE(std::to_string(p) + " stages, " + std::to_string(m));
      auto expect = [&](PipelineShape shape, double bubbleUs, auto getSaved) {
        Outcome outcome = run(makePipeline(shape));
        EXPECT_DOUBLE_EQ(outcome.step.timeUs, m * kAllUs + bubbleUs);
        for (int stage = 0; stage < p; ++stage)
          EXPECT_EQ(outcome.step.schedules[stage].peakBytes, getSaved(stage));
      };
      expect({GPipe, p, m}, (p - 1) * kAllUs,
             [&](int) { return m * kSavedBytes; });
      expect({OneForwardOneBackward, p, m}, (p - 1) * kAllUs,
             [&](int stage) { return (p - stage) * kSavedBytes; });
      expect({ZeroBubble, p, m},
             (p - 1) * (kForwardUs + kBackwardUs - kWeightsUs),
             [&](int) { return p * kSavedBytes; });
      for (int v : {2, 3})
        expect({Interleaved, p, m, v}, (p - 1) * kAllUs / v, [&](int stage) {
          return (2 * (p - 1 - stage) + (v - 1) * p + 1) * kSavedBytes / v;
        });
    }
}

TEST(Pipeline, ForwardPassesAlone) {
  EXPECT_EQ(
      run(makePipeline({GPipe, 4, 10, 1, /*trains=*/false}, 1)).step.timeUs,
      13 * kForwardUs + 3);
}

TEST(Pipeline, AnyShapeRunsAndFreeSendsAreNoSlower) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    PipelineShape shape{static_cast<PipelineSchedule>(below(4)), 2 + below(7),
                        1 + below(24)};
    if (shape.schedule == Interleaved)
      shape.chunksPerStage = 2 + below(2);
    Pipeline pipeline = makePipeline(shape, below(20));
    pipeline.receivesBlock = below(2);
    for (auto &passes : pipeline.chunks)
      for (Pipeline::ChunkPass &pass : passes)
        pass.task.timeUs = 1 + below(30);
    if (below(2))
      pipeline.stages[below(shape.stages)].slowdowns.push_back(1.5);
    Outcome outcome = run(pipeline);
    EXPECT_GE(outcome.step.timeUs, outcome.step.criticalPathUs);
    for (const Schedule &schedule : outcome.step.schedules)
      EXPECT_GE(outcome.step.timeUs, schedule.computeUs);
    for (auto &passes : pipeline.chunks)
      for (Pipeline::ChunkPass &pass : passes)
        pass.message.task.timeUs = 0;
    EXPECT_LE(run(pipeline).step.timeUs, outcome.step.timeUs);
  }
}
