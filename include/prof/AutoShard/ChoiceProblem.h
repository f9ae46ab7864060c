// The integer program behind `--auto-shard`, with no MLIR. Each node takes one
// of its choices. A choice has a time and bytes, and so has each pair of
// choices along an edge. The least total time is sought whose bytes keep to a
// budget.

#ifndef PROF_AUTOSHARD_CHOICEPROBLEM_H
#define PROF_AUTOSHARD_CHOICEPROBLEM_H

#include <cstdint>
#include <vector>

namespace mlir::prof {

struct ChoiceProblem {
  struct Costs {
    std::vector<double> timeUs, bytes;
  };
  struct Edge {
    int from, to;
    /// A row for each of `from`'s choices.
    Costs costs;
  };
  /// The time of a pair that must not be chosen.
  static constexpr double kForbiddenUs = 1e13;

  std::vector<Costs> nodes;
  /// No two join the same nodes, and none joins a node to itself.
  std::vector<Edge> edges;
};

struct ChoiceSolution {
  std::vector<int> choices;
  double timeUs = 0, bytes = 0;
  /// No solution within the budget is faster.
  double boundUs = 0;
};

/// If nothing keeps to the budget, the solution is one with the fewest bytes.
/// `effort` counts the costs that may be read to close the gap to the bound, so
/// the answer does not depend on the machine.
ChoiceSolution solve(const ChoiceProblem &problem, double budgetBytes,
                     int64_t effort = 200'000'000);

} // namespace mlir::prof

#endif // PROF_AUTOSHARD_CHOICEPROBLEM_H
