#include "prof/AutoShard/ChoiceProblem.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

using namespace mlir::prof;

/// Dense and with no structure, so that the relaxation is often not tight.
static ChoiceProblem makeProblem(std::mt19937 &random) {
  auto makeCosts = [&](size_t count, bool mayForbid) {
    ChoiceProblem::Costs costs;
    for (size_t i = 0; i < count; ++i) {
      costs.timeUs.push_back(mayForbid && i > 0 && random() % 10 == 0
                                 ? ChoiceProblem::kForbiddenUs
                                 : static_cast<double>(random() % 100));
      costs.bytes.push_back(static_cast<double>(random() % 20));
    }
    return costs;
  };
  ChoiceProblem problem;
  for (int node = 0, count = 2 + static_cast<int>(random() % 6); node < count;
       ++node) {
    size_t choices = 1 + random() % 4;
    problem.nodes.push_back(makeCosts(choices, /*mayForbid=*/false));
    for (int other = 0; other < node; ++other)
      if (random() % 4 != 0)
        problem.edges.push_back(
            {other, node,
             makeCosts(choices * problem.nodes[other].bytes.size(),
                       /*mayForbid=*/true)});
  }
  return problem;
}

static std::vector<ChoiceSolution> listAll(const ChoiceProblem &problem) {
  std::vector<ChoiceSolution> all(1);
  for (int node = 0; node < std::ssize(problem.nodes); ++node) {
    size_t count = problem.nodes[node].bytes.size();
    for (const ChoiceSolution &start : std::exchange(all, {}))
      for (size_t choice = 0; choice < count; ++choice) {
        ChoiceSolution &own = all.emplace_back(start);
        own.choices.push_back(static_cast<int>(choice));
        auto add = [&](const ChoiceProblem::Costs &costs, size_t at) {
          own.timeUs += costs.timeUs[at];
          own.bytes += costs.bytes[at];
        };
        add(problem.nodes[node], choice);
        for (const ChoiceProblem::Edge &edge : problem.edges)
          if (edge.to == node)
            add(edge.costs, own.choices[edge.from] * count + choice);
      }
  }
  std::erase_if(all, [](const ChoiceSolution &each) {
    return each.timeUs >= ChoiceProblem::kForbiddenUs;
  });
  return all;
}

TEST(ChoiceProblemTest, FindsWhatExhaustiveSearchFinds) {
  int bound = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    ChoiceProblem problem = makeProblem(random);
    std::vector<ChoiceSolution> all = listAll(problem);
    double fastestUs =
               std::ranges::min(all, {}, &ChoiceSolution::timeUs).timeUs,
           fewestBytes =
               std::ranges::min(all, {}, &ChoiceSolution::bytes).bytes;
    for (double budget : {double{INFINITY}, all[random() % all.size()].bytes,
                          fewestBytes + 10, fewestBytes}) {
      double bestUs = INFINITY;
      for (const ChoiceSolution &each : all)
        bestUs = each.bytes <= budget ? std::min(bestUs, each.timeUs) : bestUs;
      bound += bestUs > fastestUs;
      ChoiceSolution found = solve(problem, budget);
      ASSERT_EQ(found.timeUs, bestUs) << "seed " << seed;
      ASSERT_LE(found.bytes, budget) << "seed " << seed;
      ASSERT_LE(solve(problem, budget, /*effort=*/0).boundUs, bestUs + 1e-2)
          << "seed " << seed;
    }
    ASSERT_EQ(solve(problem, fewestBytes - 1).bytes, fewestBytes)
        << "seed " << seed;
  }
  EXPECT_GT(bound, 1000);
}
