// The budget is moved into the objective, at a price for each byte. The best
// price gives a bound, and a solution on each side of the budget. Branching on
// a node where those two differ closes what gap is left.

#include "MessagePassing.h"
#include "prof/AutoShard/ChoiceProblem.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

namespace mlir::prof {
namespace {

/// The choices that each node has left.
using Domains = std::vector<std::vector<int>>;

class Solver {
public:
  Solver(const ChoiceProblem &problem, double budget, int64_t effort)
      : problem(problem), budget(budget), effort(effort) {}

  ChoiceSolution solve();

private:
  struct Priced : ChoiceSolution {
    int doubtful = -1;
  };
  struct Branch {
    double boundUs;
    int node = -1, choice = 0;
  };

  Priced solveAt(const Domains &domains, double usPerByte);
  Branch relax(const Domains &domains);
  bool fits(const ChoiceSolution &solution) const {
    return solution.bytes <= budget;
  }
  bool mayImprove(double boundUs) const {
    return !fits(best) || boundUs < best.timeUs * (1 - kTolerance);
  }

  static constexpr double kTolerance = 1e-8;
  const ChoiceProblem &problem;
  double budget;
  int64_t effort;
  ChoiceSolution best{.bytes = std::numeric_limits<double>::max()};
};

} // namespace

Solver::Priced Solver::solveAt(const Domains &domains, double usPerByte) {
  auto getCost = [&](const ChoiceProblem::Costs &costs, size_t at) {
    return costs.timeUs[at] + usPerByte * costs.bytes[at];
  };
  auto locate = [&](const ChoiceProblem::Edge &edge, int row, int column) {
    return row * problem.nodes[edge.to].timeUs.size() + column;
  };
  std::vector<Energy::Table> nodes(domains.size());
  for (size_t node = 0; node < domains.size(); ++node)
    for (int choice : domains[node])
      nodes[node].push_back(getCost(problem.nodes[node], choice));
  Energy energy(std::move(nodes));
  for (const ChoiceProblem::Edge &edge : problem.edges) {
    Energy::Table table;
    for (int row : domains[edge.from])
      for (int column : domains[edge.to])
        table.push_back(getCost(edge.costs, locate(edge, row, column)));
    energy.addEdge(edge.from, edge.to, table);
    // Building a table is several times the work of reading it.
    effort -= 10 * std::ssize(table) + 1000;
  }
  Energy::Minimum minimum = std::move(energy).minimize(effort);

  Priced found{{std::move(minimum.choices)}, minimum.doubtful};
  found.boundUs = minimum.bound - (usPerByte > 0 ? usPerByte * budget : 0);
  auto add = [&](const ChoiceProblem::Costs &costs, size_t at) {
    found.timeUs += costs.timeUs[at];
    found.bytes += costs.bytes[at];
  };
  for (size_t node = 0; node < domains.size(); ++node) {
    found.choices[node] = domains[node][found.choices[node]];
    add(problem.nodes[node], found.choices[node]);
  }
  for (const ChoiceProblem::Edge &edge : problem.edges)
    add(edge.costs,
        locate(edge, found.choices[edge.from], found.choices[edge.to]));
  auto rank = [&](const ChoiceSolution &each) {
    return std::tuple(!each.choices.empty() &&
                          each.timeUs >= ChoiceProblem::kForbiddenUs,
                      std::max(each.bytes, budget), each.timeUs);
  };
  if (best.choices.empty() || rank(found) < rank(best))
    best = found;
  return found;
}

Solver::Branch Solver::relax(const Domains &domains) {
  auto branchOnDoubt = [](const Priced &found, double boundUs) {
    return found.doubtful < 0
               ? Branch{boundUs}
               : Branch{boundUs, found.doubtful, found.choices[found.doubtful]};
  };
  Priced fast = solveAt(domains, 0);
  if (fits(fast) || !mayImprove(fast.boundUs))
    return branchOnDoubt(fast, fast.boundUs);
  // At this price, the whole step is worth a ten-thousandth of the bytes.
  double highest = 1e4 * std::max(fast.timeUs, 1.0) / fast.bytes;
  Priced small = solveAt(domains, highest);
  double boundUs = std::max(fast.boundUs, small.boundUs);
  if (!fits(small)) {
    double gapUs =
        small.timeUs + highest * (small.bytes - budget) - small.boundUs;
    return gapUs > kTolerance * highest * small.bytes
               ? branchOnDoubt(small, boundUs)
               : Branch{boundUs};
  }
  constexpr int kMostPrices = 20;
  for (int prices = 0; prices < kMostPrices && mayImprove(boundUs); ++prices) {
    double price = std::max(
        (small.timeUs - fast.timeUs) / (fast.bytes - small.bytes), 0.0);
    Priced between = solveAt(domains, price);
    boundUs = std::max(boundUs, between.boundUs);
    if (between.timeUs + price * between.bytes >=
        (fast.timeUs + price * fast.bytes) * (1 - kTolerance))
      break;
    (fits(between) ? small : fast) = std::move(between);
  }
  Branch branch{boundUs};
  double mostSaved = -std::numeric_limits<double>::infinity();
  for (int node = 0; node < std::ssize(domains); ++node) {
    const std::vector<double> &bytes = problem.nodes[node].bytes;
    if (double saved = bytes[fast.choices[node]] - bytes[small.choices[node]];
        fast.choices[node] != small.choices[node] && saved > mostSaved) {
      mostSaved = saved;
      branch = {boundUs, node, small.choices[node]};
    }
  }
  return branch;
}

ChoiceSolution Solver::solve() {
  Domains all;
  for (const ChoiceProblem::Costs &node : problem.nodes) {
    std::vector<int> &choices = all.emplace_back(node.timeUs.size());
    std::iota(choices.begin(), choices.end(), 0);
  }
  // By their parents' bounds, so that the least is the whole search's.
  std::multimap<double, Domains> open;
  auto expand = [&](Domains domains, double parentUs) {
    Branch branch = relax(domains);
    double boundUs = std::max(branch.boundUs, parentUs);
    if (branch.node < 0 || !mayImprove(boundUs))
      return;
    open.emplace(boundUs, domains)->second[branch.node] = {branch.choice};
    std::erase(domains[branch.node], branch.choice);
    open.emplace(boundUs, std::move(domains));
  };
  int64_t allowed = effort;
  expand(std::move(all), 0);
  for (effort = allowed;
       !open.empty() && mayImprove(open.begin()->first) && effort > 0;) {
    auto next = open.extract(open.begin());
    expand(std::move(next.mapped()), next.key());
  }
  best.boundUs =
      open.empty() ? best.timeUs : std::min(best.timeUs, open.begin()->first);
  return best;
}

ChoiceSolution solve(const ChoiceProblem &problem, double budgetBytes,
                     int64_t effort) {
  return Solver(problem, budgetBytes, effort).solve();
}

} // namespace mlir::prof
